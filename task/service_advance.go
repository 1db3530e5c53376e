package task

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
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
	n := note{Message: req.CommitMessage, Summary: req.ArtifactsSummary}
	return s.closing(ctx, req.TaskID, req.FromStep, func(c *call, from string) error {
		if err := c.ready(ctx); err != nil {
			return err
		}
		v, err := c.look(ctx)
		if err != nil {
			return err
		}
		err = c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			if err := t.workable(); err != nil || len(t.blockers(v)) == 0 {
				return t, nil, err
			}
			t, events := t.askWhatBlocks(v, n, now)
			return t, events, nil
		})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(c.events, func(e Event) bool { return e.Kind == EventRequest }) {
			c.publishIfPossible(ctx, "the work that a person is asked about is")
		}
		if len(c.task.blockers(v)) > 0 {
			c.warnOfRisks(ctx, v.changes)
		}
		return c.closeStep(ctx, from, byAdvance(n), v)
	})
}

// closing runs fn under the repository's lock, if the task is still at the
// step from, or where this call first found it. If all that was missing to
// close that step was the end of a call that crashed, that counts as success.
func (s *Service) closing(ctx context.Context, id, from string, fn func(c *call, from string) error) (res AdvanceResult, err error) {
	res.Result, err = s.read(ctx, id, func(c *call) error {
		from, branch := cmp.Or(from, c.task.StepID), c.task.Branch
		closedHere := func() bool {
			return slices.ContainsFunc(c.events, func(e Event) bool { return e.Kind == EventAdvance && e.FromStep == from })
		}
		waiting := c.task.request(RequestAmend)
		err := c.withLock(ctx, func() error {
			if closedHere() {
				c.warnf("an earlier call had committed step %s and was interrupted; this call finished it and did nothing else", from)
				return nil
			}
			if err := c.task.atStep(from); err != nil {
				return err
			}
			return fn(c, from)
		})
		if err != nil || !closedHere() {
			return err
		}
		res.Closed, res.Added = &c.task.Closures[len(c.task.Closures)-1], added(c.committed)
		if waiting != nil && c.task.request(RequestAmend) == nil {
			c.warnf("%s was still waiting and no longer fits the task, so it is withdrawn", waiting.ID)
		}
		c.push(ctx, "step "+from+" is closed and committed", cmp.Or(branch, c.task.Branch), c.task.Branch)
		return nil
	})
	return res, err
}

// A DecideRequest is a person's answer to a [Request].
type DecideRequest struct {
	TaskID  string
	GateID  string
	Verdict Verdict
	Comment string
	// CommitMessage, if set, is for the commit that an approved gate leads to.
	CommitMessage string
	// Actor is required.
	Actor
	// Fingerprint, if set, is the content that the person was shown, or the
	// start of its id. The gate is not approved for any other content, even if
	// it has been asked again since.
	Fingerprint string
}

// Decide records a person's decision. Never expose it to a model.
//
// Approving a gate closes its step in the same update, or on the next
// [Service.Advance] if the task is paused or on another machine. If the content
// has changed since the request, the approval is refused as [BlockStale], or
// from another machine does not count. The other verdicts keep the step and
// become its [Work.Feedback]. The current step's gate need not have been asked
// if nothing else blocks. A refused decision is not recorded.
func (s *Service) Decide(ctx context.Context, req DecideRequest) (AdvanceResult, error) {
	if all := Verdicts(); !slices.Contains(all, req.Verdict) {
		return AdvanceResult{}, invalidf("decision: %q is not one of %s", req.Verdict, text.List(all, len(all)))
	}
	if err := cmp.Or(req.check(), checkText("comment", req.Comment, maxText)); err != nil {
		return AdvanceResult{}, err
	}
	return s.closing(ctx, req.TaskID, "", func(c *call, from string) error {
		if c.away() {
			return c.decideFromAfar(ctx, req)
		}
		request, v, err := c.question(ctx, req.GateID, c.look)
		if err != nil {
			return err
		}
		if request.Kind == RequestGate && req.Verdict == Approve && c.task.Status != Paused {
			return c.closeStep(ctx, from, byApproval(req), v)
		}
		return c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) { return t.decide(req, v, now) })
	})
}

func (c *call) decideFromAfar(ctx context.Context, req DecideRequest) error {
	_, v, err := c.question(ctx, req.GateID, c.look)
	if err != nil {
		return err
	}
	return c.updateFromAfar(ctx, func(t Task, now time.Time) (Task, []Event, error) { return t.decide(req, v, now) })
}

// Question returns what a decision on gateID would answer, for a host to put to
// a person. It refuses whatever [Service.Decide] would refuse to approve, and
// records nothing.
func (s *Service) Question(ctx context.Context, taskID, gateID string) (res QuestionResult, err error) {
	res.Result, err = s.do(ctx, taskID, func(c *call) error {
		request, v, err := c.question(ctx, gateID, c.preview)
		if err != nil {
			return err
		}
		res.Request = request
		_, _, err = c.task.decide(DecideRequest{GateID: gateID, Verdict: Approve}, v, c.now())
		return err
	})
	return res, err
}

// A QuestionResult is the outcome of [Service.Question].
type QuestionResult struct {
	Result
	Request Request
}

// question finds the request that id names, with the view needed to decide it.
func (c *call) question(ctx context.Context, id string, read func(context.Context) (view, error)) (request Request, v view, err error) {
	// What the record alone refuses must not cause a repository to be made.
	if request, err = c.task.question(id, v); err != nil || request.Kind == RequestAmend {
		return request, v, err
	}
	if err := c.task.sound(); err != nil {
		return request, v, err
	}
	if c.away() {
		v, err = c.task.viewFromAfar(request)
	} else if err = c.anchor(ctx); err == nil {
		v, err = read(ctx)
	}
	if err != nil {
		return request, v, err
	}
	request, err = c.task.question(id, v)
	return request, v, err
}

// A WaiveRequest closes the current step whatever blocks it.
type WaiveRequest struct {
	TaskID string
	// FromStep, if set, must be the current step.
	FromStep string
	// Reason and Actor are required. They go on record and into the commit.
	Reason string
	Actor
	// CommitMessage replaces the default subject.
	CommitMessage string
	// SkipHooks commits even if git's hooks would refuse.
	SkipHooks bool
}

// Waive commits the work tree as it is and moves on, also while the task is
// paused. It is a person's decision: never expose it to a model.
func (s *Service) Waive(ctx context.Context, req WaiveRequest) (AdvanceResult, error) {
	if err := cmp.Or(checkRequired("reason", req.Reason, maxText), req.check()); err != nil {
		return AdvanceResult{}, err
	}
	return s.closing(ctx, req.TaskID, req.FromStep, func(c *call, from string) error {
		if err := cmp.Or(c.task.unfinished(), c.task.sound()); err != nil {
			return err
		}
		if err := c.anchor(ctx); err != nil {
			return err
		}
		v, err := c.look(ctx)
		if err != nil && !errors.Is(err, errNoBase) {
			return err
		}
		return c.closeStep(ctx, from, byWaiver(req), v)
	})
}
