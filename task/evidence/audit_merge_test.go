package evidence_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/tasktest"
)

// onto commits the checkout with the given parents, and moves main there.
func (f forger) onto(parent, merged, message string) string {
	ctx := f.t.Context()
	c, err := f.CreateCommit(ctx, repo.Draft{Parent: parent, Merged: merged, Tree: f.record(nil).Fingerprint, Message: message})
	require.NoError(f.t, err)
	require.NoError(f.t, f.SetBranch(ctx, "main", f.tip(), c.ID))
	return c.ID
}

func (f forger) tip() string {
	tip, err := f.Tip(f.t.Context(), "main")
	require.NoError(f.t, err)
	return tip
}

func TestAuditOfAStepThatSynced(t *testing.T) {
	syncMessage := "Merge\n\n" + evidence.SyncTrailer("t") + "\n"
	for name, c := range map[string]struct {
		// inMerge holds the files that the merge has beyond the honest ones. With nil, the step itself has two parents.
		inMerge map[string]string
		protect []string
		want    string
	}{
		"an honest merge": {inMerge: map[string]string{}, want: `^proven \| proven \| proven$`},
		"a file smuggled in": {
			inMerge: map[string]string{"extra": "x"}, want: `^proven \| proven: it is not the clean merge.*extra differs \|`,
		},
		"the resolution in the merge": {inMerge: map[string]string{"shared": "both"}, want: `not the clean merge.*shared differs`},
		"an edit to the base's file":  {inMerge: map[string]string{"accept": "gutted"}, want: `not the clean merge.*accept differs`},
		"a protected resolution": {
			inMerge: map[string]string{}, protect: []string{"shared"}, want: `it changes shared, which its step protects`,
		},
		"two parents, as once written":  {want: `^proven \| proven$`},
		"two parents, and a resolution": {protect: []string{"shared"}, want: `it changes shared, which its step protects`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newForger(t)
			f.step("shared", "ours", midway)
			ours := f.tip()
			f.Write("shared", "theirs")
			f.Write("accept", "a colleague's")
			f.base = f.onto(f.base, "", "A colleague's\n")
			parent, merged := ours, f.base
			if c.inMerge != nil {
				for path, content := range c.inMerge {
					f.Write(path, content)
				}
				parent, merged = f.onto(ours, f.base, syncMessage), ""
			}
			f.Write("shared", "theirs") // a resolution counts even if it is the base's version
			f.onto(parent, merged, message(f.record(func(r *evidence.Record) { r.Protect = c.protect })))
			assert.Regexp(t, c.want, f.verdict(evidence.Options{}))
		})
	}
}

// update has a colleague move the base, and merges that into main. ours is the one file that the task has written.
func (f *forger) update(theirs, ours string, edit func()) {
	tip, content := f.tip(), f.Files()[ours]
	f.Remove(ours)
	f.Write(theirs, "x")
	f.base = f.onto(f.base, "", message(f.record(func(r *evidence.Record) { r.Task, r.Checks = "u", nil })))
	f.Write(ours, content)
	edit()
	f.onto(tip, f.base, "Update\n")
}

func TestAuditOfAnUpdatedBranch(t *testing.T) {
	for name, c := range map[string]struct {
		signed, extra, rerun, allowForeign bool
		want                               string
	}{
		"without running the checks":    {want: `^proven \| moved \| moved: its record is for another tree`},
		"with them":                     {rerun: true, want: `^proven \| moved \| moved$`},
		"an extra file":                 {rerun: true, extra: true, want: `moved: it is not the clean merge of the base: extra`},
		"an extra file that is allowed": {rerun: true, extra: true, allowForeign: true, want: `^proven \| moved \| moved$`},
		"a signed task":                 {rerun: true, signed: true, want: `^proven \| moved \| moved$`},
		"a signed task with an extra file": {
			rerun: true, signed: true, extra: true, allowForeign: true, want: `what was approved: extra.*no signer`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newForger(t)
			f.step("a", "x", f.signed("owner", f.base, nil))
			f.update("first", "a", func() {})
			f.update("second", "a", func() {
				if c.extra {
					f.Write("extra", "x")
				}
			})
			opts := evidence.Options{Rerun: c.rerun, AllowForeign: c.allowForeign, Verifier: tasktest.Verifier{}}
			if c.signed {
				opts.Signers = []string{"owner"}
			}
			assert.Regexp(t, c.want, f.verdict(opts))
		})
	}
}

func TestAuditOfAnApprovalOfAnEarlierRelease(t *testing.T) {
	for name, c := range map[string]struct {
		afterStep, rebased, extra, treeIsGone bool
		want                                  string
	}{
		"an amendment": {extra: true, want: `^moved: the approval by tester is for other content`},
		"an amendment of a second step": {
			extra: true, afterStep: true, treeIsGone: true, want: `^proven \| moved: the approval by tester is for other`,
		},
		"a rebase":                        {rebased: true, want: `^moved$`},
		"a rebase, in a fresh clone":      {rebased: true, treeIsGone: true, want: `^moved$`},
		"a rebase that has an extra file": {rebased: true, extra: true, want: `^moved: the approval by tester is for other content`},
	} {
		for _, firstRelease := range []bool{false, true} {
			f := newForger(t)
			if c.afterStep {
				f.step("first", "x", midway)
			}
			f.Write("a", "x")
			r := f.record(func(r *evidence.Record) { r.By, r.Partial = "tester", firstRelease })
			if c.treeIsGone {
				r.Fingerprint = "gone"
			}
			if c.rebased {
				f.Remove("a")
				f.Write("theirs", "x")
				f.base = f.Commit("A colleague's\n")
				f.Write("a", "x")
			}
			if c.extra {
				f.Write("extra", "x")
			}
			f.Commit(message(r))
			assert.Regexp(t, c.want, f.verdict(evidence.Options{Rerun: true}), name)
		}
	}
}
