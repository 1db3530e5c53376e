package task

import (
	"context"
	"time"

	"github.com/longhaul/longhaul/methodology"
)

// A PlanRequest makes or extends the current step's plan.
type PlanRequest struct {
	TaskID string
	// Subtasks are added as pending. One without an ID gets st-<n>. If there
	// are none, the plan is the template of the step's method.
	Subtasks []Subtask
	// Granularity chooses the template. Empty means medium.
	Granularity methodology.Granularity
}

// Plan adds subtasks to the current step. It refuses unknown dependencies and cycles.
func (s *Service) Plan(ctx context.Context, req PlanRequest) (Result, error) {
	return s.change(ctx, req.TaskID, func(t Task, now time.Time) (Task, []Event, error) {
		t, err := t.plan(req, now)
		return t, nil, err
	})
}

// An UpdateSubtaskRequest reports on a subtask.
type UpdateSubtaskRequest struct {
	TaskID    string
	SubtaskID string
	Status    SubtaskStatus
	// Report is added to the subtask's Result.
	Report string
}

// UpdateSubtask sets the status of a subtask of the current step.
func (s *Service) UpdateSubtask(ctx context.Context, req UpdateSubtaskRequest) (Result, error) {
	return s.change(ctx, req.TaskID, func(t Task, now time.Time) (Task, []Event, error) { return t.updateSubtask(req, now) })
}
