package task

import (
	"context"
	"time"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task/metrics"
)

// A BrainstormRequest records a brainstorm's options, its choice, or both.
type BrainstormRequest struct {
	TaskID string
	// Options, if set, replace those on record.
	Options []methodology.Option
	// Choice, if set, replaces the one on record.
	Choice *methodology.Choice
	// Actor, if set, goes on record. A named one may act while the task is paused.
	Actor
}

// A BrainstormResult is the outcome of [Service.Brainstorm].
type BrainstormResult struct {
	Result
	// Replaced is the earlier choice, if this call revised it or made it lapse.
	Replaced *methodology.Choice
}

// Brainstorm updates the current step's brainstorm. An empty request only
// checks that the step can be worked on.
func (s *Service) Brainstorm(ctx context.Context, req BrainstormRequest) (res BrainstormResult, err error) {
	next := func(t Task, now time.Time) (Task, []Event, error) {
		was := t.Work.Method.Brainstorm.Choice
		t, events, err := t.brainstorm(req, now)
		if is := t.Work.Method.Brainstorm.Choice; was != nil && (is == nil || *is != *was) {
			res.Replaced = was
		}
		return t, events, err
	}
	if req.By == "" || len(req.Options) > 0 {
		res.Result, err = s.updateTask(ctx, req.TaskID, next)
		return res, err
	}
	// This is a person's choice.
	res.Result, err = s.asPerson().withRecoveredTask(ctx, req.TaskID, func(c *call) error { return c.recordDecision(ctx, next) })
	return res, err
}

// A DebugRequest records a hypothesis, the fix for the current one, or both.
type DebugRequest struct {
	TaskID     string
	Hypothesis string
	Fix        string
	// Actor, if set, goes on record.
	Actor
}

// Debug updates the current step's debugging. A new hypothesis is also the way
// back from a fix that was wrong. An empty request only checks that the step
// can be worked on.
func (s *Service) Debug(ctx context.Context, req DebugRequest) (Result, error) {
	return s.updateTask(ctx, req.TaskID, func(t Task, now time.Time) (Task, []Event, error) {
		t, err := t.debug(req)
		return t, t.debugEvents(now, req.Actor, req.Hypothesis, req.Fix), err
	})
}

// A MetricsResult is the outcome of [Service.Metrics].
type MetricsResult struct {
	Result
	metrics.Report
}

// Metrics is [Task.Metrics], except that it first counts any events which
// SagTask has logged since Longhaul last wrote the task.
func (s *Service) Metrics(ctx context.Context, id string, scope metrics.Scope) (res MetricsResult, err error) {
	if scope != metrics.Step && scope != metrics.Phase && scope != metrics.Task {
		return res, invalidf("scope: %q is not one of step, phase, task", scope)
	}
	res.Result, err = s.withTask(ctx, id, func(c *call) error {
		err := c.transaction.codec.updateTotals(ctx, &c.document)
		res.Report = c.task.Metrics(scope)
		return err
	})
	return res, err
}
