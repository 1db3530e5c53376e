package orchestrate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/repo"
)

// Worktrees is the git behind parallel work. It is safe for concurrent use.
// orchestratetest.TestWorktrees tests an implementation.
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
	// Workdir and BaseBranch are those of the [task.Task].
	Workdir    string
	BaseBranch string
}

func repoOf(t task.Task) RepoID { return RepoID{t.ID, t.Workdir, t.BaseBranch} }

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

	// Work returns what has changed here, committed or not, since the last commit that it shares with the given one.
	Work(ctx context.Context, commit string) ([]repo.Change, error)

	// Commit commits all the work, which concludes a merge that stopped. While
	// any of that merge's conflicts are unresolved, it only returns their files.
	Commit(ctx context.Context, message string) (unresolved []string, err error)
	// Merge merges a commit of the task. Conflicts are left in the files that it names.
	Merge(ctx context.Context, commit string) (conflicts []string, err error)
	// Land gives the task's branch and work tree, which are both at onto, the
	// content of this branch, which contains onto. Of the untracked files there,
	// it may replace only byProducts.
	Land(ctx context.Context, onto repo.Head, byProducts []repo.File, message string) error

	// Retire commits any work and removes the worktree. It keeps the branch, and
	// says so, if the task's HEAD does not contain it. It moves IgnoredWork to the trash first.
	Retire(ctx context.Context, message string) (kept bool, trash repo.Trash, err error)
	// IgnoredWork returns the Paths of the [repo.Trash] that Retire would return, and changes nothing.
	// That is each file that Commit leaves out, unless Ensure or a run under Observe created it and
	// only such runs have changed it since. A file whose origin is unknown is among them.
	IgnoredWork(ctx context.Context) ([]string, error)
}

// A subtaskWorktree is a [Worktree] together with the subtask that it is for.
type subtaskWorktree struct {
	Worktree
	coordinator task.Coordinator
	task        task.Task
	subtask     task.Subtask
	progress    func(task.Progress)
}

func (o *Orchestrator) worktreeOf(t task.Task, s task.Subtask, progress func(task.Progress)) (subtaskWorktree, error) {
	if o.worktrees == nil {
		return subtaskWorktree{}, errNoWorktrees()
	}
	w, err := o.worktrees.Worktree(repoOf(t), WorktreeID{t.StepID, s.ID})
	return subtaskWorktree{w, o.coordinator, t, s, progress}, err
}

// setUp runs the step's setup commands, unless the worktree has already been prepared with the same commands.
func (w *subtaskWorktree) setUp(ctx context.Context, prepared bool) error {
	setup := w.task.Checks(w.task.Step()).Setup
	if prepared && (len(setup) == 0 || slices.Equal(setup, w.subtask.SetUp)) {
		return nil
	}
	w.subtask.SetUp = setup
	if len(setup) > 0 {
		if _, err := w.run(ctx, task.RunRequest{Setup: true, Refusal: "the worktree could not be set up"}); err != nil {
			return err
		}
	}
	return w.MarkPrepared(ctx)
}

// A worktreeRun is how commands went in a worktree, and what they did to its files.
type worktreeRun struct {
	results          []check.Result
	created, changed []string
}

// run runs req's commands in the worktree, on behalf of its subtask.
func (w subtaskWorktree) run(ctx context.Context, req task.RunRequest) (run worktreeRun, err error) {
	req.TaskID, req.SubtaskID, req.Root, req.Progress = w.task.ID, w.subtask.ID, w.Dir(), w.progress
	var failure error
	run.created, run.changed, err = w.Observe(ctx, func() error {
		run.results, failure = w.coordinator.Run(ctx, req)
		return nil // so that the failure stays a refusal, however Observe wraps errors
	})
	return run, cmp.Or(failure, err)
}

// commitMessage returns a message that starts with prefix and names the subtask.
func (w subtaskWorktree) commitMessage(prefix string) string {
	return text.Brief(fmt.Sprintf("%s %s/%s: %s", prefix, w.task.StepID, w.subtask.ID, w.subtask.Title), 200) + "\n"
}
