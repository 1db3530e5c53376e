// Package sessionwatch tells what agents are doing from their session logs.
//
// It knows DeepSeek Harness's logs, plain or compressed with zstd, and reads
// their ends to tell a session that works from one that has finished or waits
// for a person. In a folder with none of those, each .jsonl or .log file counts
// as a session of which only the time of the last write is known. Links to
// folders are not followed.
package sessionwatch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/system/filelock"
	"github.com/longhaul/longhaul/internal/system/fspath"
)

// Options holds a [Folder]'s optional settings.
type Options struct {
	// LockDir holds the lock that keeps a folder to one monitor. Empty means the
	// temporary directory.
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
	release, err := filelock.TryLock(filepath.Join(f.lockDir, fmt.Sprintf("longhaul-watch-%.8x.lock", sha256.Sum256([]byte(fspath.Resolve(f.dir))))))
	if release == nil && err == nil {
		err = fmt.Errorf("%w %s", bridge.ErrWatched, f.dir)
	}
	return release, err
}
