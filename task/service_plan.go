package task

import (
	"cmp"
	"context"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/spec"
)

// A PlanRequest makes or extends the current step's plan.
type PlanRequest struct {
	TaskID string
	// Subtasks are added as pending, by their ID, Title, Context, DependsOn and
	// Commands. One without an ID gets st-<n>. If there are none, the plan is
	// the template of the step's method.
	Subtasks []Subtask
	// Granularity chooses the template. Empty means medium.
	Granularity methodology.Granularity
}

// Plan adds subtasks to the current step. It refuses unknown dependencies and cycles.
func (s *Service) Plan(ctx context.Context, req PlanRequest) (Result, error) {
	return s.updateTask(ctx, req.TaskID, func(t Task, now time.Time) (Task, []Event, error) {
		before := len(t.Work.Plan.All())
		t, err := t.plan(req, now)
		return t, []Event{t.event(now, Event{Kind: EventPlan, Reason: "add " + text.Count(len(t.Work.Plan.All())-before, "subtask")})}, err
	})
}

// A ClaimRequest asks for a subtask to work on.
type ClaimRequest struct {
	TaskID string
	// SubtaskID is empty for the next one that is ready.
	SubtaskID string
	// LeaseSeconds is how long the claim outlasts its holder. Zero means 30 minutes.
	LeaseSeconds int
	// InWorktree is for an orchestrator that gives the subtask a worktree. Only [Coordinator.FinishMerge] then makes it done.
	InWorktree bool
	// Driver says that the caller is the task's only driver, which takes over an earlier driver's claims at once.
	Driver bool
}

// A SubtaskResult is a subtask as a call left it.
type SubtaskResult struct {
	Result
	Subtask Subtask
	// Checks holds the results of its commands, if they ran.
	Checks []check.Result
}

// Claim hands a subtask to exactly one caller. Package orchestrate adds the
// worktree and the brief.
//
// Another profile's claim is an [ErrConflict], and the same profile gets its own
// back. The holder's later calls renew the lease; anyone's frees it once it has
// run out.
func (s *Service) Claim(ctx context.Context, req ClaimRequest) (res SubtaskResult, err error) {
	if req.LeaseSeconds < 0 || req.LeaseSeconds > spec.MaxTimeoutSeconds {
		return res, invalidf("lease_seconds: must be from 1 to %d", spec.MaxTimeoutSeconds)
	}
	res.Result, err = s.withRecoveredTask(ctx, req.TaskID, func(c *call) error {
		var i int
		var warnings []string
		err := c.update(ctx, func(t Task, now time.Time) (_ Task, events []Event, err error) {
			t, events, i, warnings, err = t.claim(req, s.caller.Profile, now)
			return t, events, err
		})
		if err == nil {
			res.Subtask, c.warnings = c.task.Work.Plan.Subtasks[i], append(c.warnings, warnings...)
		}
		return err
	})
	return res, err
}

// KeepLeases does for t's leases what any call on the task would. It is for
// signs of life that are no calls, such as turns, and does no I/O unless a lease
// is half gone.
func (s *Service) KeepLeases(ctx context.Context, t Task) error {
	if !t.leasesDue(s.caller.Profile, s.now()) {
		return nil
	}
	_, err := s.withTask(ctx, t.ID, func(c *call) error { return c.updateLeases(ctx) })
	return err
}

func (c *call) updateLeases(ctx context.Context) error {
	renewing := c.caller.Profile
	if c.forPerson {
		renewing = ""
	}
	if !c.task.leasesDue(renewing, c.now()) || c.task.meta.Closing != nil {
		return nil
	}
	return c.owner.ifHolder(func() error {
		return c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			t, events := t.updateLeases(renewing, now)
			return t, events, nil
		})
	})
}

// An UpdateSubtaskRequest reports on a subtask.
type UpdateSubtaskRequest struct {
	TaskID string
	// StepID, if set, must be the current step.
	StepID    string
	SubtaskID string
	// Attempt, if set, must be the latest.
	Attempt int
	Status  SubtaskStatus
	// Report is added to the subtask's Result. For a failure it says why.
	Report string
	// NoChangeReason is for a driver's claim, where Report does not count as
	// the reason why a worktree has no change.
	NoChangeReason string
	// Progress, if set, is called before each command.
	Progress func(Progress)
}

// UpdateSubtask sets the status of a subtask of the current step. It is done
// only if its commands pass; if not, the error matches [ErrBlocked]. One that is
// in a worktree is done through package orchestrate, which merges it.
func (s *Service) UpdateSubtask(ctx context.Context, req UpdateSubtaskRequest) (res SubtaskResult, err error) {
	res.Result, err = s.withRecoveredTask(ctx, req.TaskID, func(c *call) error {
		i, err := c.task.reportable(req, s.caller.Profile)
		if err != nil {
			return err
		}
		subtask := c.task.Work.Plan.Subtasks[i]
		if req.Status == SubtaskDone && subtask.Status != SubtaskDone {
			if subtask.InWorktree {
				return Errorf(ErrUnsupported, "subtask %s has a worktree, which this host cannot merge", subtask.ID)
			}
			res.Checks, err = checkSubtask(ctx, c, subtask, req.Progress)
			if err != nil {
				return err
			}
		}
		return recordReport(ctx, c, req, subtask, &res)
	})
	return res, err
}

func checkSubtask(ctx context.Context, c *call, s Subtask, progress func(Progress)) ([]check.Result, error) {
	if len(s.Commands) == 0 {
		return nil, nil
	}
	if err := c.ensureBase(ctx); err != nil {
		return nil, err
	}
	step := c.task.Step()
	run, err := checkRun{call: c, step: step, subtaskID: s.ID, progress: progress}.inWorkTree(ctx, step.Verification.Scripts(s.Commands))
	if err != nil {
		return nil, err
	}
	err = c.update(context.WithoutCancel(ctx), withoutEvents(func(t Task) (Task, error) {
		t, _, _ = t.recordByProducts(run.footprint, step.ID)
		return t, nil
	}))
	if changed := run.footprint.Changed; len(changed) > 0 {
		c.warnf("%s changed while the subtask's commands ran, so only the step's checks judge that content", text.List(changed, 5))
	}
	return run.results, cmp.Or(run.err, err, checkFailure("subtask "+s.ID+" is not done", ActionPlanUpdate, run.results))
}

// recordReport stores a report, unless the subtask has changed hands since it was checked.
func recordReport(ctx context.Context, c *call, req UpdateSubtaskRequest, checked Subtask, res *SubtaskResult) error {
	req.StepID = cmp.Or(req.StepID, c.task.StepID)
	record := func(t Task, now time.Time) (Task, []Event, error) {
		i, err := t.reportable(req, c.caller.Profile)
		if err != nil {
			return t, nil, err
		}
		if s := t.Work.Plan.Subtasks[i]; s.Claim.Attempt != checked.Claim.Attempt {
			return t, nil, errHeldByAnother(s)
		}
		t, events := t.updateSubtask(i, req, now)
		res.Subtask = t.Work.Plan.Subtasks[i]
		return t, events, nil
	}
	if req.Status == SubtaskDone {
		return publishThenUpdate(ctx, c, record)
	}
	return c.update(ctx, record)
}
