// Package sessionwatch tells what agents are doing from their session logs.
//
// Start with [New]. The package knows DeepSeek Harness's logs, plain or compressed with zstd. It reads
// their last records to tell whether a session is working, has finished or is waiting for a person. If a
// folder has no such logs, each .jsonl or .log file counts as a session, and only the time of its last
// write is known. Links to folders are not followed.
package sessionwatch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/zap"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/system/filelock"
	"github.com/longhaul/longhaul/internal/system/fspath"
)

// Options holds a [Folder]'s optional settings.
type Options struct {
	// LockDir holds the lock that allows only one monitor for each folder. Empty means the temporary directory.
	LockDir string
	// Logger is told of logs that cannot be read. Nil is silent.
	Logger *zap.Logger
}

// A Folder is a [bridge.Activity] over all the logs below one directory, which
// need not exist yet and may be replaced.
type Folder struct {
	dir     string
	lockDir string
	log     *zap.Logger

	mu   sync.Mutex
	root *directory // as of the last scan
}

// New returns the Folder at dir. Empty means sessions in $DSH_HOME, or else in
// ~/.dsh. opts may be nil.
func New(dir string, opts *Options) (*Folder, error) {
	opts = cmp.Or(opts, &Options{})
	f := &Folder{lockDir: cmp.Or(opts.LockDir, os.TempDir()), log: cmp.Or(opts.Logger, zap.NewNop())}
	home, err := os.UserHomeDir()
	if dsh := os.Getenv("DSH_HOME"); err != nil && dir == "" && dsh == "" {
		return nil, fmt.Errorf("%w; give the folder of sessions", err)
	} else if dir == "" {
		dir = filepath.Join(cmp.Or(dsh, filepath.Join(home, ".dsh")), "sessions")
	}
	f.dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(f.dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file; give the folder that holds the sessions", f.dir)
	}
	return f, nil
}

// Dir returns the folder's absolute path.
func (f *Folder) Dir() string { return f.dir }

// StallAfter returns $HD_STALL_MIN, in minutes, for [bridge.MonitorOptions]. It
// is zero if that is not set.
func StallAfter() (time.Duration, error) {
	setting := os.Getenv("HD_STALL_MIN")
	if setting == "" {
		return 0, nil
	}
	minutes, err := strconv.ParseFloat(strings.TrimSpace(setting), 64)
	if err != nil || !(minutes > 0 && minutes < math.MaxInt16) {
		return 0, fmt.Errorf("HD_STALL_MIN: %q is not a number of minutes, such as 20", setting)
	}
	return time.Duration(minutes * float64(time.Minute)), nil
}

// TryLock implements [bridge.Activity].
func (f *Folder) TryLock(context.Context) (func(), error) {
	name := fmt.Sprintf("longhaul-watch-%.8x.lock", sha256.Sum256([]byte(fspath.Resolve(f.dir))))
	release, err := filelock.TryLock(filepath.Join(f.lockDir, name))
	if release == nil && err == nil {
		err = fmt.Errorf("%w %s", bridge.ErrWatched, f.dir)
	}
	return release, err
}

// rootCheck is how often Watch checks whether the folder has been created or replaced. The system sends no
// notification for that.
const rootCheck = time.Second

// Watch implements [bridge.Activity]. It watches every subfolder too, including those created later.
func (f *Folder) Watch(ctx context.Context, moved func(session string)) error {
	ticker := time.NewTicker(rootCheck)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if root, err := os.Stat(f.dir); err == nil {
			if err := f.watchUntilReplaced(ctx, root, ticker.C, moved); err != nil {
				return err
			}
			continue
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	return nil
}

func (f *Folder) watchUntilReplaced(ctx context.Context, root fs.FileInfo, tick <-chan time.Time, moved func(string)) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	for err = addTree(watcher, f.dir); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
			if now, _ := os.Stat(f.dir); now == nil || !os.SameFile(root, now) {
				return nil
			}
		case err = <-watcher.Errors:
			if errors.Is(err, fsnotify.ErrEventOverflow) {
				return nil // new folders may have been missed, so start again
			}
		case event := <-watcher.Events:
			if event.Name == f.dir && event.Has(fsnotify.Remove|fsnotify.Rename) {
				return nil
			}
			if event.Has(fsnotify.Create) {
				err = addTree(watcher, event.Name)
			}
			if name, err := filepath.Rel(f.dir, event.Name); err == nil {
				moved(sessionOf(filepath.ToSlash(name)))
			}
		}
	}
	return err
}

// addTree watches dir and every directory below it. It watches each one before listing it, so that a
// directory created in between is not missed.
func addTree(watcher *fsnotify.Watcher, dir string) error {
	if info, _ := os.Stat(dir); info == nil || !info.IsDir() {
		return nil
	}
	if err := watcher.Add(dir); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	entries, _ := os.ReadDir(dir) // a scan cannot read it either
	for _, entry := range entries {
		if entry.IsDir() {
			if err := addTree(watcher, filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}
