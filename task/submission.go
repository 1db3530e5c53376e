package task

import (
	"cmp"
	"context"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A Submission is an agent's word that it has done a whole step. It proves
// nothing: it only tells a driver that starts again not to repeat the work. A
// person's feedback or choice, or a review that asks for changes, withdraws it.
type Submission struct {
	Summary string    `json:"summary,omitempty"`
	At      time.Time `json:"at"`
}

// Submit records a [Submission] for the step with the given id, which must be the current one.
func (s backstageCalls) Submit(ctx context.Context, id, stepID, summary string) (Result, error) {
	return s.do(ctx, id, func(c *call) error {
		return c.publishing(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			t.Work.Submission = &Submission{text.Tail(summary, storedOutput), now}
			return t, nil, cmp.Or(t.workable(), t.atStep(stepID))
		})
	})
}
