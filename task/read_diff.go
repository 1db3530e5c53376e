package task

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/longhaul/longhaul/task/internal/protect"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/spec"
)

// A DiffRequest asks what a step has changed, or what a request is about. With
// neither id it means the current step.
type DiffRequest struct {
	TaskID string
	// StepID is a closed step, or the current one, whose diff ends at the present content.
	StepID string
	// RequestID is a waiting gate or protect request. The diff is of the step as
	// it was when that was asked, whatever has changed since. SagTask and the first
	// release did not always record that, and then it ends at the present content.
	// A last gate that needs a signature shows all that the signature is for: the whole task.
	RequestID string
	// Patch, if set, receives a unified diff.
	Patch io.Writer
}

// A DiffResult is the outcome of [Reader.Diff].
type DiffResult struct {
	Result
	// From is the commit that the step began from, and To the fingerprint of the
	// content that it is compared with.
	From, To string
	// InGit is set if git is known to have that tree. A read stores none.
	InGit   bool
	Changes []repo.Change
	// Cautions maps the path of each protected or risky file among them to words that complete "this file".
	Cautions map[string]string
}

// Diff compares a step's content with the commit that the step began from.
func (r Reader) Diff(ctx context.Context, req DiffRequest) (res DiffResult, err error) {
	res.Result, err = r.tasks.withTask(ctx, req.TaskID, func(c *call) (err error) {
		res.From, res.To, err = c.task.diffRange(req)
		if err != nil {
			return err
		}
		published, err := fetchPublished(ctx, c)
		if err != nil {
			return err
		}
		res.To = cmp.Or(res.To, published.Fingerprint)
		if len(published.Withheld) > 0 && (res.To == published.Fingerprint || res.To == c.task.meta.Approvals.ProtectTree) {
			res.To = published.Fingerprint
			c.warnf("%s", c.task.describeWithheld())
		}
		if err := readChanges(ctx, c, &res); err != nil {
			return err
		}
		res.Cautions = fileCautions(ctx, c, cmp.Or(req.StepID, c.task.StepID), res.From, res.Changes)
		if req.Patch == nil {
			return nil
		}
		return maskedPatch(ctx, c, res.From, res.To, req.Patch)
	})
	return res, err
}

// fileCautions returns [DiffResult.Cautions] for the changes that a step makes to base.
func fileCautions(ctx context.Context, c *call, stepID, base string, changes []repo.Change) map[string]string {
	t, cautions := c.task, map[string]string{}
	var step Step
	for _, s := range spec.Flatten(t.Phases) {
		if s.ID == stepID {
			step = s.Step
		}
	}
	protected := protect.New(t.protectedGlobs(step), true)
	risky, _ := c.judge().changes(ctx, base, changes) // advance reports files that cannot be read
	for _, change := range changes {
		if r := risky[change.File]; r != "" {
			cautions[change.Path] = string(r)
		} else if protected.Covers(change.Path) {
			cautions[change.Path] = "is protected"
		}
	}
	return cautions
}

// diffRange returns what req compares. to is empty for the present content.
func (t Task) diffRange(req DiffRequest) (from, to string, err error) {
	switch {
	case req.StepID != "" && req.RequestID != "":
		return "", "", invalidf("give a step or a request, not both")
	case req.RequestID != "":
		to, err = t.contentAsked(req.RequestID)
		if gate := t.request(RequestGate); gate != nil && gate.ID == req.RequestID {
			return t.gateBase(), to, err
		}
		return t.Work.Base, to, err
	}
	steps, id := t.Steps(), cmp.Or(req.StepID, t.StepID)
	i := slices.IndexFunc(steps, func(s StepStatus) bool { return s.ID == id })
	switch {
	case i < 0:
		return "", "", Errorf(ErrNotFound, "task %s has no step %q", t.ID, id).then(ActionStatus)
	case steps[i].State == StepCurrent:
		return t.Work.Base, "", nil
	case steps[i].State == StepUpcoming:
		return "", "", Errorf(ErrNotFound, "step %s has not begun, so it has no diff", id)
	case steps[i].Closure == nil:
		return "", "", Errorf(ErrNotFound, "step %s was closed outside Longhaul, so its commits are not on record; read git's log", id)
	}
	return steps[i].Closure.Base, steps[i].Closure.Fingerprint, nil
}

// contentAsked returns the tree that a request was asked about, or "" if that is not on record.
func (t Task) contentAsked(requestID string) (string, error) {
	i := slices.IndexFunc(t.Requests, func(r Request) bool { return r.ID == requestID })
	switch {
	case i < 0:
		return "", Errorf(ErrNotFound, "task %s has no waiting request %q", t.ID, requestID).then(ActionStatus)
	case t.Requests[i].Kind == RequestAmend:
		return "", invalidf("%s is an amendment, which changes no file; its Edits say what it changes", requestID)
	case requestID == t.meta.Approvals.ProtectID:
		return t.meta.Approvals.ProtectTree, nil
	}
	return t.Requests[i].Fingerprint, nil
}

// readChanges fills in res, and with it any end of the comparison that is still open.
func readChanges(ctx context.Context, c *call, res *DiffResult) error {
	var missing error
	if res.To != "" {
		res.From = cmp.Or(res.From, c.task.Published.Commit)
		changes, err := c.history().Diff(ctx, res.From, res.To)
		if err == nil {
			res.Changes, res.InGit = changes, true
			return nil
		}
		missing = Errorf(ErrNotFound, "the content %.12s of task %s cannot be compared here; it may not have been published, or git may have collected it (%w)", res.To, c.id, err)
	}
	seen, err := c.preview(ctx)
	// A tree that git has collected may still be what the work tree holds.
	if missing != nil && (seen.Tree != res.To || res.From != c.task.Work.Base) {
		return missing
	}
	res.From, res.To, res.Changes = cmp.Or(res.From, seen.head.Commit), seen.Tree, seen.changes
	return err
}

// Origin returns the commit to compare with to see all that the task has done: the one
// that it began from, or for a branch task the latest of its base that it contains.
func (t Task) Origin() string {
	if len(t.Closures) == 0 {
		return t.Work.Base
	}
	return cmp.Or(t.meta.Sync.Synced, t.Closures[0].Base)
}
