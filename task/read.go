package task

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task/repo"
)

// A Reader is the side of a [Service] for whoever watches tasks: a person's
// commands, a dashboard, a monitor. It answers what needs a person
// ([Task.Needs]), what exactly they would be deciding on ([Reader.Diff]), and
// what has happened since they last looked ([Reader.Events]).
//
// It changes no task, renews no lease, waits for no lock and stores nothing in
// git, except that Diff fetches the work of a task that another machine holds.
// [Service.Get], [Service.List] and [Service.Metrics] change nothing either.
type Reader struct{ tasks *Service }

// Reader returns the service's read side.
func (s *Service) Reader() Reader { return Reader{s} }

// A StatusResult is a task seen together with its work tree.
type StatusResult struct {
	Result
	// Blockers is all that [Service.Advance] would report now.
	Blockers []Blocker
	// Fingerprint is the present content, and Changes how it differs from the
	// step's base. Both are empty if the repository was not read. Git may not
	// have that tree: a read stores nothing.
	Fingerprint string
	Changes     []repo.Change
	// Uncommitted names the files in which that content differs from HEAD.
	Uncommitted []string
	// Behind counts the commits that a branch task's base has gained since the last
	// sync. For a remote's branch, that is as of the last fetch.
	Behind int

	// protected holds the present changes that a person would have to allow.
	protected []repo.Change
}

// TDDPhase returns the stage of a TDD step, and "" for any other.
func (r StatusResult) TDDPhase() methodology.TDDPhase {
	if r.Task.Step().Methodology.Type != methodology.TDD {
		return ""
	}
	return r.Task.Work.Method.TDD.Phase(r.Fingerprint)
}

// Stale reports whether files have changed since a request was asked, so that it
// cannot be approved until the agent advances again.
func (r StatusResult) Stale(request Request) bool {
	switch {
	case r.Fingerprint == "":
		return false
	case request.Kind == RequestProtect:
		return !sameFiles(request.Changes, r.protected)
	}
	return request.Fingerprint != "" && request.Fingerprint != r.Fingerprint
}

// Status is [Service.Status] without its effects. A subtask whose lease has run
// out is shown as pending, as the next change will store it.
func (r Reader) Status(ctx context.Context, id string) (res StatusResult, err error) {
	res.Result, err = r.tasks.withTask(ctx, id, func(c *call) error {
		if c.task.meta.Closing != nil {
			c.warnf("step %s is in the middle of closing; if no call is running, the next one finishes that", c.task.StepID)
		}
		c.task, _ = c.task.updateLeases("", c.now())
		return readStatus(ctx, c, &res)
	})
	return res, err
}

// readStatus fills in res from the work tree, or on another machine from the record alone.
func readStatus(ctx context.Context, c *call, res *StatusResult) error {
	if !c.owner.away() {
		c.task, _, _ = c.recheckLanding(ctx, false)(c.task, c.now()) // it only reports, and refuses nothing
	}
	t := c.task
	if need := t.undelivered(); need != nil {
		c.warnf("task %s needs a person: %s", t.ID, need.Message)
	}
	if t.awaitsLanding() {
		res.Behind, _ = c.place.survey(ctx, c, &observation{}) // landing reports a work tree that cannot be read
	}
	if t.Status.Finished() {
		return nil
	}
	if t.meta.Unstarted && !c.place.separate() { // what is in the checkout is not the task's yet
		res.Blockers = t.Blockers()
		return ctx.Err()
	}
	if fault := t.checkValid(); fault != nil {
		c.warnf("%v", fault)
		return ctx.Err()
	}
	var seen observation
	err := c.owner.ifHolder(func() (err error) {
		seen, err = c.preview(ctx)
		if err != nil || t.Work.Base == "" {
			return err
		}
		res.Uncommitted = uncommitted(ctx, c, seen)
		c.warnIfRewound(ctx, seen.head)
		res.Behind, err = c.place.survey(ctx, c, &seen)
		return cmp.Or(t.checkOnBranch(seen.head), err)
	})
	t = c.task
	// A task that was copied without its repository gets one when work begins.
	if err != nil && (t.Work.Base != "" || !errors.Is(err, ErrNotFound)) {
		c.warnf("%v", err)
	}
	c.warnings = append(c.warnings, seen.surprises...)
	warnOfRisks(c, seen.risks.among(seen.changes))
	res.Blockers, res.Fingerprint, res.Changes, res.protected = t.blockers(seen), seen.Tree, seen.changes, t.unapproved(seen)
	return ctx.Err()
}

// uncommitted needs no second look at the work tree: a file is committed if HEAD has changed it in the same way.
func uncommitted(ctx context.Context, c *call, seen observation) []string {
	if seen.Tree == seen.head.Tree {
		return nil
	}
	committed, _ := c.repo.Diff(ctx, c.task.Work.Base, seen.head.Commit) // the preview has just read that base
	inHead := map[string]repo.File{}
	for _, change := range committed {
		inHead[change.Path] = change.File
	}
	var names []string
	for _, change := range seen.changes {
		if inHead[change.Path] != change.File {
			names = append(names, change.Path)
		}
		delete(inHead, change.Path)
	}
	return slices.Sorted(slices.Values(slices.AppendSeq(names, maps.Keys(inHead))))
}
