package task

import (
	"cmp"
	"context"
	"time"

	"github.com/longhaul/longhaul/task/repo"
)

// These functions update a task in step with its work, which they publish or
// fetch under the repository's lock. Without a carrier, each is a plain update.

// publishThenUpdate applies a transition that other machines must not see before
// they can fetch the work, such as one that marks a subtask as done.
func publishThenUpdate(ctx context.Context, c *call, next transition) error {
	if c.owner.carrier == nil {
		return c.update(ctx, next)
	}
	return c.withLock(ctx, func() error {
		// A transition that will be refused should publish nothing.
		if _, _, err := next(c.task, c.now()); err != nil {
			return cmp.Or(c.owner.admitChange(&c.task), err)
		}
		if err := c.ensureBase(ctx); err != nil {
			return err
		}
		published, err := c.owner.publishWorkTree(ctx, c.task)
		if err != nil {
			return err
		}
		return c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			t.Published = published.Published
			return next(t, now)
		})
	})
}

// publishOrWarn publishes work that stands whether or not it gets out. done says what that is.
func publishOrWarn(ctx context.Context, c *call, done string) (ok bool) {
	if c.owner.carrier == nil {
		return true
	}
	err := publishThenUpdate(ctx, c, unchanged)
	if err != nil {
		c.warnf("%s here, but other machines cannot get it yet: %v", done, err)
	}
	return err == nil
}

// updateAndRelease is publishThenUpdate that also pushes the branch, and lets go
// of a task that ends up paused.
func updateAndRelease(ctx context.Context, c *call, done string, next transition) error {
	if c.owner.carrier == nil {
		err := c.update(ctx, next)
		if err == nil && c.task.Published.Commit != "" {
			c.warnf("this host has no remote, so it still holds task %s; publish it with one to let go", c.id)
		}
		return err
	}
	err := publishThenUpdate(ctx, c, func(t Task, now time.Time) (Task, []Event, error) {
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

// acquireAndUpdate applies next to a task that this machine holds, after
// fetching it if no machine does.
func acquireAndUpdate(ctx context.Context, c *call, next transition) error {
	whileHeld := func(t Task, now time.Time) (Task, []Event, error) {
		if t.unowned() {
			return t, nil, Errorf(ErrConflict, "task %s was paused meanwhile; try again", t.ID)
		}
		return next(t, now)
	}
	if err := c.task.checkUnfinished(); err != nil {
		return err
	}
	if !c.task.unowned() {
		return c.update(ctx, whileHeld)
	}
	if err := c.relocate(ctx); err != nil {
		return err
	}
	if err := c.owner.requireCarrier(); err != nil {
		return err
	}
	return c.withLock(ctx, func() error {
		if !c.task.unowned() {
			return c.update(ctx, whileHeld)
		}
		return c.owner.transferHere(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			t.Holder = c.owner.machine
			return next(t, now)
		})
	})
}

// restoreIfLost fetches a repository that this machine should have, and does not.
func restoreIfLost(ctx context.Context, c *call) error {
	if !c.owner.repositoryLost(ctx) {
		return nil
	}
	return c.recover(ctx)
}

// fetchHistory makes the task's commits readable here. If its work tree is
// elsewhere it returns the last one that was published.
func fetchHistory(ctx context.Context, c *call) (published string, err error) {
	if err := restoreIfLost(ctx, c); err != nil {
		return "", err
	}
	parcel, err := fetchPublished(ctx, c)
	return parcel.Commit, err
}

func fetchPublished(ctx context.Context, c *call) (repo.Parcel, error) {
	if err := c.relocate(ctx); err != nil {
		return repo.Parcel{}, err
	}
	return c.owner.fetchPublished(ctx)
}
