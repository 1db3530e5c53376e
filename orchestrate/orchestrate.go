// Package orchestrate spreads a task's work over agents, and brings it together again.
//
// An [Orchestrator] hands out the subtasks of a step's plan, each with a brief
// and, if asked, a git worktree of its own. When one is reported done, it
// merges the work and checks the result before that lands. It also writes the
// briefs for reviews.
//
// A [Driver] uses both to run a whole task with agents behind a bridge, until
// the task is completed or needs a person. An agent's word never stands in for
// a check or a gate.
//
// A refusal is a [*task.Error]. Any other error is a failure of git, or that
// of a context which has ended.
package orchestrate

import (
	"cmp"
	"context"
	"io"

	"github.com/longhaul/longhaul/internal/backstage"
	"github.com/longhaul/longhaul/task"
)

// An Orchestrator dispatches, merges and reviews for one profile. It is safe for
// concurrent use, also by many processes.
type Orchestrator struct {
	tasks     *task.Service
	backstage backstageCalls
	worktrees Worktrees
	tool      func(task.Action) string
}

// backstageCalls are those that package task keeps for this one.
type backstageCalls interface {
	ClaimAs(ctx context.Context, req task.ClaimRequest, taker backstage.Taker) (task.SubtaskResult, error)
	Release(ctx context.Context, id string, claimed task.Subtask, hasWorktree bool) (task.Result, error)
	ReserveMerge(ctx context.Context, req task.UpdateSubtaskRequest) (task.SubtaskResult, error)
	CancelMerge(ctx context.Context, req task.UpdateSubtaskRequest, why string) (task.Result, error)
	FinishMerge(ctx context.Context, req task.UpdateSubtaskRequest, onto string, land func(task.Head, []task.File) error) (_ task.SubtaskResult, moved bool, _ error)
	Checkpoint(ctx context.Context, id string) (task.CommitResult, error)
	StoreContent(ctx context.Context, id string) error
	RunIn(ctx context.Context, id, dir string, commands []string, progress func(task.Progress)) ([]task.CheckResult, error)
	CheckFailure(lead string, results []task.CheckResult) error
	Submit(ctx context.Context, id, stepID, summary string) (task.Result, error)
}

// Options holds an [Orchestrator]'s optional settings.
type Options struct {
	// Worktrees is the git behind the tasks' [task.Workspace]. If it is nil,
	// subtasks are done in the task's own work tree, and reviews name the changed
	// files but have no diff.
	Worktrees Worktrees
	// Tool names the tool for an action, in briefs. Nil means sag_task_ and the action.
	Tool func(task.Action) string
}

// New returns an Orchestrator. opts may be nil.
func New(tasks *task.Service, opts *Options) (*Orchestrator, error) {
	if tasks == nil {
		return nil, task.Errorf(task.ErrInvalid, "an orchestrator needs a task service")
	}
	opts = cmp.Or(opts, &Options{})
	o := &Orchestrator{tasks: tasks, backstage: backstage.Open(tasks), worktrees: opts.Worktrees, tool: opts.Tool}
	if o.tool == nil {
		o.tool = func(a task.Action) string { return "sag_task_" + string(a) }
	}
	return o, nil
}

// Worktrees is the git behind parallel work. It is safe for concurrent use.
type Worktrees interface {
	// Worktree returns a subtask's worktree, which need not exist yet.
	Worktree(repo RepoID, name WorktreeID) (Worktree, error)
	// Worktrees lists those that exist, in any order.
	Worktrees(ctx context.Context, repo RepoID) ([]WorktreeID, error)

	// LockMerges waits until no other caller, in any process, holds the task's
	// merge lock. A holder that dies lets go of it.
	LockMerges(ctx context.Context, repo RepoID) (unlock func(), err error)
	// TryLockDriver is such a lock for the task's driver, but does not wait. If
	// there is one already, the error matches [task.ErrConflict].
	TryLockDriver(ctx context.Context, repo RepoID) (unlock func(), err error)

	// Patch writes how two commits or trees differ: a summary, then a unified diff.
	Patch(ctx context.Context, repo RepoID, from, to string, w io.Writer) error
}

// A RepoID names a task's repository.
type RepoID struct {
	TaskID string
	// Workdir is [task.Task.Workdir].
	Workdir string
}

func repoOf(t task.Task) RepoID { return RepoID{t.ID, t.Workdir} }

// A WorktreeID names a worktree within a task.
type WorktreeID struct {
	StepID    string
	SubtaskID string
}

// A Worktree is a copy of a task's work tree, on a branch of its own. Ensure,
// Commit, Merge, Land and Retire are called with the merge lock held. After a
// crash in any method, calling it again finishes the job.
type Worktree interface {
	// Dir returns its root, and Branch its branch, whether or not it exists.
	Dir() string
	Branch() string

	// Ensure makes the worktree if it is not there: from its branch if that is
	// left, and else from the given commit. It reports whether MarkPrepared has
	// been called since.
	Ensure(ctx context.Context, from string) (prepared bool, err error)
	MarkPrepared(ctx context.Context) error

	// Observe calls run. Files that appear meanwhile stay out of commits until
	// they are edited. It returns those, the other files that changed, and run's error.
	Observe(ctx context.Context, run func() error) (created, changed []string, err error)

	// Commit commits all the work, which concludes a merge that stopped. While
	// any of that merge's conflicts are unresolved, it only returns their files.
	Commit(ctx context.Context, message string) (unresolved []string, err error)
	// Merge merges a commit of the task. Conflicts are left in the files that it names.
	Merge(ctx context.Context, commit string) (conflicts []string, err error)
	// Land gives the task's branch and work tree, which are both at onto, the
	// content of this branch, which contains onto. Of the untracked files there,
	// it may replace only byProducts.
	Land(ctx context.Context, onto task.Head, byProducts []task.File, message string) error

	// Retire commits any work and removes the worktree. It keeps the branch, and
	// says so, if the task's HEAD does not contain it.
	Retire(ctx context.Context, message string) (kept bool, err error)
}

// locked runs fn with a task's merge lock held.
func (o *Orchestrator) locked(ctx context.Context, t task.Task, fn func() error) error {
	unlock, err := o.worktrees.LockMerges(ctx, repoOf(t))
	if err != nil {
		return err
	}
	defer unlock()
	return fn()
}

func errNoWorktrees() error {
	return task.Errorf(task.ErrUnsupported, "use_worktree: this host has no worktrees; work in the task's own directory")
}
