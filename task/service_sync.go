package task

import (
	"cmp"
	"context"
	"errors"

	"github.com/longhaul/longhaul/internal/pure/merge"
)

// A SyncResult is the outcome of [Service.Sync].
type SyncResult struct {
	Result
	// Commits counts those of the base that the call merged.
	Commits int
	// Conflicts names the files that the agent must resolve.
	Conflicts []string
}

// Sync merges a branch task's base into its work tree, after fetching it if it is
// a remote's. Uncommitted work becomes a checkpoint first, and no closed step is
// rewritten. The task is then under the policy that the base has.
//
// What git's own merge brings is not the step's: it is in no diff, and trips no
// glob. A merge of the base that someone makes by hand counts the same. If there
// are conflicts, the error matches [ErrConflict] and they are left in the files.
// Their resolution is the step's, and the next call concludes the merge.
func (s *Service) Sync(ctx context.Context, id string) (res SyncResult, err error) {
	res.Result, err = s.withTask(ctx, id, func(c *call) error {
		b, err := c.onBranch()
		if err != nil {
			return err
		}
		return c.withLock(ctx, func() error {
			if err := c.prepareForWork(ctx); err != nil {
				return err
			}
			m := &baseMerge{branchCall: b}
			err := merge.Run(ctx, m, 1)
			res.Commits = m.merged
			if conflict, ok := errors.AsType[*merge.ConflictError](err); ok {
				res.Conflicts = conflict.Files
				return Errorf(ErrConflict, "%s", c.task.describeConflicts(conflict.Files)).then(c.task.afterResolving())
			}
			return err
		})
	})
	return res, err
}

// A baseMerge is the [merge.Direction] from the base into a task.
type baseMerge struct {
	branchCall
	merged int
}

func (m *baseMerge) Upstream(ctx context.Context) (string, error) { return m.branch.BaseTip(ctx, true) }

func (m *baseMerge) Update(ctx context.Context, tip string) error {
	if unresolved := m.task.meta.Sync.Unresolved; len(unresolved) > 0 {
		return &merge.ConflictError{Files: unresolved, Earlier: true}
	}
	head, err := m.repo.Head(ctx)
	if err := cmp.Or(err, m.task.checkOnBranch(head)); err != nil {
		return err
	}
	survey, err := m.branch.Survey(ctx, head.Commit)
	if err != nil || survey.Synced == tip {
		return err
	}
	byProducts := m.task.byProductFiles()
	err = merge.Update(
		func() ([]string, error) { return m.branch.Checkpoint(ctx, m.task.checkpointMessage(), byProducts) },
		func() ([]string, error) { return m.branch.Merge(ctx, tip, byProducts) })
	if _, conflicts := errors.AsType[*merge.ConflictError](err); err != nil && !conflicts {
		return err
	}
	m.merged = survey.Behind
	return cmp.Or(m.refresh(context.WithoutCancel(ctx)), err)
}

// Check only sets the work tree up, since the step's own checks are still to come.
func (m *baseMerge) Check(ctx context.Context) (changed bool, err error) {
	if err := m.requireSetUp(ctx); err != nil {
		m.warnf("%s is merged, but %v", m.task.BaseBranch, err)
	}
	return false, ctx.Err()
}

func (*baseMerge) Deliver(context.Context, string) (moved bool, err error) { return false, nil }
