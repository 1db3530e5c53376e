package task

import (
	"context"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A NoteRequest adds a [Note], removes one, or does both.
type NoteRequest struct {
	TaskID string
	// Text is at most 1,000 bytes.
	Text string
	// Remove is a note's id.
	Remove string
	// Actor is set for a person, and must stay zero for a model.
	Actor
}

// Note changes a task's notes, also while it is paused. A person may do so from
// any machine. People and agents may each keep 30 notes, of 3,000 bytes in all.
// Adding a note that is there already does nothing.
func (s *Service) Note(ctx context.Context, req NoteRequest) (Result, error) {
	if err := checkText("text", req.Text, maxNote); err != nil {
		return Result{}, err
	}
	if text.Blank(req.Text) && req.Remove == "" {
		return Result{}, invalidf("text: must not be empty")
	}
	edit := func(t Task, now time.Time) (Task, []Event, error) { return t.editNotes(req, now) }
	if req.Actor == (Actor{}) {
		return s.updateTask(ctx, req.TaskID, edit)
	}
	if err := req.check(); err != nil {
		return Result{}, err
	}
	return s.asPerson().withRecoveredTask(ctx, req.TaskID, func(c *call) error { return c.recordDecision(ctx, edit) })
}
