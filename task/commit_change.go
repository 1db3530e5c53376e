package task

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/internal/patchsum"
	"github.com/longhaul/longhaul/task/repo"
)

// draftWithRecord returns the commit that closes a step, and the trailers in which its message ends.
func (c *call) draftWithRecord(ctx context.Context, pending pendingClosure) (_ repo.Draft, trailers []string, err error) {
	draft, record := pending.draft, pending.record
	if pending.Closure.Actor != (Actor{}) || c.task.hasApprovals() {
		record.Change, err = c.digestChange(ctx, pending)
	}
	// There is no diff on a host without the git program, or for a step that is waived because its base is gone.
	if errors.Is(err, ErrUnsupported) || errors.Is(err, ErrNotFound) {
		err = nil
	}
	trailers = record.Trailers()
	draft.Message = withTrailers(draft.Message, trailers)
	return draft, trailers, err
}

// hasApprovals reports whether a person has approved or waived anything in the task.
func (t Task) hasApprovals() bool {
	return slices.ContainsFunc(t.Decisions, func(d Decision) bool { return d.Verdict == Approve }) ||
		slices.ContainsFunc(t.Closures, func(c Closure) bool { return c.Actor != Actor{} })
}

// digestChange returns what lets an audit recognise the work after a rebase or a squash.
func (c *call) digestChange(ctx context.Context, pending pendingClosure) (*evidence.Change, error) {
	first, from := c.task.startOfWork(pending.Closure)
	from = cmp.Or(from, pending.draft.Parent) // a task that SagTask began may have no base on record
	if _, err := c.repo.Log(ctx, from, 1); err != nil {
		return nil, err
	}
	var sums []uint64
	for _, commit := range slices.Compact([]string{from, cmp.Or(pending.draft.Since, pending.draft.Parent)}) {
		var patch strings.Builder
		if err := c.repo.Patch(ctx, commit, pending.draft.Tree, nil, &patch); err != nil {
			return nil, err
		}
		sums = append(sums, patchsum.Of(patch.String()))
	}
	return &evidence.Change{
		Whole: sums[0], From: from, FirstStep: first.record(c.id).Step, FirstVisit: first.Visit, Own: sums[len(sums)-1],
	}, nil
}

// startOfWork returns the first closure of the unbroken work that latest continues, and the commit which that work is a change to.
func (t Task) startOfWork(latest Closure) (first Closure, from string) {
	if t.isBranchTask() {
		return with(t.Closures[t.meta.Delivered:], latest)[0], t.meta.Sync.Synced
	}
	first = latest
	for _, earlier := range slices.Backward(t.Closures) {
		if earlier.Commit != first.Base {
			break
		}
		first = earlier
	}
	return first, first.Base
}
