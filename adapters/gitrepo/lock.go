package gitrepo

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"time"

	"github.com/longhaul/longhaul/internal/system/filelock"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/internal/system/pooldir"
	"github.com/longhaul/longhaul/task"
)

// lockTimeout allows for another caller's slow commit hooks.
const lockTimeout = 10 * time.Minute

// checkInitialized keeps a Workspace that [New] did not make from writing in the current directory.
func (w *Workspace) checkInitialized() error {
	if w.pool == "" {
		return task.Errorf(task.ErrInvalid, "this Workspace has no pool; make one with gitrepo.New")
	}
	return nil
}

func (w *Workspace) lockFile(name string) string {
	return filepath.Join(w.pool, ".longhaul", "locks", name)
}

func (r *repo) Lock(ctx context.Context) (func(), error) {
	name := "repo-" + r.taskID
	if r.taskID == "" {
		name = fmt.Sprintf("workdir-%.8x", sha256.Sum256([]byte(fspath.Resolve(r.dir))))
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	unlock, err := r.lockNamed(ctx, name)
	if err != nil {
		return nil, err
	}
	if l, err := r.locate(); err == nil && exists(filepath.Join(l.gitDir, forLanding)) {
		if err := r.recoverLanding(ctx); err != nil {
			unlock()
			return nil, err
		}
	}
	return unlock, nil
}

// whileSharing runs fn under a lock that all the work trees of a repository share, for git commands that do not take turns by themselves.
func (l layout) whileSharing(ctx context.Context, purpose string, fn func() error) error {
	unlock, err := filelock.Lock(ctx, l.running+"-"+purpose)
	if err != nil {
		return err
	}
	defer unlock()
	return fn()
}

// lockNamed takes a lock under which git is run, and clears away the lock files
// of any git command of ours that was killed.
func (r *repo) lockNamed(ctx context.Context, name string) (func(), error) {
	if err := r.workspace.checkInitialized(); err != nil {
		return nil, err
	}
	if err := pooldir.Make(r.workspace.pool); err != nil {
		return nil, err
	}
	unlock, err := filelock.Lock(ctx, r.workspace.lockFile(name))
	if err != nil {
		return nil, err
	}
	if l, err := r.locate(); err == nil { // with no repository there are no locks
		l.clearAbandonedLocks(r.workspace.git.log)
	}
	return unlock, nil
}
