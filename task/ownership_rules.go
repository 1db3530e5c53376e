package task

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/repo"
)

// errHeldElsewhere is the refusal for a machine that does not have t's work tree.
func (t Task) errHeldElsewhere() error {
	switch {
	case t.Status.Finished():
		return t.checkUnfinished()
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

// unowned reports whether the task's work waits on the remote for any machine.
func (t Task) unowned() bool { return t.Holder == "" && t.Published.Commit != "" }

// release lets go of a task whose work is published.
func (t Task) release() Task {
	t.Holder, t.meta.LastHolder = "", t.Holder
	return t
}

// afterTransfer drops what was true only of the work tree that the task comes from.
// ignoreRules are those of the new one, on machine.
func (t Task) afterTransfer(machine, ignoreRules string) Task {
	// A machine that the step returns to is held to the rules that it had before.
	a := &t.meta.Approvals
	known := map[string]string{cmp.Or(t.Holder, t.meta.LastHolder): a.IgnoreRules}
	maps.Copy(known, a.IgnoreRulesOf)
	a.IgnoreRules, a.IgnoreRulesOf = cmp.Or(known[machine], ignoreRules), known
	if cmp.Or(t.Holder, t.meta.LastHolder) == machine { // its repository was lost, and this is a new one
		a.IgnoreRules, known[machine] = ignoreRules, ignoreRules
	}
	if r := t.meta.Closing; r != nil {
		t.meta.Closing = new(*r)
		t.meta.Closing.IgnoreRules = ignoreRules
	}
	// The parcel may be older than the last sync. The next look at the work tree works that out again.
	if s := &t.meta.Sync; s.Parent != s.Start || s.Merged != "" {
		*s = syncState{Start: s.Start, Synced: s.Start, Parent: s.Start, Reference: s.Start, Guarded: s.Guarded}
		t.Work.Base = s.Start
	}
	t.meta.Sync.Unresolved, t.meta.Sync.Checking = nil, false
	// Some of the work that the agent called done has not arrived.
	if len(t.Published.Withheld) > 0 {
		t.Work.Submission = nil
	}
	// From here there is no telling what the other machine's ignore rules hid from the checks.
	if t.protection().HasGlobs() {
		t.Work.Proof = nil
	}
	if t.Work.Plan == nil {
		return t
	}
	p := t.Work.Plan.Clone()
	for i := range p.Subtasks {
		s := &p.Subtasks[i]
		s.Merging, s.SetUp = false, nil
		if s.Status == SubtaskInProgress {
			s.Status, s.Failure = SubtaskPending, fmt.Sprintf("attempt %d was cut short when the task moved to another machine", s.Claim.Attempt)
		}
	}
	return t.withPlan(p)
}

// latestWork is what a machine that takes the task gets. A closing is
// published before it is reserved, so it can be finished anywhere.
func (t Task) latestWork() repo.Parcel {
	if t.meta.Closing != nil && t.Published.Commit != "" {
		return t.closingParcel()
	}
	return t.Published
}

// checkUnmovedSince refuses a task that another machine has taken or worked on since it was as before.
func (t Task) checkUnmovedSince(before Task) error {
	switch {
	case t.Holder != before.Holder && t.Holder != "":
		return t.errHeldElsewhere()
	case t.Holder != before.Holder, t.Branch != before.Branch, t.meta.LastHolder != before.meta.LastHolder, !t.latestWork().Equal(before.latestWork()):
		return Errorf(ErrConflict, "another machine worked on task %s while it was being fetched; try again", t.ID).then(ActionStatus)
	}
	return nil
}

// closingParcel is what was published for the pending closure.
func (t Task) closingParcel() repo.Parcel {
	closure := t.meta.Closing.Closure
	return t.nextParcel(repo.Parcel{Commit: closure.Commit, Fingerprint: closure.Fingerprint})
}

// nextParcel numbers p as the one that follows [Task.Published].
func (t Task) nextParcel(p repo.Parcel) repo.Parcel {
	p.Series, p.Serial = t.series(), t.Published.Serial+1
	return p
}

// series is the task's [Parcel.Series]. The time of creation tells it from a task of the same id in another pool.
func (t Task) series() string {
	return cmp.Or(t.Published.Series, fmt.Sprintf("%s-%x", t.ID, t.CreatedAt.UnixMicro()))
}

func (t Task) describeWithheld() string {
	names := convert(t.Published.Withheld, func(f repo.File) string { return f.Path })
	return fmt.Sprintf("what was published lacks the work in %s, which is risky and unapproved; "+
		"it stayed on the machine that wrote it",
		text.List(slices.Compact(names), 5))
}

func (t Task) takeOver(req TakeOverRequest, machine string, now time.Time) (Task, []Event) {
	from := t.Holder
	t.Holder = machine
	return t, []Event{t.event(now, Event{Kind: EventTakeOver, FromHolder: from, Commit: t.latestWork().Commit, Actor: req.Actor, Reason: req.Reason})}
}

// observeRemotely stands in for the work tree when a machine that does not have it
// decides request. The decision is bound to that content, and the holder's next
// advance compares it with what is really there.
func (t Task) observeRemotely(request Request) (observation, error) {
	seen := observation{ignoreRules: t.meta.Approvals.IgnoreRules}
	switch proof := t.Work.Proof; {
	case request.Kind != RequestGate:
	case t.unowned():
		seen.Tree = t.Published.Fingerprint
	case proof != nil && t.meta.Approvals.RanSinceAsked:
		seen.Tree = proof.Fingerprint
	case request.Fingerprint != "":
		seen.Tree = request.Fingerprint
	default:
		return seen, Errorf(ErrConflict, "gate %s has not been asked, so only the machine that holds task %s (%s) knows what it is about; advance there first", request.ID, t.ID, t.Holder).then(ActionStatus)
	}
	return seen, nil
}
