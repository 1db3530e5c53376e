package task

import (
	"cmp"
	"context"
	"time"
)

// Publish sends a task's work to the remote as it is now, committed or not, so
// that another machine could take over from here. A paused task is then free
// for any machine to resume.
//
// Pausing and advancing publish by themselves. This is for a task that came
// from a file pool, or for a long step.
func (s *Service) Publish(ctx context.Context, id string) (Result, error) {
	return s.do(ctx, id, func(c *call) error {
		if c.away() && c.task.Published.Commit != "" && (c.task.free() || c.task.Status.Finished()) {
			return nil
		}
		if err := c.here(); err != nil {
			return err
		}
		if c.carrier() == nil {
			return Errorf(ErrUnsupported, "task %s stays on this machine: only one with a repository of its own, on a host with a shared store and a remote, can be published", c.id)
		}
		return c.publishAndPush(ctx, "the work is published", unchanged)
	})
}

// publishAndPush is [call.publishing] that lets go of a task which ends up paused.
func (c *call) publishAndPush(ctx context.Context, done string, next transition) error {
	if c.carrier() == nil {
		err := c.update(ctx, next)
		if err == nil && c.task.Published.Commit != "" {
			c.warnf("this host has no remote, so it still holds task %s; publish it with one to let go", c.id)
		}
		return err
	}
	err := c.publishing(ctx, func(t Task, now time.Time) (Task, []Event, error) {
		t, events, err := next(t, now)
		if t.Status == Paused {
			t = t.release()
		}
		return t, events, err
	})
	if err == nil {
		c.push(ctx, done, c.task.Branch)
	}
	return err
}

// A TakeOverRequest asks for a task that another machine holds.
type TakeOverRequest struct {
	TaskID string
	Reason string
	// Actor is required.
	Actor
}

// TakeOver makes this machine the holder of a task, with its work as it was
// last published, and selects it as the caller's active one. Whatever the
// other machine has done since stays there, and its later calls are refused.
//
// It is a person's decision, for a machine that is gone: never expose it to a model.
func (s *Service) TakeOver(ctx context.Context, req TakeOverRequest) (Result, error) {
	if err := cmp.Or(req.check(), checkText("reason", req.Reason, maxText)); err != nil {
		return Result{}, err
	}
	return s.read(ctx, req.TaskID, func(c *call) error {
		err := c.withRepoLock(ctx, func() error {
			if err := c.checkTakeOver(ctx); err != nil || !c.away() {
				return err
			}
			c.fromAfar = true
			err := c.bringHere(ctx, func(t Task, now time.Time) (Task, []Event, error) {
				t, events := t.takeOver(req, s.opts.Machine, now)
				return t, events, t.unfinished()
			})
			if c.fromAfar = false; err != nil {
				return err
			}
			return c.settle(ctx)
		})
		if err != nil {
			return err
		}
		return s.selectTask(ctx, c.task)
	})
}

func (c *call) checkTakeOver(ctx context.Context) error {
	t := c.task
	switch {
	case c.opts.Machine == "":
		return Errorf(ErrUnsupported, "only a machine that shares its pool with others can take a task over")
	case t.Status.Finished(), !c.away():
		return t.unfinished()
	case t.free():
		return t.heldElsewhere()
	case t.Published.Commit == "" && t.Work.Base != "" && !c.hasBase(ctx):
		return Errorf(ErrConflict, "the work of task %s was never published, and is not in %s; copy its repository there first, or cancel the task", t.ID, c.repo.Dir())
	case t.Workdir != "":
		_, err := c.workspace.Admit(ctx, t.Workdir)
		return err
	}
	return nil
}
