package task

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// closeStep commits the step named from and moves on, if decide agrees.
//
// The commit is made first, on no branch, and published if machines share the
// pool. Then the closing is reserved in the store, the branch moves, and the
// task is updated. A crash at any point leaves either a commit that the task
// does not refer to, or a reservation for [call.settle] to finish or drop.
func (c *call) closeStep(ctx context.Context, from string, decide closer, v view) error {
	now := c.now()
	r, err := decide(c.task, v, now)
	if err != nil {
		return err
	}
	if err := c.task.onBranch(v.head); err != nil {
		return err
	}
	c.warnIfRewound(ctx, v.head)
	commit, err := c.repo.Prepare(ctx, Draft{Parent: r.Parent, Tree: v.Tree, Message: r.message, SkipHooks: r.skipHooks})
	if err != nil {
		return err
	}
	if commit.Tree != v.Tree || missingTrailer(commit.Message, c.id, r.Closure) != "" {
		return Errorf(ErrFailed, "a git hook changed the commit's content or removed its trailers, so nothing was committed; mend the hook and try again")
	}
	if carrier := c.carrier(); carrier != nil {
		if err := carrier.Publish(ctx, c.id, c.repo.Dir(), Parcel{Commit: commit.ID, Fingerprint: commit.Tree}); err != nil {
			return fmt.Errorf("step %s stays open, and its files are kept: %w", from, err)
		}
	} else if c.task.Published.Commit != "" {
		_, err := c.needCarrier()
		return err
	}
	err = c.update(ctx, func(t Task, _ time.Time) (Task, []Event, error) {
		// Hooks take time, and the task was open to other callers meanwhile.
		again, err := decide(t, v, now)
		if err == nil && (again.Closure != r.Closure || t.StepID != from) {
			err = Errorf(ErrConflict, "task %s changed while its commit was being made; try again", t.ID)
		}
		again.Closure.Commit = commit.ID
		t.books.Closing = &again
		return t, nil, err
	})
	if err != nil {
		return err
	}
	// From here on, stopping would only leave work for the next call.
	ctx = context.WithoutCancel(ctx)
	landErr := c.repo.Land(ctx, c.task.Branch, commit)
	if landErr == nil {
		c.landed = commit.ID
	}
	if err := c.settle(ctx); err != nil {
		return errors.Join(landErr, err)
	}
	switch {
	case c.closed(commit.ID):
		c.committed = v.changes
		c.warnOfCommittedRisks(ctx, v.changes)
		return nil
	case landErr != nil:
		return landErr
	}
	return Errorf(ErrConflict, "the task or its branch changed while step %s was closing; try again", from).then(ActionStatus)
}

func (c *call) closed(commit string) bool {
	n := len(c.task.Closures)
	return n > 0 && c.task.Closures[n-1].Commit == commit
}

// settle finishes the reserved closing if its commit has landed, and drops it
// if not. The caller holds the lock.
func (c *call) settle(ctx context.Context) error {
	r := c.task.books.Closing
	if r == nil || c.away() {
		return nil
	}
	tip, err := c.repo.Tip(ctx, c.task.Branch)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	landed := tip == r.Closure.Commit
	if !landed && tip != "" && tip != r.Parent {
		if landed, err = c.repo.Contains(ctx, tip, r.Closure.Commit); err != nil {
			return err
		}
	}
	branch := c.task.Branch
	if landed {
		branch = c.leaveStep(ctx, *r, tip)
	}
	return c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) {
		if t.books.Closing == nil || !landed {
			t.books.Closing = nil
			return t, nil, nil
		}
		if c.carrier() != nil {
			t.Published = r.parcel()
		}
		t, events := t.finishClosing(branch, now)
		return t, events, nil
	})
}

// leaveStep does what is left to do in git once a step's commit is on its
// branch, and returns the branch that the task is on then. The step is closed
// whatever happens here, so failures are warnings.
func (c *call) leaveStep(ctx context.Context, r reservation, tip string) string {
	from, to := c.task.Branch, c.task.branchAfter()
	switch tip {
	case c.landed:
	case r.Closure.Commit:
		if err := c.repo.Land(ctx, from, Commit{ID: tip, Parent: r.Parent, Tree: r.Closure.Fingerprint}); err != nil {
			c.warnf("step %s is committed, but git's index is behind: %v", r.Closure.StepID, err)
		}
	default:
		c.warnf("%s has commits after the one that closed step %s; its checks did not see those", from, r.Closure.StepID)
	}
	if to == from {
		return from
	}
	if err := c.moveOnto(ctx, to, tip); err != nil {
		if head, _ := c.repo.Head(ctx); head.Branch == to { // git failed only after the move
			return to
		}
		c.warnf("step %s is committed on %s, and the task stays there because %s could not be moved to it: %v", r.Closure.StepID, from, to, err)
		return from
	}
	return to
}

// atStep refuses a call that was meant for a step which is over.
func (t Task) atStep(from string) error {
	if t.StepID == from {
		return nil
	}
	for _, s := range flatten(t.Phases) {
		if s.ID == from {
			return Errorf(ErrConflict, "task %s is at step %s, not %s, so this call had no effect", t.ID, t.StepID, from).then(ActionStatus)
		}
	}
	return invalidf("from_step: task %s has no step %q; it is at step %s", t.ID, from, t.StepID).then(ActionStatus)
}
