package task

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// away reports whether the task's work tree is not on this machine.
func (c *call) away() bool {
	if t := c.task; t.Holder != "" || t.free() {
		return t.free() || t.Holder != c.opts.Machine
	}
	return c.opts.Machine != "" && !c.hasFiles
}

// findFiles tells whether a task that no machine has ever held belongs here.
func (c *call) findFiles(ctx context.Context) {
	if t := c.task; c.opts.Machine != "" && t.Holder == "" && !t.free() {
		c.hasFiles = c.hasBase(ctx)
	}
}

// hasBase takes any files for those of a task that SagTask began.
func (c *call) hasBase(ctx context.Context) bool {
	if c.task.Work.Base == "" {
		return c.repo.Exists()
	}
	_, err := c.repo.Log(ctx, c.task.Work.Base, 1)
	return err == nil
}

// here refuses work on a task whose work tree is not on this machine.
func (c *call) here() error {
	if c.away() {
		return c.task.heldElsewhere()
	}
	return nil
}

// mayChange refuses a change to a task that another machine holds, unless it is
// a person's decision.
func (c *call) mayChange() error {
	if c.fromAfar || c.task.free() {
		return nil
	}
	return c.here()
}

// updateFromAfar records a person's decision, whichever machine holds the task.
func (c *call) updateFromAfar(ctx context.Context, next transition) error {
	c.fromAfar = true
	if err := c.awaitClosing(ctx); err != nil {
		return err
	}
	return c.update(ctx, next)
}

// carrier returns nil for a task whose work stays on one machine.
func (c *call) carrier() Carrier {
	if c.opts.Machine == "" || c.task.Workdir != "" {
		return nil
	}
	carrier, _ := c.opts.Remote.(Carrier)
	return carrier
}

// needCarrier is carrier for a task that cannot be had without one.
func (c *call) needCarrier() (Carrier, error) {
	if carrier := c.carrier(); carrier != nil {
		return carrier, nil
	}
	return nil, Errorf(ErrUnsupported, "the work of task %s is on a git remote, and this host has none; give it the remote that the pool's other machines use", c.id)
}

// publishing applies a transition that speaks of the work, once other machines
// can get that work.
func (c *call) publishing(ctx context.Context, next transition) error {
	if c.carrier() == nil {
		return c.update(ctx, next)
	}
	return c.withLock(ctx, func() error {
		if _, _, err := next(c.task, c.now()); err != nil {
			return cmp.Or(c.mayChange(), err)
		}
		if err := c.anchor(ctx); err != nil {
			return err
		}
		parcel, err := c.publish(ctx, c.task)
		if err != nil {
			return err
		}
		return c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			t.Published = parcel
			return next(t, now)
		})
	})
}

// publish sends the work tree of t. The caller holds the lock.
func (c *call) publish(ctx context.Context, t Task) (Parcel, error) {
	head, err := c.repo.Head(ctx)
	if err != nil {
		return Parcel{}, err
	}
	if err := t.onBranch(head); err != nil && !t.Status.Finished() {
		return Parcel{}, err
	}
	parcel, err := c.carrier().Pack(ctx, c.id, c.repo.Dir(), t.byProductFiles())
	if err != nil {
		return Parcel{}, err
	}
	return parcel, c.carrier().Publish(ctx, c.id, c.repo.Dir(), parcel)
}

// publishIfPossible is for work that has happened whether or not it gets out.
func (c *call) publishIfPossible(ctx context.Context, done string) (ok bool) {
	if c.carrier() == nil {
		return true
	}
	err := c.publishing(ctx, unchanged)
	if err != nil {
		c.warnf("%s here, but other machines cannot get it yet: %v", done, err)
	}
	return err == nil
}

func unchanged(t Task, _ time.Time) (Task, []Event, error) { return t, nil, nil }

// taking applies next to a task that this machine holds, or can take because it is free.
func (c *call) taking(ctx context.Context, next transition) error {
	held := func(t Task, now time.Time) (Task, []Event, error) {
		if t.free() {
			return t, nil, Errorf(ErrConflict, "task %s was paused meanwhile; try again", t.ID)
		}
		return next(t, now)
	}
	if c.task.Status.Finished() {
		return c.task.unfinished()
	}
	if !c.task.free() {
		return c.update(ctx, held)
	}
	if _, err := c.needCarrier(); err != nil {
		return err
	}
	return c.withLock(ctx, func() error {
		if !c.task.free() {
			return c.update(ctx, held)
		}
		return c.bringHere(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			t.Holder = c.opts.Machine
			return next(t, now)
		})
	})
}

// bringHere makes the work tree the task's, and then applies take, which must
// name this machine as the holder. The caller holds the lock.
func (c *call) bringHere(ctx context.Context, take transition) error {
	seen := c.task
	_, err := c.repo.Head(ctx)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	// Edits made here during a pause stay, as they do in a pool on one machine.
	stayed := err == nil && seen.free() && seen.books.LastHolder == c.opts.Machine
	if !stayed && seen.Published.Commit != "" {
		if err := c.unpack(ctx); err != nil {
			return err
		}
	}
	ignoreRules, err := c.repo.IgnoreRules(ctx)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	return c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) {
		was, is := seen.latestWork(), t.latestWork()
		switch {
		case t.Holder != seen.Holder && t.Holder != "":
			return t, nil, t.heldElsewhere()
		case t.Holder != seen.Holder, t.Branch != seen.Branch, t.books.LastHolder != seen.books.LastHolder, !is.equal(was):
			return t, nil, Errorf(ErrConflict, "another machine worked on task %s while it was being fetched; try again", t.ID).then(ActionStatus)
		case !stayed:
			t = t.arrive(ignoreRules)
		}
		t.books.LastHolder = ""
		return take(t, now)
	})
}

func (c *call) unpack(ctx context.Context) error {
	carrier, err := c.needCarrier()
	if err != nil {
		return err
	}
	kept, err := carrier.Unpack(ctx, c.id, c.repo.Dir(), c.task.Branch, c.task.latestWork(), c.task.byProductFiles())
	if len(kept) > 0 {
		c.warnf("this machine had commits that the task does not; they are kept on %s", text.List(kept, 5))
	}
	return err
}

// lost reports whether this machine holds a task and no longer has its repository.
func (c *call) lost(ctx context.Context) bool {
	if c.away() || c.task.Published.Commit == "" {
		return false
	}
	_, err := c.repo.Head(ctx)
	return errors.Is(err, ErrNotFound)
}

// restore fetches a repository that is lost.
func (c *call) restore(ctx context.Context) error {
	if !c.lost(ctx) {
		return nil
	}
	if !c.locked {
		return c.withLock(ctx, func() error { return nil })
	}
	if err := c.bringHere(ctx, unchanged); err != nil {
		return err
	}
	c.warnf("task %s had no git repository here, so it was fetched as it was last published", c.id)
	return nil
}

// history makes the task's commits readable here. If its work tree is
// elsewhere it returns the last one that was published.
func (c *call) history(ctx context.Context) (published string, err error) {
	if !c.away() {
		return "", c.restore(ctx)
	}
	if c.task.Published.Commit == "" {
		return "", Errorf(ErrConflict, "the commits of task %s were never published; read them on the machine that has its files", c.id)
	}
	carrier, err := c.needCarrier()
	if err != nil {
		return "", err
	}
	unlock, err := c.repo.Lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	return c.task.Published.Commit, carrier.Fetch(ctx, c.id, c.repo.Dir(), c.task.Published)
}

// closingPatience is how long a decision waits for another machine to close a step.
const closingPatience = 3 * time.Second

// awaitHolder returns once no other machine is in the middle of closing a step.
func (c *call) awaitHolder(ctx context.Context) error {
	const interval = 50 * time.Millisecond
	for waited := time.Duration(0); c.away() && c.task.books.Closing != nil; waited += interval {
		if waited >= closingPatience || ctx.Err() != nil {
			return Errorf(ErrConflict, "machine %s is in the middle of closing step %s; try again, or if that machine is gone take the task over", c.task.Holder, c.task.StepID)
		}
		time.Sleep(interval)
		if err := c.load(ctx); err != nil {
			return err
		}
	}
	return nil
}
