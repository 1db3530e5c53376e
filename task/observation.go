package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/longhaul/longhaul/task/repo"
)

// An observation is what the repository held at one moment. The zero one knows
// nothing, and then the last proof is taken to be about the present content.
type observation struct {
	head repo.Head
	repo.Snapshot
	// changes lead from the step's base to the snapshot.
	changes []repo.Change
	// toDecide is what the step's gate is about: changes, or for a signer all of the task's.
	toDecide    []repo.Change
	ignoreRules string
	// risks holds the risky files among changes, approved or not.
	risks risks
	// foldOnto, if set, is the commit that the step's is to follow in place of HEAD, whose history has a risky file.
	foldOnto string
	// surprises is [Preview.Surprises]. Only a preview fills it in.
	surprises []string
}

// differsFrom reports whether the content is known not to be fingerprint.
func (seen observation) differsFrom(fingerprint string) bool {
	return seen.Tree != "" && seen.Tree != fingerprint
}

// observe reads the work tree, and stores its content so that it can be committed.
func (c *call) observe(ctx context.Context) (observation, error) {
	seen, err := observeWith(ctx, c.repo, c.task, true, snapshotAndDiff)
	if err != nil {
		return seen, err
	}
	return c.withRisks(ctx, c.task, seen)
}

// preview is observe for a call that will commit nothing, and so should store nothing.
func (c *call) preview(ctx context.Context) (observation, error) {
	seen, err := preview(ctx, c.repo, c.task)
	if err != nil {
		return seen, err
	}
	return c.withRisks(ctx, c.task, seen)
}

// withRisks completes what was seen of t's current step.
func (c *call) withRisks(ctx context.Context, t Task, seen observation) (_ observation, err error) {
	seen.risks, err = c.judge().changes(ctx, cmp.Or(t.Work.Base, seen.head.Commit), seen.changes)
	if err != nil {
		return observation{}, err
	}
	return seen, nil
}

func preview(ctx context.Context, checkout Repo, t Task) (observation, error) {
	return observeWith(ctx, checkout, t, false, func(ctx context.Context, checkout Repo, base string, omit []repo.File) (repo.Preview, error) {
		return checkout.Preview(ctx, base, omit)
	})
}

func snapshotAndDiff(ctx context.Context, checkout Repo, base string, omit []repo.File) (p repo.Preview, err error) {
	p.Snapshot, err = checkout.Snapshot(ctx, omit)
	if err != nil {
		return repo.Preview{}, err
	}
	p.Changes, err = checkout.Diff(ctx, base, p.Tree)
	return p, err
}

// observeWith has compare read the work tree against the step's base, or without one against HEAD.
func observeWith(ctx context.Context, repo Repo, t Task, mayClose bool, compare func(context.Context, Repo, string, []repo.File) (repo.Preview, error)) (seen observation, err error) {
	seen.head, err = repo.Head(ctx)
	if err != nil {
		return observation{}, err
	}
	base := cmp.Or(t.Work.Base, seen.head.Commit)
	// Each of the two walks the whole work tree. The rules matter to globs, and to the next step.
	var walk sync.WaitGroup
	var rulesErr error
	if mayClose || t.protection().HasGlobs() {
		walk.Go(func() { seen.ignoreRules, rulesErr = repo.IgnoreRules(ctx) })
	}
	p, err := compare(ctx, repo, base, t.byProductFiles())
	walk.Wait()
	if p.Tree == "" || rulesErr != nil {
		return observation{}, cmp.Or(err, rulesErr)
	}
	seen.Snapshot, seen.changes, seen.surprises = p.Snapshot, p.Changes, p.Surprises
	seen.toDecide = seen.changes
	if origin := t.gateBase(); err == nil && origin != t.Work.Base {
		p, err = compare(ctx, repo, origin, t.byProductFiles())
		seen.toDecide = p.Changes
	}
	if err != nil {
		return seen, fmt.Errorf("%w (%s): %w; restore that commit, or have a person waive the step", errNoBase, base, err)
	}
	return seen, nil
}

// errNoBase comes with an observation that lacks only its changes.
var errNoBase = errors.New("cannot compare with the commit that the step began from")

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
