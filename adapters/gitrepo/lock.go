package gitrepo

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/internal/fault"
	"github.com/longhaul/longhaul/internal/filelock"
)

// lockPatience allows for another caller's slow commit hooks.
const lockPatience = 10 * time.Minute

func (w *Workspace) lockFile(name string) string {
	return filepath.Join(w.pool, ".longhaul", "locks", name)
}

func (r *repo) Lock(ctx context.Context) (func(), error) {
	name := "repo-" + r.taskID
	if r.taskID == "" {
		name = fmt.Sprintf("workdir-%.8x", sha256.Sum256([]byte(r.dir)))
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	return r.lockNamed(ctx, name)
}

// lockNamed takes a lock under which git is run. If the last holder died, it
// clears away the lock files that its git left.
func (r *repo) lockNamed(ctx context.Context, name string) (func(), error) {
	path := r.workspace.lockFile(name)
	unlock, err := filelock.Lock(ctx, path)
	if err != nil {
		return nil, err
	}
	held := path + ".held"
	if info, err := os.Stat(held); err == nil {
		r.clearGitLocks(info.ModTime())
	}
	if err := fault.Do("write "+held, func() error { return os.WriteFile(held, []byte{'\n'}, 0o644) }); err != nil {
		unlock()
		return nil, err
	}
	return func() {
		_ = os.Remove(held) // if it stays, the next holder only looks for nothing
		unlock()
	}, nil
}

// clearGitLocks removes the lock files made soon after since, unless a git that
// outlived its caller lets go of them first.
func (r *repo) clearGitLocks(since time.Time) {
	l, err := r.locate()
	if err != nil {
		return
	}
	left := map[string]fs.FileInfo{}
	_ = filepath.WalkDir(l.commonDir, func(path string, entry fs.DirEntry, _ error) error { // this function returns no error
		if entry != nil && entry.IsDir() && slices.Contains([]string{"objects", "logs", "modules", "lfs"}, entry.Name()) && filepath.Dir(path) == l.commonDir {
			return fs.SkipDir
		}
		if info, err := os.Lstat(path); err == nil && !info.IsDir() && strings.HasSuffix(path, ".lock") {
			if age := info.ModTime().Sub(since); age > -time.Second && age < lockPatience {
				left[path] = info
			}
		}
		return nil
	})
	if len(left) > 0 {
		time.Sleep(indexPatience)
	}
	for path, was := range left {
		if is, err := os.Lstat(path); err == nil && os.SameFile(was, is) && is.ModTime().Equal(was.ModTime()) {
			r.workspace.git.log.Warn("removing a git lock that a dead process left", zap.String("file", path), zap.Error(os.Remove(path)))
		}
	}
}
