package task

import (
	"context"
	"slices"
	"strings"
)

// A call is one use of a [Service] on one task. It joins the task's transaction
// to its repository and its ownership, and keeps the order in which they are used.
type call struct {
	*Service
	*transaction
	place placement
	// workspace is the service's, or a form of it that confines hooks.
	workspace Workspace
	repo      Repo
	owner     *ownership
	// locked is set while the call holds the repository's lock.
	locked bool
	// closed is what the call knows of a step that it has closed.
	closed closedStep
}

func (s *Service) newCall(id string) *call {
	return &call{Service: s, workspace: s.workspace, transaction: &transaction{codec: s.codec(), clock: s.now, vet: s.dropUnsignedApprovals, id: id}}
}

// attach gives the call the parts that depend on where the task is.
func (c *call) attach(ctx context.Context, place placement) {
	c.place, c.repo = place, place.repo(c.workspace)
	c.confineHooks()
	c.owner = newOwnership(ctx, c.transaction, c.workspace, c.repo, place, c.opts)
}

// history returns a repository with the task's commits, even once its own work tree is gone.
func (c *call) history() Repo {
	if c.repo.Exists() {
		return c.repo
	}
	return c.place.checkout(c.workspace)
}

// finish announces the events that were saved, and returns the call's result.
func (c *call) finish(ctx context.Context) Result {
	if c.opts.OnEvent != nil {
		for _, e := range c.events {
			c.opts.OnEvent(ctx, e)
		}
	}
	if c.repo == nil {
		return Result{Task: c.task, Warnings: c.warnings}
	}
	return c.owner.annotate(Result{Task: c.task, Dir: c.repo.Dir(), Warnings: c.warnings})
}

// withTask loads a task and runs fn on it. It takes no lock and changes nothing itself.
func (s *Service) withTask(ctx context.Context, id string, fn func(*call) error) (Result, error) {
	c := s.newCall(id)
	err := s.loadTask(ctx, c.transaction)
	if err == nil {
		c.attach(ctx, c.task.placement())
		err = fn(c)
	}
	return c.finish(ctx), refusal(err)
}

// withRecoveredTask is withTask for a call that may change the task. It first
// waits for or finishes a closing that another caller has begun, and updates leases.
func (s *Service) withRecoveredTask(ctx context.Context, id string, fn func(*call) error) (Result, error) {
	return s.withTask(ctx, id, func(c *call) error {
		if err := c.awaitClosing(ctx); err != nil {
			return err
		}
		if err := c.updateLeases(ctx); err != nil {
			return err
		}
		return fn(c)
	})
}

// updateTask applies a transition that needs nothing but the task.
func (s *Service) updateTask(ctx context.Context, id string, next transition) (Result, error) {
	return s.withRecoveredTask(ctx, id, func(c *call) error { return c.update(ctx, next) })
}

// update applies a transition, unless another machine holds the task.
func (c *call) update(ctx context.Context, next transition) error {
	return c.apply(ctx, next, updateHooks{admit: c.owner.admitChange, beforeRetry: c.awaitClosing})
}

// recordDecision applies a person's decision, whichever machine holds the task.
func (c *call) recordDecision(ctx context.Context, next transition) error {
	awaitAnyClosing := func(ctx context.Context) error {
		if err := c.owner.awaitRemoteClosing(ctx); err != nil {
			return err
		}
		return c.awaitClosing(ctx)
	}
	if err := awaitAnyClosing(ctx); err != nil {
		return err
	}
	return c.apply(ctx, next, updateHooks{admit: c.owner.admitDecision, beforeRetry: awaitAnyClosing})
}

// withLock runs fn under the repository's lock, once whatever a crash has left
// there is dealt with.
func (c *call) withLock(ctx context.Context, fn func() error) error {
	if c.locked {
		return fn()
	}
	return c.withBareLock(ctx, func() error {
		if err := c.owner.restore(ctx); err != nil {
			return err
		}
		if err := c.resolveClosing(ctx); err != nil {
			return err
		}
		if err := c.updateLeases(ctx); err != nil {
			return err
		}
		return fn()
	})
}

// withBareLock only takes the lock and loads the task again.
func (c *call) withBareLock(ctx context.Context, fn func() error) error {
	unlock, err := c.repo.Lock(ctx)
	if err != nil {
		return err
	}
	c.locked = true
	defer func() {
		c.locked = false
		unlock()
	}()
	if err := c.load(ctx); err != nil {
		return err
	}
	return fn()
}

// recover takes the lock for the sake of the repairs that come with it.
func (c *call) recover(ctx context.Context) error {
	return c.withLock(ctx, func() error { return nil })
}

// awaitClosing returns once this machine has no closure pending. Whoever began
// it either still holds the lock and will finish, or has died and left it to us.
func (c *call) awaitClosing(ctx context.Context) error {
	if c.task.meta.Closing == nil || c.locked {
		return nil
	}
	return c.owner.ifHolder(func() error { return c.recover(ctx) })
}

// push sends branches to the remote, if the host has one, unless a risky file that
// no person has approved would go with them. done says what has happened here all the same.
func (c *call) push(ctx context.Context, done string, branches ...string) {
	if c.opts.Remote == nil || !c.place.managed() {
		return
	}
	branches = slices.Compact(branches)
	if err := c.pushIfSafe(ctx, branches); err != nil {
		c.warnf("%s here, but %s could not be pushed: %v", done, strings.Join(branches, " and "), err)
	}
}
