package task

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/longhaul/longhaul/methodology"
)

// A BrainstormRequest records a brainstorm's options, its choice, or both.
type BrainstormRequest struct {
	TaskID string
	// Options, if set, replace those on record.
	Options []methodology.Option
	// Choice, if set, replaces the one on record.
	Choice *methodology.Choice
	// Actor, if set, goes on record. With an Actor, the call is allowed while the task is paused.
	Actor
}

// A BrainstormResult is the outcome of [Service.Brainstorm].
type BrainstormResult struct {
	Result
	// Replaced is the earlier choice, if this call changed or cleared it.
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
	// A person's choice counts as a decision, so it can be made from any machine.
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

// Debug updates the current step's debugging. If a fix turns out to be wrong, record a new hypothesis. An empty
// request only checks that the step can be worked on.
func (s *Service) Debug(ctx context.Context, req DebugRequest) (Result, error) {
	return s.updateTask(ctx, req.TaskID, func(t Task, now time.Time) (Task, []Event, error) {
		t, err := t.debug(req)
		return t, t.debugEvents(now, req.Actor, req.Hypothesis, req.Fix), err
	})
}

func (t Task) brainstorm(req BrainstormRequest, now time.Time) (_ Task, events []Event, err error) {
	err = t.checkWorkable()
	if req.By != "" && t.Status == Paused {
		err = t.checkValid()
	}
	for _, o := range req.Options {
		err = cmp.Or(err, checkOption("options", o))
	}
	if err != nil {
		return t, nil, err
	}
	state := &t.Work.Method.Brainstorm
	if len(req.Options) > 0 {
		*state, err = state.Offer(req.Options, t.Step().Methodology)
		if err != nil {
			return t, nil, invalidf("%w", err)
		}
		t.meta.Approvals.OptionsAt = now
		events = append(events, t.event(now, Event{Kind: EventOptions, Actor: req.Actor}))
	}
	if req.Choice == nil {
		return t, events, nil
	}
	*state, err = state.Choose(*req.Choice)
	if err != nil {
		return t, nil, invalidf("%w", err)
	}
	t.Work.Submission = nil
	return t, append(events, t.choiceEvent(now, req.Actor, *state.Choice)), checkOption("design", req.Choice.Option)
}

// choiceEvent returns the event for a choice. It holds the whole design, because the task forgets that when the step
// closes.
func (t Task) choiceEvent(now time.Time, by Actor, c methodology.Choice) Event {
	return t.event(now, Event{Kind: EventChoice, Actor: by, Reason: strings.TrimSpace(c.String() + "\n" + c.Description)})
}

// debugEvents returns an event for each finding that is not empty, such as a hypothesis and its fix.
func (t Task) debugEvents(now time.Time, by Actor, findings ...string) (events []Event) {
	for _, finding := range findings {
		if finding != "" {
			events = append(events, t.event(now, Event{Kind: EventDebug, Actor: by, Reason: finding}))
		}
	}
	return events
}

func checkOption(field string, o methodology.Option) error {
	return cmp.Or(checkText(field+" title", o.Title, maxName), checkText(field+" description", o.Description, maxText))
}

// maxFinding limits a hypothesis, a fix or the reason for a failure, in bytes, because a task may keep many of them.
const maxFinding = 8 << 10

func (t Task) debug(req DebugRequest) (Task, error) {
	err := cmp.Or(t.checkWorkable(), checkText("hypothesis", req.Hypothesis, maxFinding), checkText("fix_description", req.Fix, maxFinding))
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
