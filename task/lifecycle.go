package task

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/rules"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/spec"
)

// A Pause is a break in the work.
type Pause struct {
	ExecutionID string `json:"execution_id"`
	Reason      string `json:"reason,omitempty"`
	// Notes are for whoever resumes the task.
	Notes string    `json:"notes,omitempty"`
	At    time.Time `json:"at"`
}

const maxRelated = 32

// newTask returns a task at its first step, not yet tied to a repository.
func newTask(req CreateRequest, holder string, now time.Time) (Task, []Event) {
	t := Task{
		ID: req.ID, Name: req.Name, Description: req.Description, Status: Active,
		CreatedAt: now, Phases: req.Phases, Verification: req.Verification, Workdir: req.Workdir, BaseBranch: req.BaseBranch, Holder: holder,
	}
	for _, rule := range rules.Builtin() {
		// SagTask injects rules only into a task that has these stubs.
		t.Rules = append(t.Rules, rules.Override{ID: rule.ID})
	}
	t = t.enter(spec.Flatten(req.Phases)[0], "", "")
	return t, []Event{t.event(now, Event{Kind: EventCreate})}
}

// withBase makes HEAD the base of a step that has none.
func (t Task) withBase(head repo.Head, firstBranch, ignoreRules string) Task {
	if t.Work.Base != "" {
		return t
	}
	t.Work.Base, t.Branch, t.meta.Approvals.IgnoreRules = head.Commit, head.Branch, ignoreRules
	if t.meta.FirstBranch == "" {
		t.meta.FirstBranch = firstBranch
	}
	return t
}

func (t Task) pause(reason, notes string, now time.Time) (Task, []Event, error) {
	if err := t.checkActive(); err != nil {
		return t, nil, err
	}
	salt := sha256.Sum256(fmt.Append(nil, t.ID, len(t.executions), now))
	id := fmt.Sprintf("exec-%s-%x", now.Format("20060102-150405"), salt[:3])
	t.Status, t.Pause = Paused, &Pause{ExecutionID: id, Reason: reason, Notes: notes, At: now}
	t.executions = with(t.executions, id)
	return t, []Event{t.event(now, Event{Kind: EventPause, Reason: reason})}, nil
}

func (t Task) resume(now time.Time) (Task, []Event, error) {
	if t.Status != Paused {
		return t, nil, t.checkActive()
	}
	t.Status, t.Pause = Active, nil
	return t, []Event{t.event(now, Event{Kind: EventResume})}, nil
}

func (t Task) cancel(req CancelRequest, now time.Time) (Task, []Event, error) {
	if err := t.checkUnsettled(); err != nil {
		return t, nil, err
	}
	return t.end(Cancelled), []Event{t.event(now, Event{Kind: EventCancel, Actor: req.Actor, Reason: req.Reason})}, nil
}

func (t Task) end(status Status) Task {
	t.Status, t.Pause, t.Requests = status, nil, nil
	t.meta.Approvals = approvals{}
	return t.withdraw(RequestAmend)
}

func (t Task) relate(id string) (Task, error) {
	switch {
	case id == t.ID:
		return t, invalidf("related_task_id: a task cannot be related to itself")
	case slices.Contains(t.Related, id):
		return t, nil
	case len(t.Related) >= maxRelated:
		return t, invalidf("related_task_id: a task can have %d related tasks; remove one first", maxRelated)
	}
	t.Related = with(t.Related, id)
	return t, nil
}

func (t Task) unrelate(id string) (Task, error) {
	if !slices.Contains(t.Related, id) {
		return t, Errorf(ErrNotFound, "related_task_id: task %s is not related to %q", t.ID, id).then(ActionStatus)
	}
	t.Related = without(t.Related, func(related string) bool { return related == id })
	return t, nil
}

func (t Task) stepBranch() string {
	return branchOfStep(spec.PhaseStep{PhaseID: t.PhaseID, Step: t.Step()})
}

// checkBranch admits the current step's own branch, and names that are not ours.
func (t Task) checkBranch(name string) error {
	top, _, _ := strings.Cut(strings.ToLower(name), "/")
	switch {
	case !ident.Branch(name):
		return invalidf("branch_name: %q is not a usable name; join letters, digits, -, _ and single dots with /", text.Head(name, 80))
	case (top == "step" || top == "worktree") && name != t.stepBranch():
		return invalidf("branch_name: %q would collide with the branches of steps and worktrees; choose a name outside step/ and worktree/", name)
	}
	return t.placement().checkBranch(t, name)
}

// checkOnBranch refuses a HEAD that has left the task's branch.
func (t Task) checkOnBranch(head repo.Head) error {
	if head.Branch == t.Branch && head.Branch != "" {
		return nil
	}
	at := "on branch " + head.Branch
	if head.Branch == "" {
		at = "detached"
	}
	return Errorf(ErrConflict, "HEAD is %s, but task %s works on %q; check that out again, or move the task with branch", at, t.ID, t.Branch)
}

func branchOfStep(s spec.PhaseStep) string { return "step/" + s.PhaseID + "/" + s.ID }
