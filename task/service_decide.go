package task

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A DecideRequest is a person's answer to a [Request].
type DecideRequest struct {
	TaskID string
	// GateID is the [Request.ID] to answer, whatever its kind.
	GateID  string
	Verdict Verdict
	// Comment and Choice become a [Note]. Choice is one of the gate's choices, or its number.
	Comment string
	Choice  string
	// CommitMessage, if set, is for the commit that an approved gate leads to.
	CommitMessage string
	// Actor is required. Where there are signers, an approval is recorded under the signer's name instead of By.
	Actor
	// Fingerprint, if set, is the content that the person was shown, as in [Request] or [DiffResult.To],
	// or the start of its id. The gate is not approved for any other content, even if
	// it has been asked again since.
	Fingerprint string
	// Signer, if set, signs an approval. It is required if [Task.NeedsSignature].
	Signer Signer
}

// Decide records a person's decision. Never expose it to a model.
//
// Approving a gate closes its step in the same update, or on the next
// [Service.Advance] if the task is paused or on another machine. If the content
// has changed since the request, the approval is refused as [BlockStale], or
// from another machine does not count. The other verdicts keep the step and
// become its [Work.Feedback]. The current step's gate need not have been asked
// if nothing else blocks. A refused decision is not recorded.
//
// In a task with signers, an approval with no [Signer] is refused with [ErrUnsigned], and
// one by any other key as [ErrForbidden]. The other verdicts open nothing, and need none.
func (s *Service) Decide(ctx context.Context, req DecideRequest) (AdvanceResult, error) {
	if all := Verdicts(); !slices.Contains(all, req.Verdict) {
		return AdvanceResult{}, invalidf("decision: %q is not one of %s", req.Verdict, text.List(all, len(all)))
	}
	if err := cmp.Or(req.check(), checkText("comment", req.Comment, maxText)); err != nil {
		return AdvanceResult{}, err
	}
	return s.asPerson().withClosableStep(ctx, req.TaskID, "", func(c *call, from string) error {
		request, seen, err := findRequest(ctx, c, req.GateID, c.observe)
		if err != nil {
			return err
		}
		var approval signed
		if req.Verdict == Approve && (req.Signer != nil || c.task.NeedsSignature()) {
			// Nobody is asked to sign what would be refused.
			if _, _, err := c.task.decide(req, signed{}, seen, c.now()); err != nil {
				return err
			}
			approval, err = c.sign(ctx, req.Signer, c.task.approvalSigning(request))
			if err != nil {
				return err
			}
		}
		// Without a HEAD to commit on, as on another machine, the next advance closes the step.
		if request.Kind == RequestGate && req.Verdict == Approve && c.task.Status != Paused && seen.head.Commit != "" {
			return c.closeStep(ctx, from, byApproval(req, approval), seen)
		}
		return c.recordDecision(ctx, func(t Task, now time.Time) (Task, []Event, error) { return t.decideSigned(req, approval, seen, now) })
	})
}

// Question returns what a decision on gateID would answer, for a host to put to
// a person. It refuses whatever [Service.Decide] would refuse to approve, and
// records nothing.
func (s *Service) Question(ctx context.Context, taskID, gateID string) (res QuestionResult, err error) {
	res.Result, err = s.withRecoveredTask(ctx, taskID, func(c *call) error {
		request, seen, err := findRequest(ctx, c, gateID, c.preview)
		if err != nil {
			return err
		}
		res.Request = request
		_, _, err = c.task.decide(DecideRequest{GateID: gateID, Verdict: Approve}, signed{}, seen, c.now())
		return err
	})
	return res, err
}

// A QuestionResult is the outcome of [Service.Question].
type QuestionResult struct {
	Result
	Request Request
}

// findRequest returns the request that id names, with the observation needed to decide it.
func findRequest(ctx context.Context, c *call, id string, observe func(context.Context) (observation, error)) (request Request, seen observation, err error) {
	// What the record alone refuses must not cause a repository to be made.
	request, err = c.task.question(id, seen)
	if err != nil || request.Kind == RequestAmend {
		return request, seen, err
	}
	if err := c.task.checkValid(); err != nil {
		return request, seen, err
	}
	seen, err = c.owner.observeFor(request, func() (observation, error) {
		if err := c.ensureBase(ctx); err != nil {
			return observation{}, err
		}
		return observe(ctx)
	})
	if err != nil {
		return request, seen, err
	}
	request, err = c.task.question(id, seen)
	return request, seen, err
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
	// Signer, if set, signs the waiver. It is required if [Task.NeedsSignature].
	Signer Signer
}

// Waive commits the work tree as it is and moves on, also while the task is
// paused. It is a person's decision: never expose it to a model.
//
// For a completed task that was moved past its checks outside Longhaul, or whose work its base
// has lost, it commits nothing. The task then counts as delivered, and its dependants can start.
func (s *Service) Waive(ctx context.Context, req WaiveRequest) (AdvanceResult, error) {
	if err := cmp.Or(checkRequired("reason", req.Reason, maxText), req.check()); err != nil {
		return AdvanceResult{}, err
	}
	return s.asPerson().withClosableStep(ctx, req.TaskID, req.FromStep, func(c *call, from string) error {
		if err := c.recordLoss(ctx); err != nil {
			return err
		}
		if c.task.undelivered() != nil {
			return c.recordDecision(ctx, func(t Task, now time.Time) (Task, []Event, error) { return t.acceptAsDelivered(req, now) })
		}
		if err := cmp.Or(c.task.checkUnfinished(), c.task.checkValid()); err != nil {
			return err
		}
		if err := c.ensureBase(ctx); err != nil {
			return err
		}
		seen, err := c.observe(ctx)
		if err != nil && !errors.Is(err, errNoBase) {
			return err
		}
		waiver, err := c.sign(ctx, req.Signer, c.task.waiverSigning(req.Reason, seen.Tree))
		if err != nil {
			return err
		}
		return c.closeStep(ctx, from, byWaiver(req, waiver), seen)
	})
}
