package task

import (
	"cmp"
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
	res.Result, err = s.do(ctx, req.TaskID, func(c *call) error {
		if req.By != "" && len(req.Options) == 0 { // a person's choice
			return c.updateFromAfar(ctx, next)
		}
		return c.update(ctx, next)
	})
	return res, err
}

func (t Task) brainstorm(req BrainstormRequest, now time.Time) (_ Task, events []Event, err error) {
	if err = t.workable(); req.By != "" && t.Status == Paused {
		err = t.sound()
	}
	for _, o := range req.Options {
		err = cmp.Or(err, checkOption("options", o))
	}
	if err != nil {
		return t, nil, err
	}
	state := &t.Work.Method.Brainstorm
	if len(req.Options) > 0 {
		if *state, err = state.Offer(req.Options, t.Step().Methodology); err != nil {
			return t, nil, invalidf("%w", err)
		}
		events = append(events, t.event(now, Event{Kind: EventOptions, Actor: req.Actor}))
	}
	if req.Choice == nil {
		return t, events, nil
	}
	if *state, err = state.Choose(*req.Choice); err != nil {
		return t, nil, invalidf("%w", err)
	}
	t.Work.Submission = nil
	return t, append(events, t.event(now, Event{Kind: EventChoice, Actor: req.Actor, Reason: state.Choice.String()})), checkOption("design", req.Choice.Option)
}

func checkOption(field string, o methodology.Option) error {
	return cmp.Or(checkText(field+" title", o.Title, maxName), checkText(field+" description", o.Description, maxText))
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
	return s.change(ctx, req.TaskID, func(t Task, now time.Time) (Task, []Event, error) {
		t, err := t.debug(req)
		if req.Hypothesis == "" && req.Fix == "" {
			return t, nil, err
		}
		return t, []Event{t.event(now, Event{Kind: EventDebug, Actor: req.Actor, Reason: cmp.Or(req.Fix, req.Hypothesis)})}, err
	})
}

// maxFinding keeps a list of rejected hypotheses small.
const maxFinding = 8 << 10

func (t Task) debug(req DebugRequest) (Task, error) {
	err := cmp.Or(t.workable(), checkText("hypothesis", req.Hypothesis, maxFinding), checkText("fix_description", req.Fix, maxFinding))
	if err != nil {
		return t, err
	}
	state := &t.Work.Method.Debug
	if req.Hypothesis != "" {
		*state, err = state.Suppose(req.Hypothesis)
	}
	if req.Fix != "" && err == nil {
		*state, err = state.Fixed(req.Fix)
	}
	if err != nil {
		return t, invalidf("%w", err)
	}
	return t, nil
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
	res.Result, err = s.read(ctx, id, func(c *call) error {
		err := c.recount(ctx)
		res.Report = c.task.Metrics(scope)
		return err
	})
	return res, err
}
