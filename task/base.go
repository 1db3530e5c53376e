package task

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/longhaul/longhaul/task/repo"
)

// prepareForWork refuses a task that cannot be worked on, and gives a base to one that can.
func (c *call) prepareForWork(ctx context.Context) error {
	if err := c.task.checkWorkable(); err != nil {
		return err
	}
	return c.ensureBase(ctx)
}

// startOrRestore starts a task that has nothing left to wait for, or makes
// a branch task's work tree again if someone has deleted it.
func startOrRestore(ctx context.Context, c *call) error {
	return c.owner.ifHolder(func() error {
		if waiting := c.task.Waiting(); len(waiting) > 0 { // the base may have got back some work that it had lost
			c.recheckDependencies(ctx, idsOf(waiting))
			if err := c.readDependencies(ctx); err != nil {
				return err
			}
		}
		if t := c.task; t.meta.Unstarted && t.Status == Active && len(t.Waiting()) == 0 {
			return c.start(ctx)
		}
		if c.repo.Exists() {
			return nil
		}
		return c.place.refresh(ctx, c)
	})
}

// requireSetUp refuses a work tree whose setup commands fail.
func (c *call) requireSetUp(ctx context.Context) error {
	failed, err := c.place.setUp(ctx, c)
	return cmp.Or(err, checkFailure("the work tree could not be set up", ActionVerify, failed))
}

// ensureBase brings the step's base up to date. It gives one to a step that SagTask
// began, and a repository to a task that was copied without one.
func (c *call) ensureBase(ctx context.Context) error {
	if err := c.owner.require(); err != nil {
		return err
	}
	if err := c.start(ctx); err != nil {
		return err
	}
	if err := c.place.refresh(ctx, c); err != nil {
		return err
	}
	if c.task.Work.Base != "" {
		_, err := c.repo.Head(ctx)
		if !errors.Is(err, ErrNotFound) || !c.place.managed() {
			return err
		}
	}
	return c.withLock(ctx, func() error {
		if err := c.owner.require(); err != nil {
			return err
		}
		_, err := c.repo.Head(ctx)
		missing := errors.Is(err, ErrNotFound) && c.place.managed()
		fromSagTask := c.task.meta.FirstBranch == "" && c.place.managed()
		if missing || fromSagTask {
			if err := c.initRepo(ctx); err != nil {
				return err
			}
		}
		if missing {
			c.warnf("task %s had no git repository, so one was made from the files in %s", c.id, c.repo.Dir())
		}
		withBase, err := baseAtHead(ctx, c.repo)
		if err != nil {
			return err
		}
		return c.update(ctx, withoutEvents(func(t Task) (Task, error) {
			if missing {
				t.Work.Base, t.meta.FirstBranch = "", ""
			}
			return withBase(t), nil
		}))
	})
}

// baseAtHead returns a function that bases a task's step on the present HEAD.
func baseAtHead(ctx context.Context, repo Repo) (func(Task) Task, error) {
	head, err := repo.Head(ctx)
	if err != nil {
		return nil, err
	}
	ignoreRules, err := repo.IgnoreRules(ctx)
	if err != nil {
		return nil, err
	}
	first := head.Branch
	if strings.HasPrefix(first, "step/") {
		// SagTask did not record the branch that git started with.
		for _, usual := range []string{"master", "main"} {
			if tip, err := repo.Tip(ctx, usual); err == nil && tip != "" {
				first = usual
			}
		}
	}
	return func(t Task) Task { return t.withBase(head, first, ignoreRules) }, nil
}

// warnIfRewound notices a reset or rebase that has dropped the step's base.
func (c *call) warnIfRewound(ctx context.Context, head repo.Head) {
	base := cmp.Or(c.task.meta.Sync.Start, c.task.Work.Base)
	if base == "" || base == head.Commit {
		return
	}
	if kept, err := c.repo.Contains(ctx, head.Commit, base); err == nil && !kept {
		c.warnf("HEAD no longer contains commit %.12s, which step %s began from; if that was not meant, merge it back", base, c.task.StepID)
	}
}
