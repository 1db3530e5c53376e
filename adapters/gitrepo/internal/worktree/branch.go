package worktree

import (
	"cmp"
	"context"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/checkout"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/task/repo"
)

// SyncState reports the unresolved conflicts of a branch task whose work began at start and is now at head, and how
// far it is behind its base.
func (w *Worktree) SyncState(ctx context.Context, start, head string) (s repo.SyncState, err error) {
	c, err := w.open(ctx)
	if err := cmp.Or(git.CheckIDs(start), err); err != nil {
		return s, err
	}
	merging, err := c.MergeHead(ctx)
	s.Merging = merging != ""
	if err == nil && s.Merging {
		s.Unresolved, err = c.readConflicts(ctx)
	}
	if err != nil {
		return s, err
	}
	marked, err := c.markersIn(ctx, "", c.Conflicts)
	if err != nil {
		return s, err
	}
	s.Unresolved = git.Union(s.Unresolved, marked)
	b, err := w.owner.Base(ctx)
	if err != nil {
		return s, err
	}
	s.Synced, s.Behind, err = b.Fork(ctx, head, start, cmp.Or(merging, start))
	return s, err
}

// Restart checks out commit on the given branch, and protects the old commit from garbage collection. The old
// branch is deleted if it is another one of the task's own.
func (w *Worktree) Restart(ctx context.Context, branch, commit string, byProducts []repo.File) error {
	c, err := w.open(ctx)
	if err := cmp.Or(err, git.CheckIDs(commit), git.CheckBranch(branch)); err != nil {
		return err
	}
	err = c.whileSwitching(ctx, branch, commit, byProducts, func(sw checkout.Switcher, s checkout.Switch) error {
		err := c.WithIndexOf(ctx, s.From, func(prog git.Program, _ string) error { return sw.Write(ctx, prog, s) })
		if err != nil {
			return err
		}
		tip, err := c.Tip(ctx, branch)
		if err != nil {
			return err
		}
		if err := w.owner.keep(ctx, c.Repo, s.From); err != nil {
			return err
		}
		if err := c.SetBranch(ctx, branch, tip, commit); err != nil {
			return err
		}
		if err := c.SetHead(ctx, branch); err != nil {
			return err
		}
		return c.ResetIndex(ctx)
	})
	if err != nil || w.branch == branch || !strings.HasPrefix(w.branch, "longhaul/"+w.owner.TaskID) {
		return err
	}
	return c.DeleteBranch(ctx, w.branch)
}
