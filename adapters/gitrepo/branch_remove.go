package gitrepo

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
)

func (b *branchRepo) Remove(ctx context.Context, branch string, dryRun bool) (r task.Removal, err error) {
	w, err := b.worktree(branch)
	if err := cmp.Or(err, checkBranch(branch)); err != nil {
		return r, err
	}
	refs, err := w.main.git.run(ctx, "for-each-ref", "--format=%(refname)", b.keptPrefix(), headsPrefix+branch)
	if err != nil {
		return r, err
	}
	if err := b.checkRemovable(ctx, w); err != nil {
		return r, err
	}
	removed := strings.Fields(refs)
	if exists(b.dir) {
		removed = slices.Insert(removed, 0, b.dir)
	}
	if dryRun {
		paths, err := w.IgnoredWork(ctx)
		if len(paths) > 0 {
			r.Trash = task.Trash{From: b.dir, Paths: paths}
		}
		r.Removed = removed
		return r, err
	}
	if c, err := w.open(ctx); err == nil { // otherwise it is gone, or was given up before
		if err := w.giveUp(ctx, c); err != nil {
			return r, err
		}
	}
	r.Trash, err = w.remove(ctx)
	if err != nil {
		return r, err
	}
	r.Removed = removed
	fspath.RemoveIfEmpty(b.dir + subtasksSuffix) // it stays if a subtask's worktree is left in it
	var commands strings.Builder
	for ref := range strings.FieldsSeq(refs) {
		commands.WriteString("delete " + ref + "\n")
	}
	_, err = w.main.changingRefs(headsPrefix+branch, b.keptPrefix(), "packed-refs").withStdin(commands.String()).run(ctx, "update-ref", "--stdin")
	return r, err
}

// checkRemovable refuses to pull the branch from under a person, or to delete work that only a submodule here has.
func (b *branchRepo) checkRemovable(ctx context.Context, w *worktree) error {
	trees, err := w.main.listWorktrees(ctx)
	for _, tree := range trees {
		if tree.branch == w.branch && !sameDir(tree.dir, b.dir) {
			return task.Errorf(task.ErrConflict, "branch %s is checked out in %s", w.branch, tree.dir)
		}
	}
	c, openErr := w.open(ctx)
	if err != nil || openErr != nil { // one that cannot be opened has no submodules to ask
		return err
	}
	submodules, err := c.submodulesIn(ctx, "HEAD")
	return cmp.Or(err, c.checkNestedFiles(ctx, submodules), c.checkNestedCommits(ctx, submodules, b.project.dir))
}
