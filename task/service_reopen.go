package task

import (
	"cmp"
	"context"
	"time"
)

// A ReopenRequest asks for work to be done again, or for more.
type ReopenRequest struct {
	TaskID string
	// StepID is a step that has begun. It and all after it are to be done again. Empty
	// adds a follow-up to a completed task, with the checks and the gate of its last step.
	StepID string
	// Reason and Actor are required. The reason becomes the step's [Work.Feedback], and a [Note].
	Reason string
	Actor
}

// Reopen takes a task back to a step, or gives a completed one a follow-up. It
// rewrites no history and changes no file, except that a branch task which has
// landed starts from its base. No proof or approval of an earlier visit counts.
// It is a person's decision: never expose it to a model.
func (s *Service) Reopen(ctx context.Context, req ReopenRequest) (Result, error) {
	if err := cmp.Or(checkRequired("reason", req.Reason, maxText), req.check()); err != nil {
		return Result{}, err
	}
	return s.asPerson().withRecoveredTask(ctx, req.TaskID, func(c *call) error {
		if _, _, err := c.task.reopen(req, c.now()); err != nil {
			return err
		}
		if c.task.Status != Completed {
			return c.recordDecision(ctx, reopening(req, false, asItIs))
		}
		if err := c.owner.requireFiles(); err != nil {
			return err
		}
		if err := c.withLock(ctx, func() error { return reopenCompleted(ctx, c, req) }); err != nil {
			return err
		}
		if err := readyWorkTree(ctx, c); err != nil {
			c.warnf("task %s is reopened, but %v; verify tries again", c.id, err)
		}
		return nil
	})
}

func reopenCompleted(ctx context.Context, c *call, req ReopenRequest) error {
	if c.task.Status != Completed {
		return c.update(ctx, reopening(req, false, asItIs))
	}
	withBase, err := c.place.begin(ctx, c, false)
	if err != nil {
		return err
	}
	return c.update(ctx, reopening(req, true, withBase))
}

// reopening is the transition for a task that was found completed or not, whose step gets its base from withBase.
func reopening(req ReopenRequest, completed bool, withBase func(Task) Task) transition {
	return func(t Task, now time.Time) (Task, []Event, error) {
		if (t.Status == Completed) != completed {
			return t, nil, Errorf(ErrConflict, "task %s became %s meanwhile; try again", t.ID, t.Status)
		}
		t, events, err := t.reopen(req, now)
		return withBase(t), events, err
	}
}
