package task

import (
	"cmp"
	"strings"
	"time"

	"github.com/longhaul/longhaul/methodology"
)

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

// choiceEvent holds the whole design, since the task forgets it when the step closes.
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

// maxFinding keeps a list of rejected hypotheses small.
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
