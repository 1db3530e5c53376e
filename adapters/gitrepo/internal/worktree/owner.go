package worktree

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/base"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/snapshot"
	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

const (
	// rootName is a directory of the pool. It holds no task's record, so an agent can be given access to all of it.
	rootName       = ".worktrees"
	subtasksSuffix = ".subtasks"
)

// branchPrefix starts the branch of every subtask.
const branchPrefix = "worktree/"

// Root returns the directory in a pool that holds the worktrees of every task that has a workdir.
func Root(pool string) string { return filepath.Join(pool, rootName) }

// TaskAt returns the id of the task that a slash-separated path in the pool belongs to, or "". It also reports whether
// the path is below [Root].
func TaskAt(inPool string) (taskID string, inRoot bool) {
	below, inRoot := strings.CutPrefix(inPool, rootName+"/")
	id, _, _ := strings.Cut(below, "/")
	id = strings.TrimSuffix(id, subtasksSuffix)
	if !ident.Task(id) {
		return "", false
	}
	return id, inRoot
}

// An Owner is a task, as the owner of worktrees: its own if it works on a branch, and those of its subtasks.
type Owner struct {
	orchestrate.RepoID
	Pool git.Pool
	// Memo, which may be nil, remembers the snapshots of a branch task's own worktree.
	Memo *snapshot.Memo
}

// Location returns where the task itself works.
func (o Owner) Location() git.Location {
	switch {
	case o.BaseBranch != "":
		return o.BranchLocation()
	case o.Workdir != "":
		return o.Pool.At(o.Workdir)
	}
	return o.Pool.Own(o.TaskID)
}

// BranchLocation returns where the worktree of a branch task is.
func (o Owner) BranchLocation() git.Location {
	return o.Pool.At(filepath.Join(Root(o.Pool.Dir), o.TaskID))
}

// HasWorktree reports whether a branch task's worktree is complete, and its removal has not begun.
func (o Owner) HasWorktree() bool { return complete(o.BranchLocation().Dir) }

// Project opens the repository in which a branch task has its branch.
func (o Owner) Project() (git.Repo, error) {
	if !ident.Task(o.TaskID) {
		return git.Repo{}, task.Errorf(task.ErrInvalid, "%q is not a task id", o.TaskID)
	}
	if o.Pool.Git.Path == "" {
		return git.Repo{}, git.ErrNeedsProgram("a task with a base")
	}
	return o.Pool.At(o.Workdir).Open()
}

// Base looks up the base of a branch task.
func (o Owner) Base(ctx context.Context) (base.Branch, error) {
	project, err := o.Project()
	if err != nil {
		return base.Branch{}, err
	}
	var dir string
	if o.HasWorktree() {
		dir = o.BranchLocation().Dir
	}
	return base.Find(ctx, project, o.BaseBranch, dir)
}

// OnBranch returns the worktree of a branch task, which has or will have the given branch checked out.
func (o Owner) OnBranch(branch string) (*Worktree, error) {
	main, err := o.Project()
	if err != nil {
		return nil, err
	}
	return &Worktree{owner: o, at: o.BranchLocation(), memo: o.Memo, main: main, branch: branch, project: o.Workdir, lasting: true}, nil
}

// KeptPrefix starts the refs that protect a branch task's checkpoints and merges from git's garbage collection.
func (o Owner) KeptPrefix() string { return git.RefsPrefix + "tasks/" + o.TaskID + "/" }

// keep protects a commit from garbage collection until the task's worktree is removed.
func (o Owner) keep(ctx context.Context, r git.Repo, commit string) error {
	_, err := r.ChangingRefs(o.KeptPrefix()+commit).Run(ctx, "update-ref", o.KeptPrefix()+commit, commit)
	return err
}

// SubtaskPrefix starts the branches of the task's subtasks. In a project it includes the task's id, since other tasks
// have such branches too.
func (o Owner) SubtaskPrefix() string {
	if o.Workdir == "" {
		return branchPrefix
	}
	return branchPrefix + o.TaskID + "/"
}

// subtasksDir returns the directory that holds the worktrees of the subtasks. For a task with a workdir that is below
// [Root], unless an earlier release has already put them beside the task's record.
func (o Owner) subtasksDir() string {
	beside := filepath.Join(o.Pool.Dir, o.TaskID, sagfile.WorktreesDir)
	if o.Workdir == "" || git.Exists(beside) {
		return beside
	}
	return o.BranchLocation().Dir + subtasksSuffix
}

// Subtask returns the worktree of a subtask. No hook runs for anything that it does.
func (o Owner) Subtask(name orchestrate.WorktreeID) (*Worktree, error) {
	if !ident.Task(o.TaskID) || !ident.Part(name.StepID) || !ident.Part(name.SubtaskID) {
		return nil, task.Errorf(task.ErrInvalid, "subtask_id: %q cannot name a worktree; skip it, and plan it again with a plain id",
			name.SubtaskID)
	}
	// Subtasks skip the hooks anyway, and their checks may have run in a sandbox.
	o.Pool.Git = o.Pool.Git.Guarded()
	main, err := o.Location().Open()
	if err != nil {
		return nil, err
	}
	main.Git.RefusesNestedPrograms = false // the nested repositories of the task's checkout may be the user's own
	dir := filepath.Join(o.subtasksDir(), name.StepID, name.SubtaskID)
	for path := dir; path != o.Pool.Dir; path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			return nil, task.Errorf(task.ErrInvalid, "%s is a link or a file, and worktrees must lie in the pool; remove it", path)
		}
	}
	return &Worktree{
		main: main, owner: o, project: cmp.Or(o.Workdir, main.Dir), at: o.Pool.At(dir), memo: &snapshot.Memo{},
		branch: branchPrefix + o.TaskID + "/" + name.StepID + "/" + name.SubtaskID,
	}, nil
}

// Subtasks lists the subtasks that have a worktree. It passes over the worktrees that SagTask made.
func (o Owner) Subtasks() (names []orchestrate.WorktreeID, err error) {
	root := o.subtasksDir()
	steps, err := os.ReadDir(root)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for _, step := range steps {
		if !step.IsDir() || git.Exists(filepath.Join(root, step.Name(), ".git")) {
			continue
		}
		subtasks, _ := os.ReadDir(filepath.Join(root, step.Name())) // another process may just have removed it
		for _, subtask := range subtasks {
			if subtask.IsDir() {
				names = append(names, orchestrate.WorktreeID{StepID: step.Name(), SubtaskID: subtask.Name()})
			}
		}
	}
	return names, err
}
