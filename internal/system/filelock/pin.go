package filelock

import (
	"context"
	"errors"
	"os"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

// Pin keeps the file at path from being replaced until release is called. Writers that use
// [UnlessPinned] rewrite it in place meanwhile.
func Pin(ctx context.Context, path string) (release func(), err error) {
	for {
		lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
		if _, err := lock.TryRLockContext(ctx, time.Millisecond); err != nil {
			return nil, err
		}
		release = func() { _ = lock.Unlock() } // closing the file unlocks it, whatever else fails
		locked, lockedErr := lock.Stat()
		now, nowErr := os.Stat(path)
		if os.SameFile(locked, now) {
			return release, nil
		}
		release() // it was replaced while we waited
		if err := errors.Join(lockedErr, nowErr); err != nil {
			return nil, err
		}
	}
}

// UnlessPinned calls rewrite if the file at path is pinned. Otherwise it calls replace, and nobody can [Pin] the file meanwhile.
func UnlessPinned(path string, replace, rewrite func() error) error {
	if runtime.GOOS != "linux" { // only the sandbox pins files, and it runs only on Linux
		return replace()
	}
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	if free, err := lock.TryLock(); !free && err == nil {
		return rewrite()
	}
	defer lock.Close()
	return replace()
}
