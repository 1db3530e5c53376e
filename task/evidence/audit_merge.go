package evidence

import (
	"context"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// coverSync counts the commit before e as part of e's step, if it is the merge of the base that was made for that step.
func (e *entry) coverSync(before *entry) {
	if e.Record == nil || e.Record.Kind == Landing || len(e.commit.Parents) != 1 || before.Record != nil || len(before.commit.Parents) != 2 {
		return
	}
	if slices.Contains(strings.Split(before.commit.Message, "\n"), SyncTrailer(e.Record.Task)) {
		e.sync, before.isSync, before.Class = before, true, e.Class
		before.notef("the merge of the base for %.7s", e.Commit)
	}
}

// stepParents returns the commits that e's step builds on. An earlier release gave a step that had synced two parents of its own.
func (e *entry) stepParents() []string {
	if e.sync != nil {
		return e.sync.commit.Parents
	}
	return e.commit.Parents
}

// judgeSync holds the merge beneath a step to git's own merge, with the base's version of each file that conflicts.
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
