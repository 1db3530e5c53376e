package task

import (
	"cmp"
	"context"
	"time"
)

// An AdvanceRequest asks to close the current step.
type AdvanceRequest struct {
	TaskID string
	// FromStep, if set, must be the current step. It makes a retry harmless.
	FromStep string
	// CommitMessage replaces the default subject.
	CommitMessage string
	// ArtifactsSummary replaces the summary made from the diff.
	ArtifactsSummary string
}

// An AdvanceResult is the outcome of a call that can close a step.
type AdvanceResult struct {
	Result
	// Closed is the step that this call closed, if it closed one.
	Closed *Closure
	// Added names the files that are new in that step.
	Added []string
}

// Advance commits exactly the content that was proven, and moves to the next
// step or completes the task.
//
// If anything blocks the step, the error matches [ErrBlocked] and lists every
// blocker. Changes to protected files then become a [Request], and so does the
// step's gate if nothing else is in the way. Of several calls that race from
// one step, one succeeds and the others get [ErrConflict].
func (s *Service) Advance(ctx context.Context, req AdvanceRequest) (AdvanceResult, error) {
	err := cmp.Or(checkText("commit_message", req.CommitMessage, maxText), checkText("artifacts_summary", req.ArtifactsSummary, maxText))
	if err != nil {
		return AdvanceResult{}, err
	}
	n := commitText{Message: req.CommitMessage, Summary: req.ArtifactsSummary}
	return s.withClosableStep(ctx, req.TaskID, req.FromStep, func(c *call, from string) error {
		if err := c.prepareForWork(ctx); err != nil {
			return err
		}
		if err := c.requireSetUp(ctx); err != nil { // it may be what installs git's hooks
			return err
		}
		seen, err := c.observe(ctx)
		if err != nil {
			return err
		}
		err = c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			if err := t.checkWorkable(); err != nil || len(t.blockers(seen)) == 0 {
				return t, nil, err
			}
			t, events := t.askWhatBlocks(seen, n, now)
			return t, events, nil
		})
		if err != nil {
			return err
		}
		if c.saved(func(e Event) bool { return e.Kind == EventRequest }) {
			publishOrWarn(ctx, c, "the work that a person is asked about is")
		}
		if len(c.task.blockers(seen)) > 0 {
			warnOfRisks(c, seen.risks)
		}
		return c.closeStep(ctx, from, byAdvance(n), seen)
	})
}

// withClosableStep runs fn under the repository's lock, if the task is still at the
// step from, or where this call first found it. If all that was missing to
// close that step was the end of a call that crashed, that counts as success.
func (s *Service) withClosableStep(ctx context.Context, id, from string, fn func(c *call, from string) error) (res AdvanceResult, err error) {
	res.Result, err = s.withTask(ctx, id, func(c *call) error {
		from, branch := cmp.Or(from, c.task.StepID), c.task.Branch
		closedHere := func() bool {
			return c.saved(func(e Event) bool { return e.Kind == EventAdvance && e.FromStep == from })
		}
		waiting := c.task.request(RequestAmend)
		err := c.withLock(ctx, func() error {
			if closedHere() {
				c.warnf("an earlier call had committed step %s and was interrupted; this call finished it and did nothing else", from)
				return nil
			}
			if err := c.task.checkAtStep(from); err != nil {
				return err
			}
			return fn(c, from)
		})
		if err != nil || !closedHere() {
			return err
		}
		res.Closed, res.Added = &c.task.Closures[len(c.task.Closures)-1], added(c.closed.changes)
		if waiting != nil && c.task.request(RequestAmend) == nil {
			c.warnf("%s was still waiting and no longer fits the task, so it is withdrawn", waiting.ID)
		}
		warnOfIdleGlobs(ctx, c)
		c.push(ctx, "step "+from+" is closed and committed", cmp.Or(branch, c.task.Branch), c.task.Branch)
		return nil
	})
	return res, err
}
