package task

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task/metrics"
)

// A Plan splits the current step into subtasks. The step cannot close until
// each is done or skipped.
type Plan struct {
	Granularity methodology.Granularity `json:"granularity,omitempty"`
	CreatedAt   time.Time               `json:"created_at"`
	Subtasks    []Subtask               `json:"subtasks"`
}

// A Subtask is one part of a [Plan].
type Subtask struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	// Context is what whoever does it needs to know.
	Context string `json:"context,omitempty"`
	// DependsOn names subtasks that should be settled first.
	DependsOn []string `json:"depends_on,omitempty"`
	// Commands must pass before it counts as done. They run where the step's checks do.
	Commands []string `json:"commands,omitempty"`

	Status SubtaskStatus `json:"status"`
	// Result collects what was reported about it, a line for each report.
	Result string `json:"result,omitempty"`
	// Failure says why the last attempt did not succeed.
	Failure string `json:"failure,omitempty"`
	// Claim is the latest attempt, if there has been one.
	Claim Claim `json:"claim,omitzero"`
	// InWorktree is set while its work is in a worktree or on its branch, and Merging once that
	// work has been reported done and only the merge is left.
	InWorktree bool `json:"in_worktree,omitempty"`
	Merging    bool `json:"merging,omitempty"`
	// SetUp holds the setup commands that have passed in its worktree.
	SetUp []string `json:"set_up,omitempty"`
}

// A SubtaskStatus is a stage in a subtask's life.
type SubtaskStatus string

// The statuses of a subtask.
const (
	SubtaskPending    SubtaskStatus = "pending"
	SubtaskInProgress SubtaskStatus = "in_progress"
	SubtaskDone       SubtaskStatus = "done"
	SubtaskFailed     SubtaskStatus = "failed"
	SubtaskSkipped    SubtaskStatus = "skipped"
)

// SubtaskStatuses returns every status of a subtask.
func SubtaskStatuses() []SubtaskStatus {
	return []SubtaskStatus{SubtaskPending, SubtaskInProgress, SubtaskDone, SubtaskFailed, SubtaskSkipped}
}

// Settled reports whether the subtask needs no more work.
func (s SubtaskStatus) Settled() bool { return s == SubtaskDone || s == SubtaskSkipped }

const (
	maxSubtasks = 10_000
	maxPlanText = 8 << 20 // every update of the task writes all of it
)

// Count returns how many subtasks have a status. A nil Plan has none.
func (p *Plan) Count(status SubtaskStatus) int {
	n := 0
	for _, s := range p.All() {
		if s.Status == status {
			n++
		}
	}
	return n
}

// All returns the subtasks. A nil Plan has none.
func (p *Plan) All() []Subtask {
	if p == nil {
		return nil
	}
	return p.Subtasks
}

// Ready returns the pending subtasks whose dependencies are all settled.
func (p *Plan) Ready() []Subtask {
	return slices.DeleteFunc(p.unblocked(), func(s Subtask) bool { return s.Status != SubtaskPending })
}

// unblocked returns the subtasks that need work, and wait for no other.
func (p *Plan) unblocked() []Subtask {
	open := map[string]bool{}
	for _, s := range p.All() {
		open[s.ID] = !s.Status.Settled()
	}
	return slices.DeleteFunc(slices.Clone(p.All()), func(s Subtask) bool {
		return s.Status.Settled() || slices.ContainsFunc(s.DependsOn, func(id string) bool { return open[id] })
	})
}

// unsettled returns those of ids that still need work.
func (p *Plan) unsettled(ids []string) (open []string) {
	wanted := setOf(ids)
	for _, s := range p.Subtasks {
		if wanted[s.ID] && !s.Status.Settled() {
			open = append(open, s.ID)
		}
	}
	return open
}

func (p *Plan) clone() Plan {
	clone := *p
	clone.Subtasks = slices.Clone(p.Subtasks)
	return clone
}

func (p *Plan) throughput() metrics.Throughput {
	return metrics.Throughput{Total: len(p.All()), Done: p.Count(SubtaskDone), Failed: p.Count(SubtaskFailed)}
}

func (t Task) withPlan(p Plan) Task {
	t.Work.Plan = &p
	t.meta.Totals = t.meta.Totals.WithSubtasks(t.key(), p.throughput())
	return t
}

// plan adds subtasks to the step's plan. Without any, it starts from the
// template of the step's method.
func (t Task) plan(req PlanRequest, now time.Time) (Task, error) {
	if err := t.checkWorkable(); err != nil {
		return t, err
	}
	p := Plan{Granularity: cmp.Or(req.Granularity, methodology.Medium), CreatedAt: now}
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
		added = chain(template)
	}
	if total := len(p.Subtasks) + len(added); total > maxSubtasks {
		return t, invalidf("subtasks: %d is over the limit of %d for one step", total, maxSubtasks)
	}
	if err := admitSubtasks(p.Subtasks, added); err != nil {
		return t, err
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

// chain makes each part of a template depend on the one before.
func chain(template []methodology.Part) []Subtask {
	subtasks := make([]Subtask, len(template))
	for i, part := range template {
		subtasks[i] = Subtask{ID: subtaskID(i + 1), Title: part.Title, Context: part.Context}
		if i > 0 {
			subtasks[i].DependsOn = []string{subtaskID(i)}
		}
	}
	return subtasks
}

func subtaskID(n int) string { return fmt.Sprintf("st-%d", n) }

// admitSubtasks checks added against the subtasks that are there, makes each
// pending, and gives an id to each that has none.
func admitSubtasks(existing, added []Subtask) error {
	ids := uniqueIDs{}
	known := map[string]bool{}
	for _, s := range existing {
		ids[strings.ToLower(s.ID)], known[s.ID] = "the plan", true
	}
	for _, s := range added {
		known[s.ID] = true
	}
	serial := len(existing)
	for i := range added {
		s, at := &added[i], fmt.Sprintf("subtasks[%d]", i)
		for s.ID == "" {
			serial++
			if !known[subtaskID(serial)] {
				s.ID = subtaskID(serial)
			}
		}
		known[s.ID] = true
		*s = Subtask{ID: s.ID, Title: s.Title, Context: s.Context, DependsOn: s.DependsOn, Commands: s.Commands, Status: SubtaskPending}
		err := cmp.Or(checkID(at+".id", s.ID), ids.add(at+".id", s.ID),
			checkRequired(at+".title", s.Title, maxName), checkText(at+".context", s.Context, maxText),
			checkEach(at+".commands", s.Commands, checkCommand))
		if err != nil {
			return err
		}
	}
	for i, s := range added {
		for _, dependency := range s.DependsOn {
			if dependency == "" || !known[dependency] {
				return invalidf("subtasks[%d].depends_on: there is no subtask %q", i, dependency)
			}
		}
	}
	if cycle := findCycle(added); cycle != nil {
		return invalidf("subtasks: depends_on goes round in a cycle: %s", text.List(cycle, 10))
	}
	return nil
}

// findCycle returns the ids along a cycle of dependencies, or nil.
func findCycle(subtasks []Subtask) []string {
	dependencies := make(map[string][]string, len(subtasks))
	for _, s := range subtasks {
		dependencies[s.ID] = s.DependsOn
	}
	var path []string
	onPath, cleared := map[string]bool{}, map[string]bool{}
	var loops func(id string) bool
	loops = func(id string) bool {
		if onPath[id] {
			path = append(path[slices.Index(path, id):], id)
			return true
		}
		if cleared[id] {
			return false
		}
		path, onPath[id] = append(path, id), true
		if slices.ContainsFunc(dependencies[id], loops) {
			return true
		}
		path, onPath[id], cleared[id] = path[:len(path)-1], false, true
		return false
	}
	if slices.ContainsFunc(subtasks, func(s Subtask) bool { return loops(s.ID) }) {
		return path
	}
	return nil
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
	p := t.Work.Plan.clone()
	s := &p.Subtasks[i]
	var events []Event
	old := s.Status
	s.Status, s.Merging = req.Status, false
	switch {
	case s.Status == old:
	case s.Status.Settled(), s.Status == SubtaskFailed:
		events = append(events, t.event(now, s.event(EventSubtaskComplete, old)))
	default:
		events = append(events, t.event(now, s.event(EventSubtaskUpdate, old)))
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
			s.Claim.Until = now.Add(s.Claim.lease())
		}
	default:
	}
	return t.withPlan(p), events
}

// event tells how s has changed from the status old.
func (s Subtask) event(kind EventKind, old SubtaskStatus) Event {
	return Event{Kind: kind, SubtaskID: s.ID, Attempt: s.Claim.Attempt, OldStatus: old, NewStatus: s.Status}
}
