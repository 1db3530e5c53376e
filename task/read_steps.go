package task

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/spec"
)

// A StepState says how far a step is.
type StepState string

// The states of a step. More may be added.
const (
	StepUpcoming StepState = "upcoming"
	StepCurrent  StepState = "current" // also the one at which a task was cancelled
	StepClosed   StepState = "closed"
	// StepBypassed had checks or a gate, and the task was moved past it outside Longhaul.
	StepBypassed StepState = "bypassed"
)

// A StepStatus is a step with its place in the task.
type StepStatus struct {
	Step
	PhaseID string
	State   StepState
	// Closure is nil unless Longhaul closed the step.
	Closure *Closure
}

// Steps returns every step in order, with its state. If the task's position is
// invalid, all are upcoming.
func (t Task) Steps() []StepStatus {
	steps := spec.Flatten(t.Phases)
	current, closures := t.position(steps), map[string]*Closure{}
	for i, c := range t.Closures {
		closures[c.StepID] = &t.Closures[i]
	}
	statuses := make([]StepStatus, len(steps))
	for i, s := range steps {
		statuses[i] = StepStatus{Step: t.withFinalGate(s.Step), PhaseID: s.PhaseID, State: StepUpcoming}
		switch {
		case i < current, i == current && t.Status == Completed:
			statuses[i].State, statuses[i].Closure = StepClosed, closures[s.ID]
			if closures[s.ID] == nil && i >= t.meta.Inherited && t.needsClosure(s.Step) {
				statuses[i].State = StepBypassed
			}
		case i == current:
			statuses[i].State = StepCurrent
		}
	}
	return statuses
}

// A NeedKind says what a person must do.
type NeedKind string

// The kinds of need. More may be added.
const (
	NeedGate    NeedKind = "gate"    // decide the step's gate
	NeedProtect NeedKind = "protect" // decide on changes to protected files
	NeedAmend   NeedKind = "amend"   // decide on an amendment
	NeedLand    NeedKind = "land"    // land a completed branch task, or merge its pull request
	NeedStuck   NeedKind = "stuck"   // find a way on, as after a driver gave up or a pull request was closed
	NeedBudget  NeedKind = "budget"  // allow its agents to spend more
	NeedChoice  NeedKind = "choice"  // pick one of a brainstorm's options
)

// A Need is something that a task waits for a person to do.
type Need struct {
	TaskID string   `json:"sag_task_id,omitempty"`
	Kind   NeedKind `json:"kind"`
	// Since is when the wait began. If that is not on record, it is the time of the task's last change.
	Since time.Time `json:"since"`
	// Message is one line for the person.
	Message string `json:"message"`
	// RequestID is set if [Service.Decide] answers the need. Pass it as that call's GateID.
	RequestID string `json:"request,omitempty"`
	// Request is the whole request. [Task.Needs] sets it, but a [Listing] has only the id.
	Request *Request `json:"-"`
}

// Needs returns what the task waits for a person to do, oldest first.
func (t Task) Needs() []Need { return ofTask(t.ID, t.openNeeds()) }

// ofTask sets the TaskID of each need, in place.
func ofTask(id string, needs []Need) []Need {
	for i := range needs {
		needs[i].TaskID = id
	}
	return needs
}

func (t Task) openNeeds() (needs []Need) {
	if need := t.undelivered(); need != nil {
		return []Need{*need}
	}
	if t.awaitsLanding() {
		return []Need{*cmp.Or(t.stopNeed(), new(t.landingNeed()))}
	}
	if t.Status.Finished() {
		return nil
	}
	if need := cmp.Or(t.lostDependency(), t.stopNeed(), t.lostPosition()); need != nil {
		needs = append(needs, *need)
	}
	for _, r := range t.Requests {
		message := text.Line(cmp.Or(r.Question, "Approve "+r.ID+"?"))
		needs = append(needs, Need{Kind: NeedKind(r.Kind), Since: cmp.Or(r.AskedAt, t.UpdatedAt), Message: message, RequestID: r.ID, Request: &r})
	}
	if t.awaitsChoice() {
		message := fmt.Sprintf("step %s has %s to choose from", t.StepID, text.Count(len(t.Work.Method.Brainstorm.Options), "option"))
		needs = append(needs, Need{Kind: NeedChoice, Since: cmp.Or(t.meta.Approvals.OptionsAt, t.UpdatedAt), Message: message})
	}
	slices.SortStableFunc(needs, func(a, b Need) int { return a.Since.Compare(b.Since) })
	return needs
}

func (t Task) lostPosition() *Need {
	if t.Step().ID != "" {
		return nil
	}
	message := fmt.Sprintf("it is at step %q of phase %q, which it does not have; have its agent repair that with amend", text.Head(t.StepID, 80), text.Head(t.PhaseID, 80))
	return &Need{Kind: NeedStuck, Since: t.UpdatedAt, Message: message}
}
