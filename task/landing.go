package task

import (
	"fmt"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/repo"
)

// A Landing says how far a completed branch task is on the way to its base.
type Landing struct {
	// At is when the task was seen to have landed, and zero until then.
	At time.Time `json:"at,omitzero"`
	// Commit is the merge that put it on the base. It is empty if someone else made that.
	Commit string `json:"commit,omitempty"`
	// Signer names who signed the content that landed or was proposed, if there are signers.
	Signer string `json:"signer,omitempty"`
	// PullRequest is the URL of the one that was opened, and Declined is set if it was closed without a merge.
	PullRequest string `json:"pull_request,omitempty"`
	Declined    bool   `json:"closed,omitempty"`
	// Seen is a commit of the base that had the work when the task landed.
	Seen string `json:"seen,omitempty"`
	// Lost is set if the base does not have the work, although the task landed or its pull request was merged.
	// At is then zero. Waived is set once a person has said that this is as it should be.
	Lost   bool `json:"lost,omitempty"`
	Waived bool `json:"waived,omitempty"`
}

// Done reports whether the task has landed.
func (l Landing) Done() bool { return !l.At.IsZero() }

func (t Task) awaitsLanding() bool {
	return t.isBranchTask() && t.Status == Completed && !t.Landing.Done()
}

// lastClosure is for a task that is completed, or has been.
func (t Task) lastClosure() Closure {
	if n := len(t.Closures); n > 0 {
		return t.Closures[n-1]
	}
	return Closure{}
}

func (t Task) checkLandable() error {
	switch t.Status {
	case Completed:
		return nil
	case Cancelled:
		return t.checkUnfinished()
	default:
		return Errorf(ErrBlocked, "task %s is at step %s, and only a completed task can land", t.ID, t.StepID).then(ActionStatus)
	}
}

func (t Task) landingNeed() Need {
	switch l := t.Landing; {
	case l.Declined:
		return Need{Kind: NeedStuck, Since: t.UpdatedAt, Message: "its pull request " + l.PullRequest + " was closed without a merge; reopen that or the task, or cancel the task"}
	case l.PullRequest != "":
		return Need{Kind: NeedLand, Since: t.lastClosure().At, Message: "its pull request " + l.PullRequest + " is open"}
	}
	return Need{Kind: NeedLand, Since: t.lastClosure().At, Message: "it is completed, and can land on " + t.BaseBranch}
}

// landed records what has happened in git, so it refuses nothing, not even a task that was cancelled meanwhile.
func landed(commit, tip string, by Actor) transition {
	return func(t Task, now time.Time) (Task, []Event, error) {
		t.Status, t.meta.Delivered, t.meta.Sync.Checking = Completed, len(t.Closures), false
		t.Landing = Landing{At: now, Commit: commit, Seen: tip, Signer: t.Landing.Signer, PullRequest: t.Landing.PullRequest}
		return t, []Event{t.event(now, Event{Kind: EventLand, Commit: commit, Actor: by, Reason: t.Landing.PullRequest})}, nil
	}
}

// signedBy adds to a transition the name of who signed what is delivered.
func signedBy(signer string, next transition) transition {
	return func(t Task, now time.Time) (Task, []Event, error) {
		t.Landing.Signer = signer
		return next(t, now)
	}
}

func withPullRequest(url string, state repo.PullRequestState) transition {
	return withEvent(Event{Kind: EventPullRequest, Reason: string(state) + " " + url}, func(t Task) (Task, error) {
		t.Landing = Landing{PullRequest: url, Declined: state == repo.PullRequestClosed, Signer: t.Landing.Signer}
		return t, nil
	})
}

// landingMessage is for the merge whose tree the landing's checks have passed on, with the given results.
func (t Task) landingMessage(tree string, results []check.Result, sandboxed bool) string {
	checks, last := t.checks(), t.lastClosure()
	c := Closure{PhaseID: last.PhaseID, StepID: last.StepID, Visit: t.meta.Visit, Fingerprint: tree, Outcome: Unchecked}
	if checks.Required() {
		c.Outcome, c.Checks = Proven, checks.Digest()
	}
	c.Doubts = strings.Join(check.Proof{Results: results}.Cautions(), "; ")
	r := c.record(t.ID)
	r.Partial, r.Kind, r.Checks, r.Sandboxed = false, evidence.Landing, recordOfChecks(checks), sandboxed && checks.Required()
	// Tools that lint commit messages pass over a subject of this form.
	return withTrailers(text.Brief(fmt.Sprintf("Merge %s into %s: %s", t.Branch, t.BaseBranch, t.Name), 200), r.Trailers())
}
