package task

import (
	"cmp"
	"context"
	"time"

	"github.com/longhaul/longhaul/internal/backstage"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// backstageCalls is what package orchestrate builds worktrees and merges on.
type backstageCalls struct{ *Service }

type door = backstage.Door[backstageCalls]

// ClaimAs is [Service.Claim] for a worktree or a driver.
func (s backstageCalls) ClaimAs(ctx context.Context, req ClaimRequest, taker backstage.Taker) (SubtaskResult, error) {
	return s.claim(ctx, req, taker)
}

// Release hands back a claim on which no work has begun. hasWorktree says
// whether the subtask has one all the same.
func (s backstageCalls) Release(ctx context.Context, id string, claimed Subtask, hasWorktree bool) (Result, error) {
	return s.change(ctx, id, quietly(func(t Task) (Task, error) {
		i, err := t.reportable(UpdateSubtaskRequest{SubtaskID: claimed.ID, Attempt: claimed.Claim.Attempt, Status: SubtaskPending}, s.caller.Profile)
		if err != nil {
			return t, err
		}
		p := t.Work.Plan.clone()
		// An earlier attempt may have left work in a worktree, which must still be merged.
		p.Subtasks[i].Status, p.Subtasks[i].InWorktree = SubtaskPending, hasWorktree || claimed.Claim.Attempt > 1
		return t.withPlan(p), nil
	}))
}

// ReserveMerge checks a report that a subtask is done, renews its lease, and
// sets [Subtask.Merging]. If the subtask is not in a worktree it only checks.
// A paused task is refused, but keeps the mark, so that the work is not done twice.
func (s backstageCalls) ReserveMerge(ctx context.Context, req UpdateSubtaskRequest) (res SubtaskResult, err error) {
	reserve := func(t Task, now time.Time) (Task, []Event, error) {
		resumed := t
		if t.Status == Paused {
			resumed.Status = Active
		}
		i, err := resumed.reportable(req, s.caller.Profile)
		if err != nil {
			return t, nil, err
		}
		if res.Subtask = t.Work.Plan.Subtasks[i]; !res.Subtask.InWorktree {
			return t, nil, nil
		}
		p := t.Work.Plan.clone()
		subtask := &p.Subtasks[i]
		subtask.Status, subtask.Merging, subtask.Claim.Until = SubtaskInProgress, true, now.Add(subtask.Claim.lease())
		res.Subtask = *subtask
		return t.withPlan(p), nil, nil
	}
	res.Result, err = s.do(ctx, req.TaskID, func(c *call) error {
		if err := c.restore(ctx); err != nil {
			return err
		}
		return c.update(ctx, reserve)
	})
	if err != nil {
		return res, err
	}
	return res, res.Task.running()
}

// CancelMerge undoes ReserveMerge, and keeps why for the next brief.
func (s backstageCalls) CancelMerge(ctx context.Context, req UpdateSubtaskRequest, why string) (Result, error) {
	return s.change(ctx, req.TaskID, quietly(func(t Task) (Task, error) {
		i, err := t.reportable(req, s.caller.Profile)
		if err != nil || !t.Work.Plan.Subtasks[i].Merging {
			return t, err
		}
		p := t.Work.Plan.clone()
		p.Subtasks[i].Merging, p.Subtasks[i].Failure = false, text.Head(why, maxFinding)
		return t.withPlan(p), nil
	}))
}

// FinishMerge calls land, and if that succeeds records the subtask as done. land
// runs under the repository's lock, and only if the report still counts, HEAD is
// the commit onto, and the work tree has not changed since. If it has, moved is
// set and nothing has happened.
func (s backstageCalls) FinishMerge(ctx context.Context, req UpdateSubtaskRequest, onto string, land func(onto Head, byProducts []File) error) (res SubtaskResult, moved bool, err error) {
	res.Result, err = s.inRepo(ctx, req.TaskID, func(c *call, head Head) error {
		i, err := c.task.reportable(req, s.caller.Profile)
		if err != nil {
			return err
		}
		if err := c.task.onBranch(head); err != nil {
			return err
		}
		snapshot, err := c.repo.Snapshot(ctx, c.task.byProductFiles())
		if moved = head.Commit != onto || snapshot.Tree != head.Tree; moved || err != nil {
			return err
		}
		if err := land(head, snapshot.Omitted); err != nil {
			return err
		}
		if after, err := c.repo.Head(ctx); err == nil && after.Tree == head.Tree {
			c.warnf("the worktree of subtask %s brought no change; if there was work to do, it may have been done in %s or another directory, or in files that git ignores", req.SubtaskID, c.repo.Dir())
		}
		return c.recordReport(context.WithoutCancel(ctx), req, c.task.Work.Plan.Subtasks[i], &res)
	}, "the subtask is merged")
	return res, moved, err
}

// Checkpoint commits any uncommitted work, without hooks, and returns the commit
// that holds the task's content.
func (s backstageCalls) Checkpoint(ctx context.Context, id string) (CommitResult, error) {
	return s.commit(ctx, id, "")
}

// StoreContent makes sure that git has the tree of the task's present content.
func (s backstageCalls) StoreContent(ctx context.Context, id string) error {
	_, err := s.read(ctx, id, func(c *call) error {
		_, err := c.repo.Snapshot(ctx, c.task.byProductFiles())
		return err
	})
	return err
}

// RunIn runs commands as the current step's checks would run, but in dir, which
// is a copy of the work tree. It records nothing.
func (s backstageCalls) RunIn(ctx context.Context, id, dir string, commands []string, progress func(Progress)) (results []CheckResult, err error) {
	_, err = s.read(ctx, id, func(c *call) error {
		run, err := c.checkRun(c.task.Step(), dir, progress)
		if err = cmp.Or(err, c.here()); err == nil {
			results, err = run.all(ctx, commands)
		}
		return err
	})
	return results, err
}

// CheckFailure returns a refusal that shows the first failure in results, or nil if there is none.
func (backstageCalls) CheckFailure(lead string, results []CheckResult) error {
	return checkFailure(lead, results)
}
