package task

import (
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
)

// An amendment is a change of phases, sized up against a task.
type amendment struct {
	phases []Phase
	// current is where the task will stand.
	current phaseStep
	// continues is set if that is the step that it stands on now.
	continues bool
	edits     edits
}

// compare works out what replacing the task's phases would change.
func (t Task) compare(phases []Phase) (amendment, error) {
	before, after := flatten(t.Phases), flatten(phases)
	at := max(0, t.position(before))
	if at >= len(after) {
		return amendment{}, invalidf("phases: the list must keep the %s and have one more to work on; a person can waive the step or cancel the task", text.Count(at, "finished step"))
	}
	a := amendment{phases: phases, current: after[at]}
	if t.needsRepair() {
		// Invalid ids cannot be matched, so a repair pairs steps by their place.
		a.continues = t.position(before) >= 0
		a.edits = editsByPlace(before[at:], after[at:])
		return a, nil
	}
	for i, done := range before[:at] {
		if done.phaseID != after[i].phaseID || done.ID != after[i].ID || len(stepEdits(done.Step, after[i].Step)) > 0 {
			return amendment{}, invalidf("phases: step %s is finished, so it must stay unchanged and in its place; status with verbose shows it", done.ID).then(ActionStatus)
		}
	}
	a.continues = a.current.ID == t.StepID
	a.edits = slices.Concat(phaseEdits(t.Phases, phases), editsByID(before[at:], after[at:]))
	return a, nil
}

func (t Task) needsRepair() bool { return t.Fault() != nil }

// amend applies phases that only ask for more, and otherwise asks a person.
func (t Task) amend(phases []Phase, root string, now time.Time) (Task, []Event, error) {
	if err := t.checkActive(); err != nil {
		return t, nil, err
	}
	if err := checkNewPhases(phases, t.Phases, root); err != nil {
		return t, nil, err
	}
	a, err := t.compare(phases)
	if err != nil {
		return t, nil, err
	}
	if loosening := a.edits.loosening(); len(loosening) > 0 {
		if waiting := t.request(RequestAmend); waiting != nil && samePhases(t.meta.Amendment, phases) {
			return t, nil, nil
		}
		t, events := t.ask(Request{
			Kind:     RequestAmend,
			Question: "Allow this amendment: " + text.Head(text.List(loosening, 3), 600) + "?",
			Edits:    a.edits.descriptions(),
		}, now)
		t.meta.Amendment = phases
		return t, events, nil
	}
	if len(a.edits) == 0 && !t.needsRepair() {
		return t.withdraw(RequestAmend), nil, nil
	}
	t = t.withdraw(RequestAmend).apply(a)
	return t, []Event{t.event(now, Event{Kind: EventAmend})}, nil
}

// allowAmendment applies the amendment that waits, if it still fits.
func (t Task) allowAmendment() (Task, error) {
	a, err := t.compare(t.meta.Amendment)
	if err != nil {
		return t, Errorf(ErrConflict, "the amendment no longer fits the task (%w); reject it", err)
	}
	return t.apply(a), nil
}

func (t Task) apply(a amendment) Task {
	was := t.Step()
	t.Phases = a.phases
	if !a.continues {
		// The base stays, so nothing done under the old step escapes the new one.
		return t.enter(a.current, t.Work.Base, t.meta.Approvals.IgnoreRules)
	}
	t.PhaseID, t.StepID = a.current.phaseID, a.current.ID
	if was.Methodology.Kind() != a.current.Methodology.Kind() {
		t.Work.Method = methodology.State{}
	}
	if !sameGate(was.Gate, a.current.Gate) {
		t.meta.Approvals.Approval = nil
		t = t.withdraw(RequestGate)
	}
	if !slices.Equal(was.Verification.Protect, a.current.Verification.Protect) {
		t = t.withdraw(RequestProtect)
	}
	return t
}

func samePhases(a, b []Phase) bool {
	return len(phaseEdits(a, b)) == 0 && len(editsByID(flatten(a), flatten(b))) == 0
}
