package task

import (
	"context"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/repo"
)

// Prune removes the work tree, the branch and the refs of a branch task that has
// landed or was cancelled, and names them. Ignored work goes to a [Trash]. With dryRun it only names them. If they
// hold work that the base lacks, the error matches [ErrConflict]. Of a task that has moved to
// another machine it removes the old copy, and for any other it does nothing. The worktrees of its subtasks must be retired first.
func (co Coordinator) Prune(ctx context.Context, taskID string, dryRun bool) (removed repo.Removal, err error) {
	res, err := co.tasks.Get(ctx, taskID)
	if err == nil && !res.isHere() {
		return co.discardOldCopy(ctx, res.Task, dryRun)
	}
	if err != nil || !res.Task.isBranchTask() || !res.Task.Status.Finished() {
		return repo.Removal{}, err
	}
	_, err = co.tasks.withBaseLock(ctx, taskID, func(Task) error { return nil }, func(b branchCall) error {
		removed, err = b.prune(ctx, dryRun)
		return err
	})
	return removed, err
}

// collectOldCopy removes what a task left here when it moved to another machine.
func (co Coordinator) collectOldCopy(ctx context.Context, taskID string, dryRun bool) (removed repo.Removal, err error) {
	_, err = co.tasks.withTask(ctx, taskID, func(c *call) error {
		if !c.task.settled() || !c.hasOldCopy(ctx) {
			return nil
		}
		if err := c.relocate(ctx); err != nil {
			return err
		}
		b, err := c.onBranch()
		if err != nil {
			return err
		}
		return c.withBareLock(ctx, func() error {
			if _, err := b.branch.BaseTip(ctx, true); err != nil {
				return err
			}
			removed, err = b.remove(ctx, dryRun)
			return err
		})
	})
	return removed, err
}

// hasOldCopy also finds a work tree whose removal was cut off. That no longer exists for a task, but still has a HEAD.
func (c *call) hasOldCopy(ctx context.Context) bool {
	if c.repo.Exists() {
		return true
	}
	_, err := c.repo.Head(ctx)
	return err == nil
}

func (b branchCall) prune(ctx context.Context, dryRun bool) (repo.Removal, error) {
	present, err := b.branch.Remove(ctx, b.task.Branch, true)
	if err != nil || len(present.Removed) == 0 {
		return repo.Removal{}, err
	}
	next, err := b.findLanding(ctx)
	if err == nil && dryRun {
		b.task, _, err = next(b.task, b.now())
	} else if err == nil {
		err = b.update(ctx, next)
	}
	if err == nil && b.task.Status == Completed && b.task.Landing.Lost {
		return repo.Removal{}, Errorf(ErrConflict, "branch %s stays, because %s", b.task.Branch, b.task.undelivered().Message)
	}
	if err != nil || !b.task.settled() {
		return repo.Removal{}, err
	}
	return b.remove(ctx, dryRun)
}

func (b branchCall) remove(ctx context.Context, dryRun bool) (repo.Removal, error) {
	if err := b.checkNothingUnmerged(ctx); err != nil {
		return repo.Removal{}, err
	}
	return b.branch.Remove(ctx, b.task.Branch, dryRun)
}

// checkNothingUnmerged refuses a finished task whose work tree or branch holds anything that the base lacks.
func (b branchCall) checkNothingUnmerged(ctx context.Context) error {
	if err := b.checkCommitted(ctx); err != nil {
		return err
	}
	tips, err := b.baseTips(ctx, false)
	if err != nil {
		return err
	}
	branch, err := b.history().Tip(ctx, b.task.Branch)
	if err != nil {
		return err
	}
	var head repo.Head // another branch may be checked out, and both must have nothing to lose
	if b.repo.Exists() {
		head, err = b.repo.Head(ctx)
	}
	if err != nil {
		return err
	}
	for _, commit := range slices.Compact([]string{branch, head.Commit}) {
		if err := b.checkMerged(ctx, tips, commit); err != nil {
			return err
		}
	}
	return nil
}

// checkCommitted refuses a work tree that has uncommitted changes.
func (b branchCall) checkCommitted(ctx context.Context) error {
	if !b.repo.Exists() {
		return nil
	}
	seen, err := preview(ctx, b.repo, Task{meta: metadata{ByProducts: b.task.meta.ByProducts}})
	if len(seen.changes) > 0 {
		return Errorf(ErrConflict, "%s has uncommitted changes (%s); move or undo them first", b.repo.Dir(), text.List(paths(seen.changes), 5))
	}
	return err
}

// checkMerged compares content, since checkpoints and commits that were squashed or rebased are not in the base themselves.
func (b branchCall) checkMerged(ctx context.Context, tips []string, commit string) error {
	if commit == "" {
		return nil
	}
	for _, tip := range tips {
		if found, err := b.branch.FindWork(ctx, tip, "", commit); err != nil || found == repo.WorkPresent {
			return err
		}
	}
	return Errorf(ErrConflict, "branch %s has work that is not on %s; merge it, or delete the branch and %s by hand", b.task.Branch, b.task.BaseBranch, b.repo.Dir())
}
