package task

import (
	"cmp"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task/spec"
)

func (t Task) definition() spec.Definition {
	return spec.Definition{Phases: t.Phases, Verification: t.Verification, Description: t.Description}
}

// amendedBy returns the task's definition with the parts that req gives.
func (t Task) amendedBy(req AmendRequest) spec.Definition {
	d := spec.Definition{
		Phases: req.Phases, Verification: *cmp.Or(req.Verification, &t.Verification),
		Description: cmp.Or(req.Description, t.Description),
	}
	if req.Phases == nil && (req.Verification != nil || req.Description != "") {
		d.Phases = t.Phases
	}
	return d
}

// amendment returns the definition that waits for a person.
func (t Task) amendment() spec.Definition {
	return spec.Definition{
		Phases: t.meta.Amendment, Verification: *cmp.Or(t.meta.AmendedChecks, &t.Verification),
		Description: cmp.Or(t.meta.AmendedDescription, t.Description),
	}
}

// An amendment is a change of definition, sized up against a task.
type amendment struct {
	spec.Definition
	// current is where the task will stand.
	current spec.PhaseStep
	// continues is set if that is the step that it stands on now.
	continues bool
	edits     spec.Edits
}

// compare works out what replacing the task's definition would change.
func (t Task) compare(d spec.Definition) (amendment, error) {
	phases := d.Phases
	before, after := spec.Flatten(t.Phases), spec.Flatten(phases)
	at := max(0, t.position(before))
	if at >= len(after) {
		return amendment{}, invalidf("phases: the list must keep the %s and have one more to work on; a person can waive the step or cancel the task", text.Count(at, "finished step"))
	}
	a := amendment{Definition: d, current: after[at], edits: spec.TaskEdits(t.definition(), d)}
	if t.needsRepair() {
		// Invalid ids cannot be matched, so a repair pairs steps by their place.
		a.continues = t.position(before) >= 0
		a.edits = slices.Concat(spec.EditsByPlace(before[at:], after[at:]), a.edits)
		return a, nil
	}
	for i, done := range before[:at] {
		if done.PhaseID != after[i].PhaseID || done.ID != after[i].ID || len(spec.StepEdits(done.Step, after[i].Step)) > 0 {
			return amendment{}, invalidf("phases: step %s is finished, so it must stay unchanged and in its place; status with verbose shows it", done.ID).then(ActionStatus)
		}
	}
	a.continues = a.current.ID == t.StepID
	a.edits = slices.Concat(spec.PhaseEdits(t.Phases, phases), spec.EditsByID(before[at:], after[at:]), a.edits)
	return a, nil
}

func (t Task) needsRepair() bool { return t.Fault() != nil }

// amend applies a definition that only asks for more, and otherwise asks a person.
func (t Task) amend(d spec.Definition, root string, now time.Time) (Task, []Event, error) {
	if err := t.checkActive(); err != nil {
		return t, nil, err
	}
	err := cmp.Or(asInvalid(spec.ValidateNewPhases(d.Phases, t.Phases, root)), asInvalid(spec.ValidateShared(d.Verification, root)), checkText("description", d.Description, maxText))
	if err != nil {
		return t, nil, err
	}
	a, err := t.compare(d)
	if err != nil {
		return t, nil, err
	}
	if len(a.edits.Loosening()) > 0 {
		if waiting := t.request(RequestAmend); waiting != nil && t.amendment().Equal(d) {
			return t, nil, nil
		}
		t, events := t.askAmendment(a, now)
		return t, events, nil
	}
	if len(a.edits) == 0 && !t.needsRepair() {
		return t.withdraw(RequestAmend), nil, nil
	}
	t = t.withdraw(RequestAmend).apply(a)
	return t, []Event{t.event(now, Event{Kind: EventAmend})}, nil
}

func (t Task) askAmendment(a amendment, now time.Time, cautions ...string) (Task, []Event) {
	t, events := t.ask(Request{
		Kind:     RequestAmend,
		Question: "Allow this amendment: " + text.Head(text.List(a.edits.Loosening(), 3), 600) + "?",
		Edits:    a.edits.Descriptions(),
		Cautions: cautions,
	}, now)
	t.meta.Amendment = a.Phases
	if !spec.SameChecks(t.Verification, a.Verification) {
		t.meta.AmendedChecks = &a.Verification
	}
	if a.Description != t.Description {
		t.meta.AmendedDescription = a.Description
	}
	return t, events
}

// allowAmendment applies the amendment that waits, if it still fits.
func (t Task) allowAmendment() (Task, error) {
	a, err := t.compare(t.amendment())
	if err != nil {
		return t, Errorf(ErrConflict, "the amendment no longer fits the task (%w); reject it", err)
	}
	return t.apply(a), nil
}

func (t Task) apply(a amendment) Task {
	was, protected := t.Step(), t.protectedGlobs(t.Step())
	if !t.needsRepair() {
		t.meta.Added = addedSteps(t.Phases, a.Phases, t.meta.Added)
	}
	t.Phases, t.Verification, t.Description = a.Phases, a.Verification, a.Description
	if !a.continues {
		// The base stays, so nothing done under the old step escapes the new one.
		return t.enter(a.current, t.Work.Base, t.meta.Approvals.IgnoreRules)
	}
	t.PhaseID, t.StepID = a.current.PhaseID, a.current.ID
	if was.Methodology.Kind() != a.current.Methodology.Kind() {
		t.Work.Method = methodology.State{}
	}
	if !spec.SameGate(was.Gate, t.Step().Gate) {
		t.meta.Approvals.Approval = nil
		t = t.withdraw(RequestGate)
	}
	if !slices.Equal(protected, t.protectedGlobs(a.current.Step)) {
		t = t.withdraw(RequestProtect)
	}
	return t
}

// addedSteps returns the ids in after that are new, or that were added earlier.
func addedSteps(before, after []Phase, earlier []string) []string {
	id := func(s spec.PhaseStep) string { return s.ID }
	old, added := setOf(convert(spec.Flatten(before), id)), setOf(earlier)
	ids := without(convert(spec.Flatten(after), id), func(id string) bool { return old[id] && !added[id] })
	if len(ids) == 0 {
		return nil
	}
	return ids
}
