package task

import (
	"context"
	"errors"
	"slices"

	"github.com/longhaul/longhaul/task/repo"
)

// PrunePublications deletes those of a task's publications that no machine needs, from the remote and
// from this machine, and names them. With dryRun it only names them. Any machine may call it at any time.
func (co Coordinator) PrunePublications(ctx context.Context, taskID string, dryRun bool) (removed []string, err error) {
	_, err = co.tasks.withTask(ctx, taskID, func(c *call) error {
		if c.task.Published.Commit == "" {
			return nil
		}
		if reachable, err := c.relocateIfCloned(ctx); err != nil || !reachable {
			return err
		}
		return c.withBareLock(ctx, func() error {
			all, err := c.owner.carrier.Publications(ctx, c.id, c.repo.Dir(), c.task.series())
			if err != nil {
				return err
			}
			unneeded := without(all, func(p repo.Publication) bool { return c.task.needs(p) || !c.isOurs(ctx, p) })
			if len(unneeded) > 0 && !dryRun {
				if err := c.owner.carrier.Withdraw(ctx, c.id, c.repo.Dir(), unneeded); err != nil {
					return err
				}
			}
			removed = convert(unneeded, func(p repo.Publication) string { return p.Ref })
			return nil
		})
	})
	return removed, err
}

// needs reports whether any machine may still fetch a publication.
//
// A parcel is sent before the task records it, under the number after the recorded one. So one
// that is on its way is kept, and a task that was read too long ago only keeps more than it must.
func (t Task) needs(p repo.Publication) bool {
	latest := t.Published
	switch {
	case p.Serial > latest.Serial:
		return true
	case p.Serial == 0 && latest.Serial == 0 && !t.settled(): // an earlier release may be at work, which numbers nothing
		return true
	case p.Serial != 0 && p.Serial != latest.Serial:
		return false
	}
	return t.needsLatestParcel() && slices.Contains(slices.Concat(latest.Tips(), t.latestWork().Tips()), p.Commit)
}

// needsLatestParcel is false once the work is in the base, or was given up before any step closed.
func (t Task) needsLatestParcel() bool {
	return !t.settled() || !t.Landing.Done() && len(t.Closures) > 0
}

// isOurs tells the task's publications from those of other tasks and pools. An earlier release did not mark them.
func (c *call) isOurs(ctx context.Context, p repo.Publication) bool {
	t := c.task
	if p.Serial != 0 || p.Commit == t.Published.Uncommitted {
		return true
	}
	if t.isBranchTask() { // any number of tasks begin from the same commit of a project
		return false
	}
	descends, _ := c.repo.Contains(ctx, p.Commit, t.Origin()) // one that this machine has never had is left to another
	return descends
}

// relocateIfCloned is relocate for a sweep of the pool. It reports whether this machine can reach the task's remote.
func (c *call) relocateIfCloned(ctx context.Context) (bool, error) {
	err := c.relocate(ctx)
	if errors.Is(err, ErrForbidden) {
		return false, nil
	}
	return err == nil && c.owner.carrier != nil, err
}

// discardOldCopy removes what a task left here when it moved to another machine, unless some of that was never published.
func (co Coordinator) discardOldCopy(ctx context.Context, t Task, dryRun bool) (removed repo.Removal, err error) {
	if t.Status != Cancelled { // what a cancelled task has published does not last
		_, err = co.tasks.withTask(ctx, t.ID, func(c *call) error {
			if !c.hasOldCopy(ctx) {
				return nil
			}
			if reachable, err := c.relocateIfCloned(ctx); err != nil || !reachable {
				return err
			}
			return c.withBareLock(ctx, func() (err error) {
				// A task that was paused here has not moved until another machine takes it.
				if t := c.task; c.owner.away() && t.Published.Commit != "" && t.meta.LastHolder != c.owner.machine {
					removed, err = c.owner.carrier.Discard(ctx, t.ID, c.repo.Dir(), t.Branch, dryRun)
				}
				return err
			})
		})
	}
	// Work that was never published may have reached the base some other way.
	if t.isBranchTask() && t.settled() && len(removed.Removed) == 0 {
		return co.collectOldCopy(ctx, t.ID, dryRun)
	}
	return removed, err
}
