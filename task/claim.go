package task

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/plan"
)

const defaultLeaseSeconds = 30 * 60

func (t Task) leasesDue(profile string, now time.Time) bool {
	return !t.Status.Finished() && slices.ContainsFunc(t.Work.Plan.All(), func(s Subtask) bool { return s.LeaseDue(profile, now) })
}

// updateLeases renews the profile's leases, and frees the subtasks whose lease
// has run out. For the profile "" it renews none.
func (t Task) updateLeases(profile string, now time.Time) (_ Task, events []Event) {
	if !t.leasesDue(profile, now) {
		return t, nil
	}
	p := t.Work.Plan.Clone()
	for i := range p.Subtasks {
		switch s := &p.Subtasks[i]; {
		case !s.LeaseDue(profile, now):
		case s.Claim.Until.After(now):
			s.Claim.Until = now.Add(s.Claim.Lease())
		default:
			s.Status, s.Failure = SubtaskPending, fmt.Sprintf("attempt %d was not reported on before its lease ran out", s.Claim.Attempt)
			events = append(events, t.event(now, subtaskEvent(*s, EventLeaseExpired, SubtaskInProgress)))
		}
	}
	return t.withPlan(p), events
}

// claim hands out a subtask. It returns its index, and what the claimant should know.
func (t Task) claim(req ClaimRequest, profile string, now time.Time) (_ Task, _ []Event, i int, warnings []string, err error) {
	if err := t.checkWorkable(); err != nil {
		return t, nil, 0, nil, err
	}
	t, events := t.updateLeases(profile, now)
	i, err = t.toClaim(req.SubtaskID)
	if err != nil {
		return t, nil, 0, nil, err
	}
	p := t.Work.Plan.Clone()
	s := &p.Subtasks[i]
	if waiting := p.Unsettled(s.DependsOn); len(waiting) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s depends on unfinished subtasks: %s", s.ID, text.List(waiting, 5)))
	}
	s.InWorktree = s.InWorktree || req.InWorktree
	switch {
	case s.Status.Settled():
		return t, nil, 0, nil, Errorf(ErrConflict, "subtask %s is %s; set it to pending to do it again", s.ID, s.Status).then(ActionPlanUpdate)
	case !s.Held() || req.Driver && s.Claim.Driver:
	case s.Claim.Profile != profile || s.Claim.Driver != req.Driver:
		return t, nil, 0, nil, errHeldByAnother(*s)
	default:
		warnings = append(warnings, fmt.Sprintf("%s was already dispatched; this is the same attempt, %d", s.ID, s.Claim.Attempt))
		return t.withPlan(p), events, i, warnings, nil
	}
	s.Status = SubtaskInProgress
	s.Claim = plan.Claim{Attempt: s.Claim.Attempt + 1, Profile: profile, Driver: req.Driver, LeaseSeconds: cmp.Or(req.LeaseSeconds, defaultLeaseSeconds)}
	s.Claim.Until = now.Add(s.Claim.Lease())
	event := Event{Kind: EventDispatch, SubtaskID: s.ID, Attempt: s.Claim.Attempt, InWorktree: &s.InWorktree}
	return t.withPlan(p), append(events, t.event(now, event)), i, warnings, nil
}

func (t Task) toClaim(id string) (int, error) {
	if p := t.Work.Plan; id == "" && p != nil {
		ready := p.Ready()
		if len(ready) == 0 {
			return 0, errNoneReady(p)
		}
		id = ready[0].ID
	}
	return t.subtask(id)
}

func errNoneReady(p *plan.Plan) error {
	var open []string
	for _, s := range p.Subtasks {
		if s.Status == SubtaskInProgress || s.Status == SubtaskFailed {
			open = append(open, fmt.Sprintf("%s (%s)", s.ID, s.Status))
		}
	}
	if len(open) == 0 {
		return Errorf(ErrBlocked, "no subtask is ready, and %d are pending", p.Count(SubtaskPending)).then(ActionStatus)
	}
	return Errorf(ErrBlocked, "no subtask is ready: %d pending, and open are %s; report on one of those, or name it to take it up", p.Count(SubtaskPending), text.List(open, 5)).then(ActionStatus)
}

func errHeldByAnother(s Subtask) error {
	holder := "profile " + s.Claim.Profile
	if s.Claim.Driver {
		holder = "the task's driver"
	}
	if s.Status.Settled() {
		return Errorf(ErrConflict, "subtask %s was finished by %s, in attempt %d", s.ID, holder, s.Claim.Attempt).then(ActionStatus)
	}
	return Errorf(ErrConflict, "subtask %s is held by %s, in attempt %d, until %s; take another", s.ID, holder, s.Claim.Attempt, s.Claim.Until.Format(time.RFC3339)).then(ActionStatus)
}

// reportable returns the index of the subtask that req is about, if its sender may report on it.
func (t Task) reportable(req UpdateSubtaskRequest, profile string) (int, error) {
	if all := plan.SubtaskStatuses(); !slices.Contains(all, req.Status) {
		return 0, invalidf("status: %q is not one of %s", req.Status, text.List(all, len(all)))
	}
	if err := cmp.Or(checkText("context", req.Report, maxText), t.checkWorkable(), t.checkAtStep(cmp.Or(req.StepID, t.StepID))); err != nil {
		return 0, err
	}
	i, err := t.subtask(req.SubtaskID)
	if err != nil {
		return 0, err
	}
	switch s := t.Work.Plan.Subtasks[i]; {
	case req.Attempt != 0 && req.Attempt != s.Claim.Attempt:
		return 0, Errorf(ErrConflict, "attempt: subtask %s is at attempt %d, not %d, so this report does not count; stop working on it", s.ID, s.Claim.Attempt, req.Attempt).then(ActionStatus)
	case req.Attempt == 0 && s.Claim.Attempt > 0 && s.Claim.Profile != profile && (s.Held() || s.Status == SubtaskDone && req.Status != SubtaskPending):
		return 0, errHeldByAnother(s)
	case req.Attempt == 0 && req.Status == SubtaskDone && s.Claim.Driver && s.Held():
		return 0, errHeldByAnother(s)
	case req.Attempt == 0 && req.Status == SubtaskDone && s.Claim.Attempt > 1 && s.Claim.Profile != profile:
		return 0, Errorf(ErrConflict, "subtask %s has passed to profile %s, so this report does not count; dispatch it again to take it over", s.ID, s.Claim.Profile).then(ActionDispatch)
	case req.Attempt != 0 && s.Status.Settled() && req.Status != s.Status:
		return 0, Errorf(ErrConflict, "subtask %s is %s already; to reopen it, leave attempt out", s.ID, s.Status).then(ActionStatus)
	}
	return i, nil
}
