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
	return s.withRecoveredTask(ctx, id, func(c *call) error {
		if t := c.task; c.owner.away() && t.Published.Commit != "" && (t.unowned() || t.Status.Finished()) {
			return nil
		}
		if err := c.owner.require(); err != nil {
			return err
		}
		if c.owner.carrier == nil {
			return Errorf(ErrUnsupported, "task %s stays on this machine: in a shared store, one can be published if its base is a remote's branch, or if it has a repository of its own and the host has a remote", c.id)
		}
		return updateAndRelease(ctx, c, "the work is published", unchanged)
	})
}

// Publishable returns the ids of the tasks that [Service.Publish] is for: those whose work is on
// this machine and can leave it, unless they are finished and have been published already.
func (s *Service) Publishable(ctx context.Context) (ids []string, err error) {
	all, err := s.List(ctx)
	for _, summary := range all {
		if summary.Status.Finished() && summary.Holder != "" {
			continue
		}
		travels := false
		_, err := s.withTask(ctx, summary.ID, func(c *call) error {
			// For a repository of the task's own, publishing reports that the host has no remote.
			travels = !c.owner.away() && (c.place.managed() || c.owner.carrier != nil)
			return nil
		})
		if travels || err != nil { // publishing reports the error
			ids = append(ids, summary.ID)
		}
	}
	return ids, err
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
	return s.withTask(ctx, req.TaskID, func(c *call) error {
		if err := c.relocate(ctx); err != nil {
			return err
		}
		err := c.withBareLock(ctx, func() error {
			if err := checkTakeOver(ctx, c); err != nil || !c.owner.away() {
				return err
			}
			err := c.owner.transferHere(ctx, func(t Task, now time.Time) (Task, []Event, error) {
				t, events := t.takeOver(req, s.opts.Machine, now)
				return t, events, t.checkUnsettled()
			})
			if err != nil {
				return err
			}
			return c.resolveClosing(ctx)
		})
		if err != nil {
			return err
		}
		return s.selectTask(ctx, c.task)
	})
}

func checkTakeOver(ctx context.Context, c *call) error {
	switch t := c.task; {
	case c.owner.machine == "":
		return Errorf(ErrUnsupported, "only a machine that shares its pool with others can take a task over")
	case t.settled(), !c.owner.away():
		return t.checkUnsettled()
	case t.unowned():
		return t.errHeldElsewhere()
	case t.Published.Commit == "" && t.Work.Base != "" && !c.owner.hasBase(ctx):
		return Errorf(ErrConflict, "the work of task %s was never published, and is not in %s; copy its repository there first, or cancel the task", t.ID, c.repo.Dir())
	}
	_, err := c.place.admit(ctx, c.workspace)
	return err
}
