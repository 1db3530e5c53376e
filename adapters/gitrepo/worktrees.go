package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/system/filelock"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

func (w *Workspace) repoOf(id orchestrate.RepoID) *repo {
	if id.BaseBranch != "" {
		return &repo{workspace: w, dir: w.branchDir(id.TaskID)}
	}
	if id.Workdir != "" {
		return &repo{workspace: w, dir: id.Workdir}
	}
	return &repo{workspace: w, dir: filepath.Join(w.pool, id.TaskID), taskID: id.TaskID}
}

// cli returns the engine that merges need.
func (r *repo) cli() (cli, error) {
	if r.workspace.git.path == "" {
		return cli{}, needsGit("working with worktrees and diffs")
	}
	l, err := r.locate()
	if err != nil {
		return cli{}, err
	}
	return cli{l, r.workspace.git.in(r.dir), &r.last}, r.workspace.git.checkVersion()
}

// worktreesDir stays beside the record for a task in place whose worktrees an earlier release has put there.
func (w *Workspace) worktreesDir(id orchestrate.RepoID) string {
	beside := filepath.Join(w.pool, id.TaskID, sagfile.WorktreesDir)
	if id.Workdir == "" || exists(beside) {
		return beside
	}
	return w.branchDir(id.TaskID) + subtasksSuffix
}

// WorkTreeRoot returns the directory in a pool that has the work trees of branch tasks, and the worktrees of the
// subtasks of any task with a workdir. It has no task's record, so a host can let an agent write all of it.
func WorkTreeRoot(pool string) string { return filepath.Join(pool, branchesDir) }

// LockMerges implements [orchestrate.Worktrees]. It takes back the files of a
// merge that was cut off while it wrote them.
func (w *Workspace) LockMerges(ctx context.Context, id orchestrate.RepoID) (func(), error) {
	r := w.repoOf(id)
	unlock, err := r.lockNamed(ctx, "merges-"+id.TaskID)
	if err != nil {
		return nil, err
	}
	if c, err := r.cli(); err == nil { // with no repository, or no git, there was no merge
		if err := c.switcher(forMerge).undo(ctx); err != nil {
			unlock()
			return nil, err
		}
	}
	return unlock, nil
}

// TryLockDriver implements [orchestrate.Worktrees].
func (w *Workspace) TryLockDriver(_ context.Context, id orchestrate.RepoID) (func(), error) {
	if err := w.checkInitialized(); err != nil {
		return nil, err
	}
	unlock, err := filelock.TryLock(w.lockFile("driver-" + id.TaskID))
	if unlock == nil && err == nil {
		err = task.Errorf(task.ErrConflict, "another driver is running task %s; wait for it, or stop it first", id.TaskID)
	}
	return unlock, err
}

// Worktree implements [orchestrate.Worktrees]. It lies at
// <pool>/<task>/.sag_worktrees/<step>/<subtask>, or for a task with a workdir at
// <pool>/.worktrees/<task>.subtasks/<step>/<subtask>, on the branch worktree/<task>/<step>/<subtask>.
func (w *Workspace) Worktree(id orchestrate.RepoID, name orchestrate.WorktreeID) (orchestrate.Worktree, error) {
	worktree, err := w.worktree(id, name)
	if err != nil {
		return nil, err
	}
	return worktree, nil
}

const worktreePrefix = "worktree/"

func (w *Workspace) worktree(id orchestrate.RepoID, name orchestrate.WorktreeID) (*worktree, error) {
	if !ident.Task(id.TaskID) || !ident.Part(name.StepID) || !ident.Part(name.SubtaskID) {
		return nil, task.Errorf(task.ErrInvalid, "subtask_id: %q cannot name a worktree; skip it, and plan it again with a plain id", name.SubtaskID)
	}
	// Subtasks skip the hooks anyway, and their checks may have run in a sandbox.
	w = w.wary()
	main, err := w.repoOf(id).cli()
	if err != nil {
		return nil, err
	}
	main.git.refusesNestedPrograms = false // they may be the user's own
	dir := filepath.Join(w.worktreesDir(id), name.StepID, name.SubtaskID)
	for path := dir; path != w.pool; path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			return nil, task.Errorf(task.ErrInvalid, "%s is a link or a file, and worktrees must lie in the pool; remove it", path)
		}
	}
	return &worktree{
		main: main, taskID: id.TaskID, project: cmp.Or(id.Workdir, main.dir), repo: &repo{workspace: w, dir: dir},
		branch: worktreePrefix + id.TaskID + "/" + name.StepID + "/" + name.SubtaskID,
	}, nil
}

// Worktrees implements [orchestrate.Worktrees]. It passes over those that SagTask made.
func (w *Workspace) Worktrees(_ context.Context, id orchestrate.RepoID) (names []orchestrate.WorktreeID, err error) {
	root := w.worktreesDir(id)
	steps, err := os.ReadDir(root)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for _, step := range steps {
		if !step.IsDir() || exists(filepath.Join(root, step.Name(), ".git")) {
			continue
		}
		subtasks, _ := os.ReadDir(filepath.Join(root, step.Name())) // it may just have been tidied away
		for _, subtask := range subtasks {
			if subtask.IsDir() {
				names = append(names, orchestrate.WorktreeID{StepID: step.Name(), SubtaskID: subtask.Name()})
			}
		}
	}
	return names, err
}

// Patch implements [orchestrate.Worktrees].
func (w *Workspace) Patch(ctx context.Context, id orchestrate.RepoID, from, to string, out io.Writer) error {
	c, err := w.repoOf(id).cli()
	if err := errors.Join(err, checkIDs(from, to)); err != nil {
		return err
	}
	return c.patch(ctx, from, to, out, "--stat=100")
}
