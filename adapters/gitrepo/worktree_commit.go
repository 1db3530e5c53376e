package gitrepo

import (
	"context"
	"path/filepath"

	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
)

func (w *worktree) Commit(ctx context.Context, message string) (unresolved []string, err error) {
	c, err := w.open(ctx)
	if err != nil {
		return nil, err
	}
	return w.commit(ctx, c, message)
}

// A draft is the commit that a worktree's present content would make.
type draft struct {
	head       task.Head
	tree       string
	submodules []submodule
	// merged is the commit whose merge has stopped, if any, and unresolved the files of its open conflicts.
	merged     string
	unresolved []string
}

func (w *worktree) draft(ctx context.Context, c *checkout) (d draft, err error) {
	d.head, err = c.Head(ctx)
	if err != nil {
		return d, err
	}
	if d.head.Branch != w.branch {
		return d, task.Errorf(task.ErrConflict, "the worktree %s has left its branch; check out %s there, with the work on it", w.Dir(), w.branch)
	}
	d.merged, err = c.mergeHead(ctx)
	if err == nil && d.merged != "" {
		d.unresolved, err = c.noteConflicts(ctx)
	}
	if err != nil {
		return d, err
	}
	snapshot, err := c.snapshot(ctx, c.ByProducts)
	if err != nil {
		return d, err
	}
	if err := w.checkNestedWork(ctx, c, snapshot.submodules); err != nil {
		return d, err
	}
	marked, err := c.markersIn(ctx, snapshot.Tree, c.Conflicts)
	d.tree, d.submodules, d.unresolved = snapshot.Tree, snapshot.submodules, union(d.unresolved, marked)
	return d, err
}

func (d draft) empty() bool { return d.tree == d.head.Tree && d.merged == "" }

// record commits a draft, unless it is empty, and brings the index up to date.
func (c *checkout) record(ctx context.Context, d draft, message string) error {
	if !d.empty() {
		commit, err := c.commitMerge(ctx, task.Commit{Parent: d.head.Commit, Tree: d.tree, Message: message}, d.merged)
		if err != nil {
			return err
		}
		if err := c.setBranch(ctx, d.head.Branch, d.head.Commit, commit.ID); err != nil {
			return err
		}
	}
	_, err := c.changingCheckout(d.head.Branch).run(ctx, "reset", "--quiet") // which also ends the merge
	return err
}

func (w *worktree) commit(ctx context.Context, c *checkout, message string) (unresolved []string, err error) {
	d, err := w.draft(ctx, c)
	if err != nil {
		return nil, err
	}
	if len(d.unresolved) > 0 {
		return d.unresolved, nil
	}
	if err := c.checkCommittable(ctx, d.tree, d.merged != ""); err != nil {
		return nil, err
	}
	return nil, c.record(ctx, d, message)
}

// salvage puts any work on the branch, conflicts and all, and gives up the checkout. It reports whether there is a branch.
func (w *worktree) salvage(ctx context.Context, message string) (hasBranch bool, err error) {
	c, err := w.open(ctx)
	if err != nil { // it is gone, or was given up before
		tip, err := w.main.Tip(ctx, w.branch)
		return tip != "", err
	}
	d, err := w.draft(ctx, c)
	if err == nil && !d.empty() {
		err = c.record(ctx, d, message)
	}
	if err == nil {
		err = c.checkNestedCommits(ctx, d.submodules, w.project)
	}
	if err != nil {
		return true, err
	}
	return true, w.giveUp(ctx, c)
}

func (w *worktree) Retire(ctx context.Context, message string) (kept bool, trash task.Trash, err error) {
	kept, err = w.salvage(ctx, message)
	if err == nil && kept {
		kept, err = w.dropIfMerged(ctx)
	}
	if err != nil {
		return kept, trash, err
	}
	trash, err = w.remove(ctx)
	if err != nil {
		return kept, trash, err
	}
	step := filepath.Dir(w.Dir())
	fspath.RemoveIfEmpty(step)
	fspath.RemoveIfEmpty(filepath.Dir(step))
	return kept, trash, nil
}

func (w *worktree) dropIfMerged(ctx context.Context) (kept bool, err error) {
	if merged, err := w.main.Contains(ctx, "HEAD", headsPrefix+w.branch); err != nil || !merged {
		return true, err
	}
	return false, w.main.deleteBranch(ctx, w.branch)
}
