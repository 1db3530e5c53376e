// Package gitrepo gives tasks real git repositories.
//
// It uses go-git to read the repositories that it made, and the git program
// for all that touches the index, hooks or a remote, and for repositories
// that are someone else's. It changes files in a work tree only to make a
// merge or unpack a parcel, and then nothing that git could not restore.
// The program must be git 2.30 or later.
//
// Without git on PATH it uses go-git alone. Tasks still run from creation to
// completion. What go-git would get wrong is refused as [task.ErrUnsupported]:
// hooks, signing, filters, line-ending conversion, nested repositories, sparse
// checkouts, included configuration, worktrees, patches and pushing. That engine
// is frozen, so a new feature may need the program too.
package gitrepo

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/internal/pure/lru"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/internal/system/gitenv"
	"github.com/longhaul/longhaul/internal/system/pooldir"
	"github.com/longhaul/longhaul/task"
)

// Options holds a [Workspace]'s optional settings.
type Options struct {
	// AllowWorkdirs lists the directories in and below which a task may work, in place
	// or on a branch. If it is empty, every task has a repository of its own.
	AllowWorkdirs []string
	// Remote, if set, is where the tasks' own repositories are pushed. A new one
	// gets that remote's hash function, where that can be told, and else SHA-1.
	Remote *Remote
	// Logger is told of each git command. Nil is silent.
	Logger *zap.Logger
}

// A Workspace is a [task.Workspace] and an [orchestrate.Worktrees] that keeps each task's own repository at <pool>/<id>.
type Workspace struct {
	pool    string
	allowed []string
	git     program
	remote  *Remote
	forks   *lru.Cache[fork]
}

// New returns the Workspace in the directory pool. opts may be nil.
func New(pool string, opts *Options) (*Workspace, error) {
	if pool == "" {
		return nil, task.Errorf(task.ErrInvalid, "the pool needs a directory")
	}
	opts = cmp.Or(opts, &Options{})
	w := &Workspace{git: findGit(opts.Logger), remote: opts.Remote, forks: lru.New[fork](256)}
	var err error
	w.pool, err = filepath.Abs(pool)
	if err != nil {
		return nil, err
	}
	for _, dir := range opts.AllowWorkdirs {
		if dir == "" {
			return nil, task.Errorf(task.ErrInvalid, "AllowWorkdirs: an entry is empty")
		}
		dir, err = filepath.Abs(dir)
		if err != nil {
			return nil, err
		}
		w.allowed = append(w.allowed, dir)
	}
	pooldir.Protect(w.pool)
	return w, nil
}

// Own implements [task.Workspace].
func (w *Workspace) Own(taskID string) task.Repo {
	return &repo{workspace: w, dir: filepath.Join(w.pool, taskID), taskID: taskID}
}

// InPlace implements [task.Workspace].
func (w *Workspace) InPlace(workdir string) task.Repo { return &repo{workspace: w, dir: workdir} }

// Environ implements [task.Workspace].
func (w *Workspace) Environ() []string { return os.Environ() }

// Admit implements [task.Workspace].
func (w *Workspace) Admit(_ context.Context, dir string) (string, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	resolved := fspath.Resolve(absolute)
	if !slices.ContainsFunc(w.allowed, func(allowed string) bool { return fspath.Within(fspath.Resolve(allowed), resolved) }) {
		return "", task.Errorf(task.ErrForbidden, "workdir: the host has not allowed tasks to work in %s; a person can allow it in the host's settings (--allow-workdir, or AllowWorkdirs in Go), or leave workdir out to use a new repository", resolved)
	}
	if fspath.Within(fspath.Resolve(w.pool), resolved) {
		return "", task.Errorf(task.ErrInvalid, "workdir: %s is inside the pool; give a repository outside it", dir)
	}
	if fspath.Within(resolved, fspath.Resolve(w.pool)) {
		return "", task.Errorf(task.ErrInvalid, "workdir: %s holds the pool, which git clean would delete; keep the pool outside it", dir)
	}
	if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
		return "", task.Errorf(task.ErrInvalid, "workdir: there is no directory %s", dir)
	}
	switch root := gitenv.FindRoot(resolved); root {
	case resolved:
		return resolved, nil
	case "":
		return "", task.Errorf(task.ErrInvalid, "workdir: %s is not a git repository; run git init and commit there first", dir)
	default:
		return "", task.Errorf(task.ErrInvalid, "workdir: %s is not the root of its repository; give %s, and use cwd in the checks", dir, root)
	}
}
