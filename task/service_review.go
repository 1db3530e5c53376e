package task

import (
	"cmp"
	"context"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A Review is the latest verdict on a step's content.
type Review struct {
	Passed   bool   `json:"passed"`
	Findings string `json:"findings,omitempty"`
	// Fingerprint is the content that was reviewed.
	Fingerprint string `json:"fingerprint"`
	// Actor is the reviewer, if the host named one.
	Actor
	At time.Time `json:"at"`
}

// A RecordReviewRequest records a verdict on the current step.
type RecordReviewRequest struct {
	TaskID string
	Passed bool
	// Findings is required if the review did not pass.
	Findings string
	// Fingerprint, if set, is the content that the reviewer was shown. Empty
	// means what is there now.
	Fingerprint string
	Actor
}

// RecordReview stores a verdict. One that asks for changes blocks any step
// until a later one passes. A pass counts only for its content.
func (s *Service) RecordReview(ctx context.Context, req RecordReviewRequest) (Result, error) {
	if !req.Passed && text.Blank(req.Findings) {
		return Result{}, invalidf("findings: say what must change")
	}
	if err := checkText("findings", req.Findings, maxText); err != nil {
		return Result{}, err
	}
	return s.withRecoveredTask(ctx, req.TaskID, func(c *call) error {
		if err := c.prepareForWork(ctx); err != nil {
			return err
		}
		step := c.task.StepID
		snapshot, err := c.repo.Snapshot(ctx, c.task.byProductFiles())
		if err != nil {
			return err
		}
		return c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			t.Work.Review = &Review{req.Passed, req.Findings, cmp.Or(req.Fingerprint, snapshot.Tree), req.Actor, now}
			if !req.Passed {
				t.Work.Submission = nil
			}
			return t, []Event{t.event(now, Event{Kind: EventReview, Passed: &req.Passed, Actor: req.Actor})}, cmp.Or(t.checkWorkable(), t.checkAtStep(step))
		})
	})
}
