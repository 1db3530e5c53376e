package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// withLock runs fn under the repository's lock, on the task as it is once the
// lock is held and any closing left open has been dealt with.
func (c *call) withLock(ctx context.Context, fn func() error) error {
	if c.locked {
		return fn()
	}
	return c.withRepoLock(ctx, func() error {
		if err := c.restore(ctx); err != nil {
			return err
		}
		if err := c.settle(ctx); err != nil {
			return err
		}
		if err := c.keepLeases(ctx); err != nil {
			return err
		}
		return fn()
	})
}

// withRepoLock only takes the lock and loads the task again.
func (c *call) withRepoLock(ctx context.Context, fn func() error) error {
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

// awaitClosing returns once no closing is reserved. Whoever reserved it either
// still holds the lock and will finish, or has died and left it to us.
func (c *call) awaitClosing(ctx context.Context) error {
	if c.away() && c.fromAfar {
		return c.awaitHolder(ctx)
	}
	if c.task.books.Closing == nil || c.locked || c.away() {
		return nil
	}
	return c.withLock(ctx, func() error { return nil })
}

// anchor gives a base to a step that SagTask began, and a repository to a task
// that was copied without one.
func (c *call) anchor(ctx context.Context) error {
	if err := c.here(); err != nil {
		return err
	}
	if c.task.Work.Base != "" {
		_, err := c.repo.Head(ctx)
		if !errors.Is(err, ErrNotFound) || c.task.Workdir != "" {
			return err
		}
	}
	return c.withLock(ctx, func() error {
		if err := c.here(); err != nil {
			return err
		}
		_, err := c.repo.Head(ctx)
		lost := errors.Is(err, ErrNotFound) && c.task.Workdir == ""
		if inherited := c.task.books.FirstBranch == "" && c.task.Workdir == ""; lost || inherited {
			if err := c.repo.Init(ctx); err != nil {
				return err
			}
		}
		if lost {
			c.warnf("task %s had no git repository, so one was made from the files in %s", c.id, c.repo.Dir())
		}
		anchor, err := c.anchorAtHead(ctx)
		if err != nil {
			return err
		}
		return c.update(ctx, quietly(func(t Task) (Task, error) {
			if lost {
				t.Work.Base, t.books.FirstBranch = "", ""
			}
			return anchor(t), nil
		}))
	})
}

// anchorAtHead returns a function that bases a task's step on the present HEAD.
func (c *call) anchorAtHead(ctx context.Context) (func(Task) Task, error) {
	head, err := c.repo.Head(ctx)
	if err != nil {
		return nil, err
	}
	ignoreRules, err := c.repo.IgnoreRules(ctx)
	if err != nil {
		return nil, err
	}
	first := head.Branch
	if strings.HasPrefix(first, "step/") {
		// SagTask did not record the branch that git started with.
		for _, usual := range []string{"master", "main"} {
			if tip, err := c.repo.Tip(ctx, usual); err == nil && tip != "" {
				first = usual
			}
		}
	}
	return func(t Task) Task { return t.anchor(head, first, ignoreRules) }, nil
}

// ready refuses a task that cannot be worked on, and anchors one that can.
func (c *call) ready(ctx context.Context) error {
	if err := c.task.workable(); err != nil {
		return err
	}
	return c.anchor(ctx)
}

// look reads the repository, and stores its content so that it can be committed.
func (c *call) look(ctx context.Context) (view, error) {
	return c.lookWith(ctx, func(base string) (Preview, error) { return c.snapshotSince(ctx, base) })
}

// preview is look for a call that will commit nothing, and so should store nothing.
func (c *call) preview(ctx context.Context) (view, error) {
	inspector, ok := c.repo.(Inspector)
	if !ok {
		return c.look(ctx)
	}
	return c.lookWith(ctx, func(base string) (Preview, error) {
		p, err := inspector.Preview(ctx, base, c.task.byProductFiles())
		if err != nil && p.Tree != "" {
			err = lostBase(base, err)
		}
		return p, err
	})
}

func (c *call) snapshotSince(ctx context.Context, base string) (p Preview, err error) {
	if p.Snapshot, err = c.repo.Snapshot(ctx, c.task.byProductFiles()); err != nil {
		return Preview{}, err
	}
	if p.Changes, err = c.repo.Diff(ctx, base, p.Tree); err != nil {
		return p, lostBase(base, err)
	}
	return p, nil
}

// lookWith has read compare the work tree with the step's base, or without one with HEAD.
func (c *call) lookWith(ctx context.Context, read func(base string) (Preview, error)) (v view, err error) {
	if v.head, err = c.repo.Head(ctx); err != nil {
		return view{}, err
	}
	// Each of the two walks the whole work tree.
	var walk sync.WaitGroup
	var rulesErr error
	walk.Go(func() { v.ignoreRules, rulesErr = c.repo.IgnoreRules(ctx) })
	p, err := read(cmp.Or(c.task.Work.Base, v.head.Commit))
	walk.Wait()
	if p.Tree == "" || rulesErr != nil {
		return view{}, cmp.Or(rulesErr, err)
	}
	v.Snapshot, v.changes, v.surprises = p.Snapshot, p.Changes, p.Surprises
	return v, err
}

func lostBase(base string, cause error) error {
	return fmt.Errorf("%w (%s): %w; restore that commit, or have a person waive the step", errNoBase, base, cause)
}

// warnIfRewound notices a reset or rebase that has dropped the step's base.
func (c *call) warnIfRewound(ctx context.Context, head Head) {
	base := c.task.Work.Base
	if base == "" || base == head.Commit {
		return
	}
	if kept, err := c.repo.Contains(ctx, head.Commit, base); err == nil && !kept {
		c.warnf("HEAD no longer contains commit %.12s, which step %s began from; if that was not meant, merge it back", base, c.task.StepID)
	}
}

// errNoBase comes with a view that lacks only its changes.
var errNoBase = errors.New("cannot compare with the commit that the step began from")

// moveOnto checks out a branch at commit, which is HEAD. It creates the branch
// or fast-forwards it, and never drops a commit from it.
func (c *call) moveOnto(ctx context.Context, branch, commit string) error {
	tip, err := c.repo.Tip(ctx, branch)
	if err != nil {
		return err
	}
	if tip != "" && tip != commit {
		if behind, err := c.repo.Contains(ctx, commit, tip); err != nil {
			return err
		} else if !behind {
			return Errorf(ErrConflict, "it has diverged")
		}
	}
	if tip != commit {
		if err := c.repo.SetBranch(ctx, branch, tip, commit); err != nil {
			return err
		}
	}
	return c.repo.Attach(ctx, branch)
}

// push publishes branches, if the host asked for that. done says what has
// happened locally all the same.
func (c *call) push(ctx context.Context, done string, branches ...string) {
	if c.opts.Remote == nil || c.task.Workdir != "" {
		return
	}
	branches = slices.Compact(branches)
	if err := c.opts.Remote.Push(ctx, c.id, c.repo.Dir(), branches); err != nil {
		c.warnf("%s here, but %s could not be pushed: %v", done, strings.Join(branches, " and "), err)
	}
}
