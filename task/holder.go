package task

import (
	"fmt"
	"time"
)

// heldElsewhere is the refusal for a machine that does not have t's work tree.
func (t Task) heldElsewhere() error {
	switch {
	case t.Status.Finished():
		return t.unfinished()
	case t.Holder != "" && t.Published.Commit == "":
		return Errorf(ErrConflict, "task %s is held by machine %s, and its work is on no remote; work on it there", t.ID, t.Holder).then(ActionStatus)
	case t.Holder != "" && t.Status == Paused:
		return Errorf(ErrConflict, "task %s is paused, but machine %s still holds it; publish it there, or have a person take it over", t.ID, t.Holder).then(ActionStatus)
	case t.Holder != "":
		return Errorf(ErrConflict, "task %s is held by machine %s; work on it there, or pause it there and resume it here. If that machine is gone, a person can take the task over", t.ID, t.Holder).then(ActionStatus)
	case t.Published.Commit != "":
		return Errorf(ErrBlocked, "task %s is paused, and no machine holds it; resume it first", t.ID).then(ActionResume)
	}
	return Errorf(ErrConflict, "task %s came from a file pool, and its files are not on this machine; publish it from the machine that has them, or have a person take it over", t.ID).then(ActionStatus)
}

// free reports whether the task's work waits on the remote for any machine.
func (t Task) free() bool { return t.Holder == "" && t.Published.Commit != "" }

// release lets go of a task whose work is published.
func (t Task) release() Task {
	t.Holder, t.books.LastHolder = "", t.Holder
	return t
}

// arrive drops what was true only of the work tree that the task comes from.
// ignoreRules are those of the new one.
func (t Task) arrive(ignoreRules string) Task {
	t.books.Guard.IgnoreRules = ignoreRules
	if r := t.books.Closing; r != nil {
		t.books.Closing = new(*r)
		t.books.Closing.IgnoreRules = ignoreRules
	}
	// From here there is no telling what the other machine's ignore rules hid from the checks.
	if len(t.Step().Verification.Protect) > 0 {
		t.Work.Proof = nil
	}
	if t.Work.Plan == nil {
		return t
	}
	p := t.Work.Plan.clone()
	for i := range p.Subtasks {
		s := &p.Subtasks[i]
		if s.Merging = false; s.Status == SubtaskInProgress {
			s.Status, s.Failure = SubtaskPending, fmt.Sprintf("attempt %d was cut short when the task moved to another machine", s.Claim.Attempt)
		}
	}
	return t.withPlan(p)
}

// latestWork is what a machine that takes the task gets. A closing is
// published before it is reserved, so it can be finished anywhere.
func (t Task) latestWork() Parcel {
	if r := t.books.Closing; r != nil && t.Published.Commit != "" {
		return r.parcel()
	}
	return t.Published
}

func (r reservation) parcel() Parcel {
	return Parcel{Commit: r.Closure.Commit, Fingerprint: r.Closure.Fingerprint}
}

func (t Task) takeOver(req TakeOverRequest, machine string, now time.Time) (Task, []Event) {
	from := t.Holder
	t.Holder = machine
	return t, []Event{t.event(now, Event{Kind: EventTakeOver, FromHolder: from, Commit: t.latestWork().Commit, Actor: req.Actor, Reason: req.Reason})}
}

// viewFromAfar stands in for the work tree when a machine that does not have it
// decides request. The decision is bound to that content, and the holder's next
// advance compares it with what is really there.
func (t Task) viewFromAfar(request Request) (view, error) {
	v := view{ignoreRules: t.books.Guard.IgnoreRules}
	switch proof := t.Work.Proof; {
	case request.Kind != RequestGate:
	case t.free():
		v.Tree = t.Published.Fingerprint
	case proof != nil && proof.StartedAt.After(request.AskedAt):
		v.Tree = proof.Fingerprint
	case request.Fingerprint != "":
		v.Tree = request.Fingerprint
	default:
		return v, Errorf(ErrConflict, "gate %s has not been asked, so only the machine that holds task %s (%s) knows what it is about; advance there first", request.ID, t.ID, t.Holder).then(ActionStatus)
	}
	return v, nil
}
