package evidence

import (
	"context"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task/internal/patchsum"
)

// A likeness says whether a commit makes the same change as the one in its record.
type likeness int

const (
	notCompared likeness = iota
	sameChange
	otherChange
	cannotTell
)

// compareChange sets e.likeness, which tells a faithful rebase or squash from one that altered what a person approved.
// before holds the entries that precede e.
func (a *auditor) compareChange(ctx context.Context, before []*entry, e *entry) (err error) {
	decided := func(r Record) bool { return r.DecidedBy() != "" || r.Change != nil }
	oneTask := !slices.ContainsFunc(e.records, func(r Record) bool { return r.Task != e.Record.Task })
	switch {
	case !slices.ContainsFunc(e.records, decided):
		return nil
	case oneTask && slices.ContainsFunc(e.records, func(r Record) bool { return r.Change != nil }):
		e.likeness, err = a.compareDigests(ctx, before, e)
	case slices.ContainsFunc(e.records, func(r Record) bool { return r.Fingerprint == e.commit.Tree }):
		e.likeness = sameChange
	case !oneTask:
		e.likeness = cannotTell
	default:
		e.likeness, err = a.compareWithoutDigest(ctx, before, e)
	}
	if e.likeness == sameChange && e.Record.Change != nil {
		excuseConflicts(before, e)
	}
	return err
}

// excuseConflicts clears the earlier steps of a task whose final change e has kept. If a later step merged the base
// with conflicts, a rebase must resolve those conflicts in the earlier steps, so their changes cannot stay the same.
func excuseConflicts(before []*entry, e *entry) {
	run, whole := runOf(before, e, *e.Record.Change)
	for _, earlier := range run {
		if whole && earlier.likeness == otherChange && earlier.Record.Change != nil && earlier.Record.Change.From != e.Record.Change.From {
			earlier.likeness = notCompared
			earlier.notef("it is not the change on record, but %.7s ends with the one that the task made", e.Commit)
		}
	}
}

// compareDigests accepts the change of any of e's records, since a squash may list them in any order.
func (a *auditor) compareDigests(ctx context.Context, before []*entry, e *entry) (likeness, error) {
	var ownSum uint64
	mayBePart := false
	for _, r := range e.records {
		if r.Change == nil {
			continue
		}
		run, whole := runOf(before, e, *r.Change)
		start := startOf(run)
		// On the same base, the tree must be the same. On another base, the same tree proves nothing, because it may
		// undo what the base has gained.
		if r.Fingerprint == e.commit.Tree && (start == r.Change.From || !whole) {
			return sameChange, nil
		}
		if start == r.Change.From {
			continue
		}
		same, err := a.makes(ctx, start, e, r.Change.From, r.Change.Whole)
		if err != nil || same {
			return sameChange, err
		}
		ownSum, mayBePart = ownSum+r.Change.Own, mayBePart || !whole
	}
	if !mayBePart {
		return otherChange, nil
	}
	// Earlier work of the task lies elsewhere, so only this commit's own change can be compared.
	actual, err := a.patch(ctx, e.from, e.Commit)
	if patchsum.Of(actual) == ownSum {
		return sameChange, err
	}
	return otherChange, err
}

// makes reports whether the change from start to e has the digest want, which was computed against oldBase. The change
// may lack edits that the base has made too since then.
func (a *auditor) makes(ctx context.Context, start string, e *entry, oldBase string, want uint64) (bool, error) {
	actual, err := a.patch(ctx, start, e.Commit)
	missing := want - patchsum.Of(actual)
	if err != nil || missing == 0 {
		return true, err
	}
	known, err := a.Contains(ctx, start, oldBase)
	if err != nil || !known {
		return false, err
	}
	// Those edits must still be there, or else e has undone them.
	for _, commit := range []string{start, e.Commit} {
		gained, err := a.patch(ctx, oldBase, commit)
		if err != nil || !patchsum.Within(missing, gained) {
			return false, err
		}
	}
	return true, nil
}

func (a *auditor) patch(ctx context.Context, from, to string) (string, error) {
	var patch strings.Builder
	err := a.Patch(ctx, from, to, &patch)
	return patch.String(), err
}

// runOf returns e and the consecutive commits of its task before it, newest first, back to the first step of c. whole
// is set if the run reaches that step and no step had checkpoints.
func runOf(before []*entry, e *entry, c Change) (run []*entry, whole bool) {
	first := func(r Record) bool { return r.Step == c.FirstStep && r.Visit == c.FirstVisit }
	hadCheckpoints := false
	for i, next := len(before), e; next.isSync || next.isUpdate || next.isStepOf(e.Record.Task); next = before[i] {
		run = append(run, next)
		hadCheckpoints = hadCheckpoints || slices.ContainsFunc(next.records, func(r Record) bool { return r.Base != "" })
		if slices.ContainsFunc(next.records, first) {
			return run, !hadCheckpoints
		}
		i--
		if i < 0 || before[i].Commit == c.From {
			break
		}
	}
	return run, false
}

func (e *entry) isStepOf(taskID string) bool {
	return len(e.records) > 0 && e.Record.Task == taskID && !e.merges && len(e.commit.Parents) > 0
}

// startOf returns the latest commit of the base that a run builds on.
func startOf(run []*entry) string {
	for _, e := range run {
		if len(e.commit.Parents) == 2 {
			return e.commit.Parents[1]
		}
	}
	return run[len(run)-1].commit.Parents[0]
}

// compareWithoutDigest handles the records of earlier releases. They have no digest, so they can show that a change
// differs, but not that it is the same.
func (a *auditor) compareWithoutDigest(ctx context.Context, before []*entry, e *entry) (likeness, error) {
	n := len(before)
	if e.Record.Base == e.from || n > 0 && before[n-1].Class.matches() && before[n-1].isStepOf(e.Record.Task) {
		return otherChange, nil // The base has not moved, so the tree should be the same.
	}
	if len(e.records) > 1 && e.Record.Kind == Step { // The records do not say which step came last.
		return cannotTell, nil
	}
	run, _ := runOf(before, e, Change{})
	start := startOf(run)
	approved, err := a.Changed(ctx, start, e.Record.Fingerprint)
	if err != nil { // A fresh clone lacks the recorded tree.
		return cannotTell, ctx.Err()
	}
	actual, err := a.Changed(ctx, start, e.commit.Tree)
	// If the approved tree and the present base agree on a file, a faithful rebase does not change that file.
	differing := paths(approved)
	if slices.ContainsFunc(actual, func(f File) bool { return !slices.Contains(differing, f.Path) }) {
		return otherChange, err
	}
	return cannotTell, err
}

// checkApproval reports a fault if the approval of a gate or a doubt, or a waiver, was given for other content.
func (e *entry) checkApproval() {
	i := slices.IndexFunc(e.records, func(r Record) bool { return r.DecidedBy() != "" })
	if i < 0 {
		return
	}
	decision, by := "approval", e.records[i].DecidedBy()
	if e.records[i].Outcome == outcomeWaived {
		decision = "waiver"
	}
	switch e.likeness {
	case otherChange:
		e.faultf("the %s by %s is for other content: the change was edited after that", decision, by)
	case cannotTell:
		e.notef("the %s by %s is for another tree, and the record cannot show whether the change is the same", decision, by)
	case notCompared, sameChange:
	}
}
