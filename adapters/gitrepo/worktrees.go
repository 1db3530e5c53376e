package gitrepo

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/internal/filelock"
	"github.com/longhaul/longhaul/internal/ident"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

func (w *Workspace) repoOf(p orchestrate.Project) *repo {
	if p.Workdir != "" {
		return &repo{workspace: w, dir: p.Workdir}
	}
	return &repo{workspace: w, dir: filepath.Join(w.pool, p.TaskID), taskID: p.TaskID}
}

// cli returns the engine that merges need.
func (r *repo) cli() (cli, error) {
	if r.workspace.git.path == "" {
		return cli{}, needsGit("working with worktrees and diffs")
	}
	l, err := r.locate()
	return cli{l, r.workspace.git.in(r.dir)}, err
}

func (w *Workspace) worktreesDir(taskID string) string {
	return filepath.Join(w.pool, taskID, poolPrefix+"worktrees")
}

// LockMerges implements [orchestrate.Worktrees].
func (w *Workspace) LockMerges(ctx context.Context, p orchestrate.Project) (func(), error) {
	return w.repoOf(p).lockNamed(ctx, "merges-"+p.TaskID)
}

// ClaimDriver implements [orchestrate.Worktrees].
func (w *Workspace) ClaimDriver(_ context.Context, p orchestrate.Project) (func(), error) {
	release, err := filelock.TryLock(w.lockFile("driver-" + p.TaskID))
	if release == nil && err == nil {
		err = task.Errorf(task.ErrConflict, "another driver is running task %s; wait for it, or stop it first", p.TaskID)
	}
	return release, err
}

// Worktree implements [orchestrate.Worktrees]. It lies at
// <pool>/<task>/.sag_worktrees/<step>/<subtask>, on the branch
// worktree/<task>/<step>/<subtask>.
func (w *Workspace) Worktree(p orchestrate.Project, name orchestrate.Name) (orchestrate.Worktree, error) {
	worktree, err := w.worktree(p, name)
	if err != nil {
		return nil, err
	}
	return worktree, nil
}

const worktreePrefix = "worktree/"

func (w *Workspace) worktree(p orchestrate.Project, name orchestrate.Name) (*worktree, error) {
	if !ident.Task(p.TaskID) || !ident.Part(name.StepID) || !ident.Part(name.SubtaskID) {
		return nil, task.Errorf(task.ErrInvalid, "subtask_id: %q cannot name a worktree; skip it, and plan it again with a plain id", name.SubtaskID)
	}
	main, err := w.repoOf(p).cli()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(w.worktreesDir(p.TaskID), name.StepID, name.SubtaskID)
	for path := dir; path != w.pool; path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			return nil, task.Errorf(task.ErrInvalid, "%s is a link or a file, and worktrees must lie in the pool; remove it", path)
		}
	}
	return &worktree{
		main: main, repo: &repo{workspace: w, dir: dir},
		branch: worktreePrefix + p.TaskID + "/" + name.StepID + "/" + name.SubtaskID,
	}, nil
}

// Worktrees implements [orchestrate.Worktrees]. It passes over those that SagTask made.
func (w *Workspace) Worktrees(_ context.Context, p orchestrate.Project) (names []orchestrate.Name, err error) {
	root := w.worktreesDir(p.TaskID)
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
				names = append(names, orchestrate.Name{StepID: step.Name(), SubtaskID: subtask.Name()})
			}
		}
	}
	return names, err
}

// Patch implements [orchestrate.Worktrees].
func (w *Workspace) Patch(ctx context.Context, p orchestrate.Project, from, to string, out io.Writer) error {
	c, err := w.repoOf(p).cli()
	if err := errors.Join(err, checkIDs(from, to)); err != nil {
		return err
	}
	return c.git.withConfig("core.quotePath=false").stream(ctx, out,
		"diff-tree", "-r", "--stat=100", "--patch", "--find-renames", "--no-color", "--no-textconv", "--no-ext-diff", from, to, "--")
}
