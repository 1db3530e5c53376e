package task

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task/metrics"
	"github.com/longhaul/longhaul/task/plan"
)

const (
	maxSubtasks = 10_000
	maxPlanText = 8 << 20 // every update of the task writes all of it
)

func throughputOf(p *plan.Plan) metrics.Throughput {
	return metrics.Throughput{Total: len(p.All()), Done: p.Count(SubtaskDone), Failed: p.Count(SubtaskFailed)}
}

func (t Task) withPlan(p plan.Plan) Task {
	t.Work.Plan = &p
	t.meta.Totals = t.meta.Totals.WithSubtasks(t.key(), throughputOf(&p))
	return t
}

// plan adds subtasks to the step's plan. Without any, it starts from the
// template of the step's method.
func (t Task) plan(req PlanRequest, now time.Time) (Task, error) {
	if err := t.checkWorkable(); err != nil {
		return t, err
	}
	p := plan.Plan{Granularity: cmp.Or(req.Granularity, methodology.Medium), CreatedAt: now}
	template, err := t.Step().Methodology.Template(p.Granularity)
	if err != nil {
		return t, invalidf("%w", err)
	}
	added := slices.Clone(req.Subtasks)
	if t.Work.Plan != nil {
		p = *t.Work.Plan
		if len(added) == 0 {
			return t, Errorf(ErrExists, "step %s already has a plan; give subtasks to add to it, or skip those that are not needed", t.StepID).then(ActionStatus)
		}
	}
	if len(added) == 0 {
		added = plan.FromTemplate(template)
	}
	if total := len(p.Subtasks) + len(added); total > maxSubtasks {
		return t, invalidf("subtasks: %d is over the limit of %d for one step", total, maxSubtasks)
	}
	if err := plan.Admit(p.Subtasks, added); err != nil {
		return t, asInvalid(err)
	}
	p.Subtasks = with(p.Subtasks, added...)
	size := 0
	for _, s := range p.Subtasks {
		size += len(s.Title) + len(s.Context) + len(strings.Join(s.Commands, "")) + len(strings.Join(s.DependsOn, ""))
	}
	if size > maxPlanText {
		return t, invalidf("subtasks: the plan would have %d bytes of text, over the limit of %d MiB; put long material in files", size, maxPlanText>>20)
	}
	return t.withPlan(p), nil
}

func (t Task) subtask(id string) (int, error) {
	if t.Work.Plan == nil {
		return 0, Errorf(ErrNotFound, "step %s has no plan; make one first", t.StepID).then(ActionPlan)
	}
	i := slices.IndexFunc(t.Work.Plan.Subtasks, func(s Subtask) bool { return s.ID == id })
	if i < 0 {
		return 0, Errorf(ErrNotFound, "subtask_id: the plan of step %s has no subtask %q", t.StepID, id).then(ActionStatus)
	}
	return i, nil
}

func (t Task) updateSubtask(i int, req UpdateSubtaskRequest, now time.Time) (Task, []Event) {
	p := t.Work.Plan.Clone()
	s := &p.Subtasks[i]
	var events []Event
	old := s.Status
	s.Status, s.Merging = req.Status, false
	switch {
	case s.Status == old:
	case s.Status.Settled(), s.Status == SubtaskFailed:
		events = append(events, t.event(now, subtaskEvent(*s, EventSubtaskComplete, old)))
	default:
		events = append(events, t.event(now, subtaskEvent(*s, EventSubtaskUpdate, old)))
	}
	// Why a driver's attempt failed is for the next attempt, not for those who build on the result.
	if req.Status != SubtaskFailed || !s.Claim.Driver {
		s.Result = text.Tail(strings.Trim(s.Result+"\n"+req.Report, "\n"), maxText)
	}
	switch req.Status {
	case SubtaskDone, SubtaskSkipped:
		// A skipped subtask's work stays on its branch, to be merged if it is done after all.
		s.InWorktree, s.Failure = s.InWorktree && req.Status == SubtaskSkipped, ""
	case SubtaskFailed:
		s.Failure = text.Head(cmp.Or(req.Report, s.Failure), maxFinding)
	case SubtaskInProgress:
		if s.Claim.Attempt > 0 {
			s.Claim.Until = now.Add(s.Claim.Lease())
		}
	default:
	}
	return t.withPlan(p), events
}

// subtaskEvent tells how s has changed from the status old.
func subtaskEvent(s Subtask, kind EventKind, old SubtaskStatus) Event {
	return Event{Kind: kind, SubtaskID: s.ID, Attempt: s.Claim.Attempt, OldStatus: old, NewStatus: s.Status}
}
