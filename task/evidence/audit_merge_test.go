package evidence_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
)

// onto commits the work tree with the given parents, and moves main there.
func (f forger) onto(parent, merged, message string) string {
	ctx := f.t.Context()
	c, err := f.Prepare(ctx, task.Draft{Parent: parent, Merged: merged, Tree: f.record(nil).Fingerprint, Message: message})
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
		"an honest merge":               {inMerge: map[string]string{}, want: `^proven \| proven \| proven$`},
		"a file smuggled in":            {inMerge: map[string]string{"extra": "x"}, want: `^proven \| proven: it is not the clean merge.*extra differs \|`},
		"the resolution in the merge":   {inMerge: map[string]string{"shared": "both"}, want: `not the clean merge.*shared differs`},
		"an edit to the base's file":    {inMerge: map[string]string{"accept": "gutted"}, want: `not the clean merge.*accept differs`},
		"a protected resolution":        {inMerge: map[string]string{}, protect: []string{"shared"}, want: `it changes shared, which its step protects`},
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
