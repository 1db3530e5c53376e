// Package orchestratetest helps to test code that uses or extends package orchestrate.
//
// [Worktrees] is a fake. With the fakes of packages tasktest and bridgetest, it
// runs parallel subtasks and a whole [orchestrate.Driver] without git.
//
// [TestWorktrees] checks an adapter against the port's contract.
package orchestratetest

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// Worktrees is an [orchestrate.Worktrees] in memory.
//
// It merges file by file: two different changes to one file always conflict,
// and are resolved once the file has no conflict markers.
type Worktrees struct {
	workspace *tasktest.Workspace

	mu       sync.Mutex
	branches map[string]*worktree // by directory
	locks    map[string]chan struct{}
}

// NewWorktrees returns the worktrees of the repositories in a workspace. A test
// edits the files of one through [tasktest.Workspace.Workdir] of its directory.
func NewWorktrees(workspace *tasktest.Workspace) *Worktrees {
	return &Worktrees{workspace: workspace, branches: map[string]*worktree{}, locks: map[string]chan struct{}{}}
}

func (w *Worktrees) repo(id orchestrate.RepoID) *tasktest.Repo {
	if id.BaseBranch != "" {
		return w.workspace.Workdir(w.workspace.Branch(id.Workdir, id.TaskID, id.BaseBranch).Dir())
	}
	if id.Workdir != "" {
		return w.workspace.Workdir(id.Workdir)
	}
	return w.workspace.Repo(id.TaskID)
}

// Worktree implements [orchestrate.Worktrees].
func (w *Worktrees) Worktree(repo orchestrate.RepoID, name orchestrate.WorktreeID) (orchestrate.Worktree, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	dir := path.Join(w.workspace.Repo(repo.TaskID).Dir(), ".sag_worktrees", name.StepID, name.SubtaskID)
	if w.branches[dir] == nil {
		w.branches[dir] = &worktree{workspace: w.workspace, taskID: repo.TaskID, name: name, main: w.repo(repo), repo: w.workspace.Workdir(dir)}
	}
	return w.branches[dir], nil
}

// Worktrees implements [orchestrate.Worktrees].
func (w *Worktrees) Worktrees(_ context.Context, repo orchestrate.RepoID) (names []orchestrate.WorktreeID, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, dir := range slices.Sorted(maps.Keys(w.branches)) {
		if b := w.branches[dir]; b.taskID == repo.TaskID && b.exists.Load() {
			names = append(names, b.name)
		}
	}
	return names, nil
}

func (w *Worktrees) lock(name string) chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.locks[name] == nil {
		w.locks[name] = make(chan struct{}, 1)
	}
	return w.locks[name]
}

// LockMerges implements [orchestrate.Worktrees].
func (w *Worktrees) LockMerges(ctx context.Context, repo orchestrate.RepoID) (func(), error) {
	lock := w.lock("merges/" + repo.TaskID)
	select {
	case lock <- struct{}{}:
		return func() { <-lock }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// TryLockDriver implements [orchestrate.Worktrees].
func (w *Worktrees) TryLockDriver(_ context.Context, repo orchestrate.RepoID) (func(), error) {
	lock := w.lock("driver/" + repo.TaskID)
	select {
	case lock <- struct{}{}:
		return func() { <-lock }, nil
	default:
		return nil, task.Errorf(task.ErrConflict, "another driver is running task %s", repo.TaskID)
	}
}

// Patch implements [orchestrate.Worktrees].
func (w *Worktrees) Patch(ctx context.Context, repo orchestrate.RepoID, from, to string, out io.Writer) error {
	changes, err := w.repo(repo).Diff(ctx, from, to)
	for _, c := range changes {
		if _, err := fmt.Fprintf(out, " %s | %s\n", c.Path, c.Describe()); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	return w.repo(repo).Patch(ctx, from, to, nil, out)
}
