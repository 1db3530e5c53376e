package orchestrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/task"
)

// A PruneResult is the outcome of [Orchestrator.Prune] for one task.
type PruneResult struct {
	TaskID string
	// Removed names directories and refs.
	Removed []string
	// Kept says what stays although the task has no more use for it, and why.
	Kept []string
}

// Prune removes, from the whole pool, what no task needs and what holds nothing
// unmerged: the worktrees of subtasks that are over, and the work tree, branch and
// refs of a branch task that has landed or was cancelled. Ignored files go with
// their work tree. With dryRun it only says what it would remove.
func (o *Orchestrator) Prune(ctx context.Context, dryRun bool) (results []PruneResult, err error) {
	if err := o.checkInitialized(); err != nil {
		return nil, err
	}
	tasks, err := o.tasks.List(ctx)
	for _, summary := range tasks {
		res := PruneResult{TaskID: summary.ID}
		if summary.Status == task.Unreadable {
			continue
		}
		if err := o.prune(ctx, &res, dryRun); err != nil {
			res.Kept = append(res.Kept, err.Error())
		}
		if len(res.Removed)+len(res.Kept) > 0 {
			results = append(results, res)
		}
	}
	return results, errors.Join(err, ctx.Err())
}

func (o *Orchestrator) prune(ctx context.Context, res *PruneResult, dryRun bool) error {
	current, err := o.tasks.Get(ctx, res.TaskID)
	if err != nil || isElsewhere(current) {
		return err
	}
	if o.worktrees != nil {
		if err := o.pruneWorktrees(ctx, current.Task, res, dryRun); err != nil {
			return err
		}
	}
	removed, err := o.coordinator.Prune(ctx, res.TaskID, dryRun)
	res.Removed = append(res.Removed, removed...)
	return err
}

func (o *Orchestrator) pruneWorktrees(ctx context.Context, t task.Task, res *PruneResult, dryRun bool) error {
	unused, err := o.unusedWorktrees(ctx, t)
	if err != nil || len(unused) == 0 {
		return err
	}
	var left []WorktreeID
	if !dryRun {
		_, res.Kept = o.tidy(ctx, t)
		left, err = o.unusedWorktrees(ctx, t)
	}
	for _, name := range unused {
		if w, err := o.worktrees.Worktree(repoOf(t), name); err == nil && !slices.Contains(left, name) {
			res.Removed = append(res.Removed, w.Dir())
		}
	}
	if err == nil && len(left) > 0 {
		return fmt.Errorf("all else stays until the worktree of subtask %s can go", left[0].SubtaskID)
	}
	return err
}
