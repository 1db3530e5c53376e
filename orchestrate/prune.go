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
	// Trashed has the ignored work of each work tree that had any.
	Trashed []task.Trash
	// Kept says what stays although the task has no more use for it, and why.
	Kept []string
}

// Prune removes, from the whole pool, what no task needs and what holds nothing
// unmerged: the worktrees of subtasks that are over, and the work tree, branch and
// refs of a branch task that has landed or was cancelled. Where machines share the pool, it also removes
// old publications, and this machine's copy of a task that has moved. Ignored work goes to a
// [task.Trash]. With dryRun it only says what it would do.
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
		// Publications go last, since pruning is what notices that a task has landed.
		withdrawn, err := o.coordinator.PrunePublications(ctx, res.TaskID, dryRun)
		res.Removed = append(res.Removed, withdrawn...)
		if err != nil {
			res.Kept = append(res.Kept, "its old publications stay: "+err.Error())
		}
		if len(res.Removed)+len(res.Trashed)+len(res.Kept) > 0 {
			results = append(results, res)
		}
	}
	return results, errors.Join(err, ctx.Err())
}

func (o *Orchestrator) prune(ctx context.Context, res *PruneResult, dryRun bool) error {
	current, err := o.tasks.Get(ctx, res.TaskID)
	if err != nil {
		return err
	}
	if o.worktrees != nil && !isElsewhere(current) {
		if err := o.pruneWorktrees(ctx, current.Task, res, dryRun); err != nil {
			return err
		}
	}
	removal, err := o.coordinator.Prune(ctx, res.TaskID, dryRun)
	res.Removed = append(res.Removed, removal.Removed...)
	res.addTrash(removal.Trash)
	return err
}

func (res *PruneResult) addTrash(trash task.Trash) {
	if len(trash.Paths) > 0 {
		res.Trashed = append(res.Trashed, trash)
	}
}

func (o *Orchestrator) pruneWorktrees(ctx context.Context, t task.Task, res *PruneResult, dryRun bool) error {
	unused, err := o.unusedWorktrees(ctx, t)
	if err != nil || len(unused) == 0 {
		return err
	}
	var left []WorktreeID
	if !dryRun {
		retired, err := o.retireUnused(ctx, t)
		if err != nil {
			return err
		}
		for _, r := range retired {
			res.Kept = append(res.Kept, r.leftovers()...)
			res.addTrash(r.trash)
		}
		left, err = o.unusedWorktrees(ctx, t)
		if err != nil {
			return err
		}
	}
	for _, name := range unused {
		w, err := o.worktrees.Worktree(repoOf(t), name)
		if err != nil || slices.Contains(left, name) {
			continue
		}
		if dryRun {
			paths, err := w.IgnoredWork(ctx)
			if err != nil {
				return err
			}
			res.addTrash(task.Trash{From: w.Dir(), Paths: paths})
		}
		res.Removed = append(res.Removed, w.Dir())
	}
	if len(left) > 0 {
		return fmt.Errorf("all else stays until the worktree of subtask %s can go", left[0].SubtaskID)
	}
	return nil
}
