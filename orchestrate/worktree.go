package orchestrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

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

// setUp runs the setup commands, unless the worktree is prepared and they are still the same.
func (w *subtaskWorktree) setUp(ctx context.Context, prepared bool) error {
	setup := w.task.Checks(w.task.Step()).Setup
	if prepared && (len(setup) == 0 || slices.Equal(setup, w.subtask.SetUp)) {
		return nil
	}
	if w.subtask.SetUp = setup; len(setup) > 0 {
		if _, err := w.run(ctx, task.RunRequest{Setup: true, Refusal: "the worktree could not be set up"}); err != nil {
			return err
		}
	}
	return w.MarkPrepared(ctx)
}

// A worktreeRun is how commands went in a worktree, and what they did to its files.
type worktreeRun struct {
	results          []task.CheckResult
	created, changed []string
}

// run fills in where req runs, and for whom.
func (w subtaskWorktree) run(ctx context.Context, req task.RunRequest) (run worktreeRun, err error) {
	req.TaskID, req.SubtaskID, req.Root, req.Progress = w.task.ID, w.subtask.ID, w.Dir(), w.progress
	var failure error
	run.created, run.changed, err = w.Observe(ctx, func() error {
		run.results, failure = w.coordinator.Run(ctx, req)
		return nil // so that the failure stays a refusal, however Observe wraps errors
	})
	return run, cmp.Or(failure, err)
}

// commitMessage names the subtask after a prefix.
func (w subtaskWorktree) commitMessage(prefix string) string {
	return text.Brief(fmt.Sprintf("%s %s/%s: %s", prefix, w.task.StepID, w.subtask.ID, w.subtask.Title), 200) + "\n"
}
