package orchestrate

import (
	"cmp"
	"context"
	"fmt"

	"github.com/longhaul/longhaul/internal/backstage"
	"github.com/longhaul/longhaul/task"
)

// A DispatchRequest asks for a subtask to hand to an agent.
type DispatchRequest struct {
	task.ClaimRequest
	// Worktree gives the subtask a worktree of its own.
	Worktree bool
	// MaxBrief limits the brief, in characters, by dropping its least important
	// parts first. Zero means no limit.
	MaxBrief int
	// Progress, if set, is called before each setup command.
	Progress func(task.Progress)
}

// A DispatchResult is a subtask that has been handed out.
type DispatchResult struct {
	task.SubtaskResult
	// Worktree is the subtask's directory, or empty if it works in the task's.
	Worktree string
	// Brief is all that an agent needs to do the subtask.
	Brief string
}

// Dispatch claims a subtask, as [task.Service.Claim] does, and writes its brief.
//
// A new worktree starts from the task's present content, for which uncommitted
// work is committed, and is prepared by the step's setup commands. A later
// attempt inherits it. If it cannot be made, the subtask is handed back.
func (o *Orchestrator) Dispatch(ctx context.Context, req DispatchRequest) (DispatchResult, error) {
	return o.dispatch(ctx, req, false, "")
}

// dispatch adds advice, if there is any, to why the last attempt failed.
func (o *Orchestrator) dispatch(ctx context.Context, req DispatchRequest, byDriver bool, advice string) (d DispatchResult, err error) {
	if req.MaxBrief < 0 {
		return d, task.Errorf(task.ErrInvalid, "max_context_len: must not be negative")
	}
	if req.Worktree && o.worktrees == nil {
		return d, errNoWorktrees()
	}
	if d.SubtaskResult, err = o.backstage.ClaimAs(ctx, req.ClaimRequest, backstage.Taker{InWorktree: req.Worktree, Driver: byDriver}); err != nil {
		return d, err
	}
	if d.Subtask.InWorktree {
		if d.Worktree, err = o.prepare(ctx, d.Task, d.Subtask, req.Progress); err != nil {
			return d, o.handBack(ctx, d, err)
		}
	}
	inForce, err := o.tasks.Rules(ctx, d.Task.ID)
	if err != nil {
		return d, err
	}
	d.Brief = o.subtaskBrief(d, inForce.Rules, advice).within(req.MaxBrief)
	return d, nil
}

func (o *Orchestrator) handBack(ctx context.Context, d DispatchResult, cause error) error {
	_, err := o.backstage.Release(context.WithoutCancel(ctx), d.Task.ID, d.Subtask, d.Worktree != "")
	if err != nil {
		return fmt.Errorf("%w; and subtask %s stays claimed: %w", cause, d.Subtask.ID, err)
	}
	return cause
}

func (o *Orchestrator) worktreeOf(t task.Task, subtaskID string) (Worktree, error) {
	if o.worktrees == nil {
		return nil, errNoWorktrees()
	}
	return o.worktrees.Worktree(repoOf(t), WorktreeID{t.StepID, subtaskID})
}

// prepare returns the subtask's directory once that exists, even with an error.
func (o *Orchestrator) prepare(ctx context.Context, t task.Task, s task.Subtask, progress func(task.Progress)) (dir string, err error) {
	if o.worktrees == nil {
		return "", errNoWorktrees()
	}
	var w Worktree
	var prepared bool
	err = o.locked(ctx, t, func() error {
		content, err := o.backstage.Checkpoint(ctx, t.ID)
		if err == nil {
			w, err = o.worktreeOf(t, s.ID)
		}
		if err == nil {
			prepared, err = w.Ensure(ctx, content.Commit.ID)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	if !prepared {
		err = o.setUp(ctx, t, w, progress)
	}
	return w.Dir(), err
}

func (o *Orchestrator) setUp(ctx context.Context, t task.Task, w Worktree, progress func(task.Progress)) error {
	run, err := o.runIn(ctx, t, w, t.Step().Verification.Setup, progress)
	if err := cmp.Or(err, o.backstage.CheckFailure("the worktree could not be set up", run.results)); err != nil {
		return err
	}
	return w.MarkPrepared(ctx)
}

// A worktreeRun is how commands went in a worktree, and what they did to its files.
type worktreeRun struct {
	results          []task.CheckResult
	created, changed []string
}

func (o *Orchestrator) runIn(ctx context.Context, t task.Task, w Worktree, commands []string, progress func(task.Progress)) (run worktreeRun, err error) {
	if len(commands) == 0 {
		return run, nil
	}
	run.created, run.changed, err = w.Observe(ctx, func() (err error) {
		run.results, err = o.backstage.RunIn(ctx, t.ID, w.Dir(), commands, progress)
		return err
	})
	return run, err
}
