package evidence

import (
	"context"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/internal/protect"
)

// coverSync counts the commit before e as part of e's step, if it is the merge of the base that was made for that step.
func (e *entry) coverSync(before *entry) {
	if e.Record == nil || e.Record.Kind == Landing || len(e.commit.Parents) != 1 || before.Record != nil ||
		len(before.commit.Parents) != 2 {
		return
	}
	if slices.Contains(strings.Split(before.commit.Message, "\n"), SyncTrailer(e.Record.Task)) {
		e.sync, before.isSync, before.Class = before, true, e.Class
		before.notef("the merge of the base for %.7s", e.Commit)
	}
}

// stepParents returns the commits that e's step builds on. In an earlier release, the commit of a step that had synced
// was itself the merge.
func (e *entry) stepParents() []string {
	if e.sync != nil {
		return e.sync.commit.Parents
	}
	return e.commit.Parents
}

// judgeSync checks the merge beneath a step. It must equal git's own merge, with the base's version of each file that
// conflicts.
func (a *auditor) judgeSync(ctx context.Context, e *entry) error {
	ours, base := e.commit.Parents[0], e.commit.Parents[1]
	clean, conflicts, err := a.Merge(ctx, ours, base)
	if err != nil || clean == e.commit.Tree && len(conflicts) == 0 {
		return err
	}
	notMerged, err := a.Changed(ctx, clean, e.commit.Tree)
	if err != nil {
		return err
	}
	notTheBases, err := a.Changed(ctx, base, e.commit.Tree)
	if err != nil {
		return err
	}
	extra := slices.Concat(
		slices.DeleteFunc(paths(notMerged), func(name string) bool { return slices.Contains(conflicts, name) }),
		slices.DeleteFunc(paths(notTheBases), func(name string) bool { return !slices.Contains(conflicts, name) }))
	if len(extra) > 0 {
		e.faultf("it is not the clean merge of the base: %s differs", text.List(extra, 5))
	}
	return nil
}

// inBase reports whether a commit is among those that the line under audit builds on.
func (a *auditor) inBase(ctx context.Context, upstream, commit string) (bool, error) {
	found, err := a.Contains(ctx, upstream, commit)
	if err != nil || found || upstream == a.base {
		return found, err
	}
	return a.Contains(ctx, a.base, commit)
}

// judgeMerge judges a landing, or a merge that has no record. before holds the entries that precede e.
func (a *auditor) judgeMerge(ctx context.Context, before []*entry, e *entry, upstream string) error {
	ours, theirs := e.commit.Parents[0], e.commit.Parents[1]
	brought, err := a.commitsInRange(ctx, ours, theirs, upstream)
	if err != nil {
		return err
	}
	var steps []*entry
	if e.Record != nil || slices.ContainsFunc(brought, func(c Commit) bool { return len(Parse(c.Message)) > 0 }) {
		steps, err = a.judgeLine(ctx, brought, ours, e.Commit)
		if err != nil {
			return err
		}
	}
	if e.Record != nil {
		return a.judgeLanding(ctx, e, steps)
	}
	// If the range begins before the commit of the base that was merged, only the subject tells which side is the task's.
	work := lastWithRecord(before)
	if work != nil && (len(brought) == 0 || mergesInto(e.Subject, work.Record.Task)) {
		return a.judgeUpdate(ctx, e, work)
	}
	if n := len(steps); n > 0 && steps[n-1].Record != nil {
		e.adopt(steps[n-1].Record)
		return a.judgeLanding(ctx, e, steps)
	}
	return a.noteForeignPolicy(ctx, e)
}

// commitsInRange returns the commits along first parents from tip that are not in from, in upstream or in the audit's
// base.
func (a *auditor) commitsInRange(ctx context.Context, from, tip, upstream string) ([]Commit, error) {
	commits, err := a.Commits(ctx, from, tip)
	for _, base := range slices.Compact([]string{upstream, a.base}) {
		if err != nil || len(commits) == 0 {
			break
		}
		// A base that has any of these commits has the oldest.
		var known bool
		known, err = a.Contains(ctx, base, commits[0].ID)
		if known {
			commits, err = a.Commits(ctx, base, tip)
		}
	}
	return commits, err
}

// mergesInto reports whether the subject of a merge names a branch of the task as its target.
func mergesInto(subject, taskID string) bool {
	_, target, _ := strings.Cut(subject, " into ")
	rest, found := strings.CutPrefix(strings.Trim(target, "'"), "longhaul/"+taskID)
	return found && (rest == "" || rest[0] == '.')
}

func lastWithRecord(line []*entry) *entry {
	for _, e := range slices.Backward(line) {
		if e.Record != nil {
			return e
		}
	}
	return nil
}

// judgeUpdate judges a merge of the base into a task's branch, such as a forge's "Update branch" makes. work is the
// task's latest commit. The merge is judged by that commit's record, and not by any record that comes from the base.
func (a *auditor) judgeUpdate(ctx context.Context, e, work *entry) error {
	e.adopt(work.Record)
	e.isUpdate, e.policy, e.needsSigner = true, work.policy, false
	// Otherwise a foreign commit lies in between, which the signature does not cover.
	if work.Commit == e.commit.Parents[0] {
		e.needsSigner, e.Signer = work.needsSigner, work.Signer
	}
	e.notef("it merges the base into task %s", text.Line(e.Record.Task))
	extra, conflicts, err := a.beyondMerge(ctx, e, e.commit.Parents[0], e.commit.Parents[1])
	if err != nil || len(extra) == 0 {
		return err
	}
	e.unapproved = covered(extra, e.protectedByPolicy())
	edited := slices.DeleteFunc(paths(extra), func(name string) bool { return slices.Contains(conflicts, name) })
	switch own := covered(extra, protect.New(e.Record.Protect, false)); {
	case e.Record.DecidedBy() != "" || e.needsSigner:
		e.Signer = ""
		e.faultf("it is not the clean merge of what was approved: %s differs", text.List(paths(extra), 5))
	case len(own) > 0:
		e.faultf("it changes %s, which its step protects, and no approval of that is on record", text.List(own, 5))
	case len(edited) > 0 && !a.opts.AllowForeign:
		e.faultf("it is not the clean merge of the base: %s differs, and no record covers that", text.List(edited, 5))
	default:
		e.notef("it changes %s by hand", text.List(paths(extra), 5))
	}
	return nil
}

// judgeLanding judges a landing, or the merge that a forge makes of a pull request. steps are the commits that it
// brings.
func (a *auditor) judgeLanding(ctx context.Context, e *entry, steps []*entry) error {
	base, tip := e.commit.Parents[0], e.commit.Parents[1]
	extra, _, err := a.beyondMerge(ctx, e, tip, base)
	if err != nil {
		return err
	}
	e.merges = true
	if n := len(steps); n > 0 {
		e.needsSigner, e.Signer = steps[n-1].needsSigner, steps[n-1].Signer
	}
	if len(extra) > 0 && (e.Record.Kind == Landing || e.Record.DecidedBy() != "" || e.needsSigner) {
		e.faultf("it is not the clean merge of its task: %s differs", text.List(paths(extra), 5))
	}
	e.unapproved = covered(extra, e.protectedByPolicy())
	// What a task changed and then put back has not reached the base.
	delivered, err := a.Changed(ctx, base, e.commit.Tree)
	for _, step := range steps {
		step.unapproved = slices.DeleteFunc(step.unapproved, func(name string) bool { return !slices.Contains(paths(delivered), name) })
	}
	return err
}

// beyondMerge returns the files in which e differs from git's own merge of two commits. They include every file that
// conflicts.
func (a *auditor) beyondMerge(ctx context.Context, e *entry, ours, theirs string) (extra []File, conflicts []string, err error) {
	clean, conflicts, err := a.Merge(ctx, ours, theirs)
	if err != nil {
		return nil, nil, err
	}
	extra, err = a.changedOrConflicting(ctx, clean, e.commit.Tree, conflicts)
	return extra, conflicts, err
}
