package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/longhaul/longhaul/task"
)

func (b *branchRepo) Remove(ctx context.Context, branch string, dryRun bool) (removed []string, err error) {
	w, err := b.worktree(branch)
	if err := cmp.Or(err, checkBranch(branch)); err != nil {
		return nil, err
	}
	refs, err := w.main.git.run(ctx, "for-each-ref", "--format=%(refname)", b.keptPrefix(), headsPrefix+branch)
	if err != nil {
		return nil, err
	}
	if exists(b.dir) {
		removed = append(removed, b.dir)
	}
	removed = append(removed, strings.Fields(refs)...)
	if err := b.checkRemovable(ctx, w); err != nil || dryRun {
		return removed, err
	}
	// From here on, files that are missing were removed by us, and are no work to keep.
	if err := os.Remove(filepath.Join(gitDirOf(b.dir), notesName)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	if err := w.remove(ctx); err != nil {
		return nil, err
	}
	_ = os.Remove(b.dir + subtasksSuffix) // it stays if a subtask's worktree is left in it
	var commands strings.Builder
	for ref := range strings.FieldsSeq(refs) {
		commands.WriteString("delete " + ref + "\n")
	}
	_, err = w.main.changingRefs(headsPrefix+branch, b.keptPrefix(), "packed-refs").withStdin(commands.String()).run(ctx, "update-ref", "--stdin")
	return removed, err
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
