package task

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/store"
)

// reservedFor returns the machine that alone may work on t, or "" if all of its
// work is published and nobody is at it.
func (t Task) reservedFor() string {
	if t.Published.Commit != "" && (t.meta.Yielded || !t.meta.Worker && t.untouched()) {
		return ""
	}
	return t.Holder
}

// Take gives a worker a task from [LaneWork] or [LaneLand]. It fetches the work if that is
// elsewhere, and starts a new task from its base as that is now. The caller must be the task's only driver on this machine.
//
// silent, if set, is a machine that the task may be taken from. Its later calls are then refused.
// If the task is not there for the taking, or waits for another, it is not taken and there is no error.
func (co Coordinator) Take(ctx context.Context, taskID, silent string) (res Result, taken bool, err error) {
	res, err = co.tasks.withTask(ctx, taskID, func(c *call) error {
		check := func(t Task) error { return t.checkTakable(c.owner.machine, silent) }
		if err := check(c.task); err != nil {
			return err
		}
		if len(c.task.Waiting()) > 0 {
			err := c.recordDecision(ctx, withoutEvents(func(t Task) (Task, error) {
				t.meta.Awaited = t.awaited() // a change, so that the store learns what is awaited now
				return t, nil
			}))
			if err != nil || len(c.task.Waiting()) > 0 {
				return cmp.Or(err, errNotTakable)
			}
		}
		take := func(before Task, now time.Time) (Task, []Event, error) {
			t, events := before.takenByWorker(c.owner.machine, silent, now)
			return t, events, check(before)
		}
		switch err := takeFromWhereverItIs(ctx, c, take); {
		case err != nil:
			return cmp.Or(check(c.task), err) // losing a race explains any refusal
		case len(c.task.Waiting()) > 0:
			return errNotTakable
		case c.task.Status != Active:
			return nil
		}
		err := c.start(ctx)
		if len(c.task.Waiting()) > 0 { // the base has lost the work of a dependency
			return errNotTakable
		}
		return err
	})
	if errors.Is(err, errNotTakable) {
		return res, false, nil
	}
	return res, err == nil, err
}

var errNotTakable = errors.New("the task is not there for the taking")

func (t Task) checkTakable(machine, silent string) error {
	lane, holder := t.lane(), t.reservedFor()
	if lane != store.LaneWork && lane != store.LaneLand || holder != "" && holder != machine && (holder != silent || t.Published.Commit == "") {
		return errNotTakable
	}
	return nil
}

func (t Task) takenByWorker(machine, silent string, now time.Time) (_ Task, events []Event) {
	from, isNew := t.Holder, !t.meta.Worker
	taking := Event{Kind: EventTake}
	if silent != "" && t.reservedFor() == silent {
		taking = Event{Kind: EventTakeOver, Commit: t.latestWork().Commit, Reason: "that machine has gone silent"}
	}
	t.Holder, t.meta.Worker, t.meta.Yielded = machine, true, false
	t.meta.Unstarted = t.meta.Unstarted || isNew
	if from != machine {
		taking.FromHolder = from
	}
	if isNew || from != machine {
		events = append(events, t.event(now, taking))
	}
	return t, events
}

func takeFromWhereverItIs(ctx context.Context, c *call, take transition) error {
	if !c.owner.away() {
		return c.withLock(ctx, func() error {
			if err := checkUnedited(ctx, c); err != nil {
				return err
			}
			return c.update(ctx, take)
		})
	}
	if err := c.relocate(ctx); err != nil {
		return err
	}
	return c.withBareLock(ctx, func() error {
		if _, _, err := take(c.task, c.now()); err != nil {
			return err
		}
		if err := cmp.Or(c.owner.requireCarrier(), c.owner.transferHere(ctx, take)); err != nil {
			return err
		}
		return c.resolveClosing(ctx)
	})
}

// checkUnedited leaves a task to whoever has begun on its files, though they have made no call yet.
func checkUnedited(ctx context.Context, c *call) error {
	if c.task.meta.Worker || !c.repo.Exists() {
		return nil
	}
	if err := c.place.refresh(ctx, c); err != nil {
		return err
	}
	seen, err := c.preview(ctx)
	edited := without(paths(seen.changes), func(name string) bool { return slices.Contains(c.task.meta.ChangedBySetup, name) })
	if err != nil || len(edited) == 0 {
		return err
	}
	err = c.update(ctx, withoutEvents(func(t Task) (Task, error) {
		t.meta.Edited = true
		return t, nil
	}))
	c.warnf("task %s is left to whoever has changed %s", c.id, text.List(edited, 3))
	return cmp.Or(err, errNotTakable)
}

// Yield publishes the work of a task whose worker is stopping, so that one on any
// machine may take it. If the work cannot leave this machine, it does nothing.
func (co Coordinator) Yield(ctx context.Context, taskID string) (Result, error) {
	return co.tasks.withRecoveredTask(ctx, taskID, func(c *call) error {
		if c.owner.carrier == nil || c.owner.away() || c.task.lane() != store.LaneWork {
			return nil
		}
		return publishThenUpdate(ctx, c, withoutEvents(func(t Task) (Task, error) {
			t.meta.Yielded = true
			return t, nil
		}))
	})
}

// reachProject is relocate, and refuses a task whose project is only on another machine.
func (c *call) reachProject(ctx context.Context) error {
	if c.task.meta.Upstream == (repo.Upstream{}) {
		return c.owner.require()
	}
	return c.relocate(ctx)
}

// relocate turns a call on a task that is elsewhere to this machine's clone of its project.
func (c *call) relocate(ctx context.Context) error {
	if t := c.task; !c.owner.away() || t.meta.Upstream == (repo.Upstream{}) || t.unowned() && t.meta.LastHolder == c.owner.machine {
		return nil
	}
	workdir, base, err := c.workspace.FindClone(ctx, c.task.meta.Upstream)
	if err == nil {
		c.attach(ctx, placementOf(c.id, workdir, base))
	}
	return err
}
