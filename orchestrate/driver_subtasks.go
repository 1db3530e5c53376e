package orchestrate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/longhaul/longhaul/orchestrate/internal/brief"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
)

// pollInterval is how often a driver renews its leases and looks for subtasks that others have released.
const pollInterval = time.Second

// An attempt is how one try at a subtask ended.
type attempt struct {
	subtaskID string
	// failure is the agent's failure, after which the subtask can be tried again. err ends the run.
	failure string
	err     error
}

// runPlan hands out subtasks until all are settled, or none that is left can be done.
func (r *run) runPlan(ctx context.Context) (outcome RunResult, err error) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	ended := make(chan attempt)
	running, history := map[string]bool{}, map[string]*failureLog{}
	for {
		var elsewhere bool
		if err == nil && outcome.Stop == "" {
			var next []string
			next, elsewhere, err = r.nextSubtasks(ctx, running)
			for _, id := range next {
				running[id], history[id] = true, cmp.Or(history[id], &failureLog{})
				repeated := history[id].repeated()
				go func() { ended <- r.attempt(ctx, id, repeated) }()
			}
		}
		// Work in flight is always seen to its end, so that none of it is lost.
		if len(running) == 0 && (!elsewhere || err != nil) {
			return outcome, err
		}
		select {
		case <-ticker.C:
			if res, getErr := r.tasks.Get(ctx, r.taskID); getErr == nil {
				// The leases are renewed even after an error, because the agents in flight are still working.
				leaseErr := r.keepOwnLeases(ctx, res.Task, len(running))
				err = cmp.Or(err, ctx.Err(), leaseErr)
			}
		case a := <-ended:
			delete(running, a.subtaskID)
			err = cmp.Or(err, a.err)
			if a.failure == "" {
				continue
			}
			r.progressf(a.subtaskID, "failed: %s", a.failure)
			if reason := history[a.subtaskID].failed(a.failure, r.opts.Attempts); reason != "" && outcome.Stop == "" {
				outcome = RunResult{GaveUp, "subtask " + a.subtaskID + " " + reason}
			}
		}
	}
}

// keepOwnLeases renews the leases while the driver has agents running. It must not do so while it only waits,
// because that would keep alive the claim of a dead holder with the same profile.
func (r *run) keepOwnLeases(ctx context.Context, t task.Task, running int) error {
	if running == 0 {
		return nil
	}
	if err := r.tasks.KeepLeases(ctx, t); !errors.Is(err, task.ErrUnavailable) {
		return err
	}
	return nil // the next tick tries again
}

// nextSubtasks returns the subtasks to start now, and reports whether someone else holds any.
func (r *run) nextSubtasks(ctx context.Context, running map[string]bool) (next []string, elsewhere bool, err error) {
	res, err := retryUnavailable(ctx, r, func() (task.Result, error) { return r.tasks.Get(ctx, r.taskID) })
	t := res.Task
	err = cmp.Or(ctx.Err(), err, requireHolder(res))
	if err != nil || t.StepID != r.stepID || t.Status != task.Active {
		return nil, false, err
	}
	workers := r.opts.Workers
	if t.Step().Methodology.Type == methodology.PlanExecute {
		workers = 1
	}
	available, held := r.coordinator.Schedule(t)
	for _, s := range held {
		r.await(s)
	}
	for _, s := range available {
		if !running[s.ID] && len(running)+len(next) < workers {
			next = append(next, s.ID)
		}
	}
	unsettled := slices.ContainsFunc(t.Work.Plan.All(), func(s task.Subtask) bool { return !s.Status.Settled() })
	if unsettled && len(running)+len(next)+len(held) == 0 {
		return nil, false, task.Errorf(task.ErrInvalid, "the subtasks of step %s depend on each other in a cycle; skip one", r.stepID)
	}
	return next, len(held) > 0, nil
}

type heldClaim struct {
	subtaskID string
	attempt   int
}

func (r *run) await(s task.Subtask) {
	if claim := (heldClaim{s.ID, s.Claim.Attempt}); !r.awaited[claim] {
		r.awaited[claim] = true
		r.progressf(s.ID, "held by profile %s; waiting for its report, or until its lease runs out at %s", s.Claim.Profile,
			s.Claim.Until.Format(time.RFC3339))
	}
}

func (r *run) attempt(ctx context.Context, id string, repeated bool) attempt {
	d, err := retryUnavailable(ctx, r, func() (DispatchResult, error) {
		return r.dispatch(ctx, DispatchRequest{
			ClaimRequest: task.ClaimRequest{TaskID: r.taskID, SubtaskID: id}, Worktree: true,
			Progress: r.checking(id),
		}, true, repeated)
	})
	if errors.Is(err, task.ErrConflict) && d.Subtask.ID == "" {
		return attempt{subtaskID: id} // someone else got there first
	}
	r.warn(id, d.Warnings)
	if err != nil {
		return attempt{subtaskID: id, err: err}
	}
	req := task.UpdateSubtaskRequest{
		TaskID: r.taskID, StepID: d.Task.StepID, SubtaskID: id, Attempt: d.Subtask.Claim.Attempt, Status: task.SubtaskDone,
		Progress: r.checking(id),
	}
	// If an earlier driver got as far as the merge, the agent's work is done and must not be done twice.
	if !d.Subtask.Merging {
		r.progressf(id, "an agent is working (attempt %d)", req.Attempt)
		reply, failure, stopped := r.ask(ctx, assignment{job: brief.Work, subtaskID: id, dir: d.Worktree, brief: d.Brief})
		if _, spent := errors.AsType[budgetError](stopped); spent {
			stopped = r.releaseClaim(ctx, d, stopped)
		}
		if stopped != nil {
			return attempt{subtaskID: id, err: stopped}
		}
		if failure != "" {
			err = errors.New(failure)
		}
		req.Report, req.NoChangeReason = text.Tail(reply.Account(), 2000), reply.NoChangeReason
	}
	if err == nil {
		var report ReportResult
		report, err = retryUnavailable(ctx, r, func() (ReportResult, error) { return r.Report(ctx, req) })
		r.warn(id, report.Warnings)
		if err == nil {
			r.progressf(id, "merged")
			return attempt{subtaskID: id}
		}
	}
	if ctx.Err() != nil || errors.Is(err, task.ErrUnavailable) {
		return attempt{subtaskID: id, err: cmp.Or(ctx.Err(), err)}
	}
	req.Status, req.Report = task.SubtaskFailed, err.Error()
	if _, err := r.Report(ctx, req); errors.Is(err, task.ErrConflict) {
		return attempt{subtaskID: id} // it was settled or taken over meanwhile
	} else if err != nil {
		return attempt{subtaskID: id, err: err}
	}
	return attempt{subtaskID: id, failure: req.Report}
}
