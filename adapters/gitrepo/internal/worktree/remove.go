package worktree

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// Retire commits any work that is left in a subtask's worktree, and removes the worktree. It deletes the branch if the
// task has merged it, and otherwise reports that it is kept. Ignored work goes to the trash.
func (w *Worktree) Retire(ctx context.Context, message string) (kept bool, trash repo.Trash, err error) {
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

// salvage commits any work, even with conflicts, and begins the removal. It reports whether the branch exists.
func (w *Worktree) salvage(ctx context.Context, message string) (hasBranch bool, err error) {
	c, err := w.open(ctx)
	if err != nil { // it is gone, or its removal has begun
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
	return true, w.beginRemoval(ctx, c)
}

func (w *Worktree) dropIfMerged(ctx context.Context) (kept bool, err error) {
	if merged, err := w.main.Contains(ctx, "HEAD", git.HeadsPrefix+w.branch); err != nil || !merged {
		return true, err
	}
	return false, w.main.DeleteBranch(ctx, w.branch)
}

// Remove removes a branch task's worktree, its branch and the refs that it kept. Ignored work goes to the trash. With
// dryRun it only reports what it would do.
func (w *Worktree) Remove(ctx context.Context, dryRun bool) (r repo.Removal, err error) {
	if err := git.CheckBranch(w.branch); err != nil {
		return r, err
	}
	refs, err := w.main.Git.Run(ctx, "for-each-ref", "--format=%(refname)", w.owner.KeptPrefix(), git.HeadsPrefix+w.branch)
	if err != nil {
		return r, err
	}
	if err := w.checkRemovable(ctx); err != nil {
		return r, err
	}
	removed := strings.Fields(refs)
	if git.Exists(w.Dir()) {
		removed = slices.Insert(removed, 0, w.Dir())
	}
	if dryRun {
		paths, err := w.IgnoredWork(ctx)
		if len(paths) > 0 {
			r.Trash = repo.Trash{From: w.Dir(), Paths: paths}
		}
		r.Removed = removed
		return r, err
	}
	if c, err := w.open(ctx); err == nil { // otherwise it is gone, or its removal has begun
		if err := w.beginRemoval(ctx, c); err != nil {
			return r, err
		}
	}
	r.Trash, err = w.remove(ctx)
	if err != nil {
		return r, err
	}
	r.Removed = removed
	fspath.RemoveIfEmpty(w.Dir() + subtasksSuffix) // it stays if a subtask's worktree is left in it
	var commands strings.Builder
	for ref := range strings.FieldsSeq(refs) {
		commands.WriteString("delete " + ref + "\n")
	}
	prog := w.main.ChangingRefs(git.HeadsPrefix+w.branch, w.owner.KeptPrefix(), "packed-refs")
	_, err = prog.WithStdin(commands.String()).Run(ctx, "update-ref", "--stdin")
	return r, err
}

// checkRemovable refuses if a person has the branch checked out elsewhere, or if a submodule here has work that exists
// nowhere else.
func (w *Worktree) checkRemovable(ctx context.Context) error {
	trees, err := w.main.ListWorktrees(ctx)
	for _, tree := range trees {
		if tree.Branch == w.branch && !git.SameDir(tree.Dir, w.Dir()) {
			return task.Errorf(task.ErrConflict, "branch %s is checked out in %s", w.branch, tree.Dir)
		}
	}
	c, openErr := w.open(ctx)
	if err != nil || openErr != nil { // one that cannot be opened has no submodules to ask
		return err
	}
	submodules, err := c.SubmodulesIn(ctx, "HEAD")
	if err != nil {
		return err
	}
	if err := c.checkNestedFiles(ctx, submodules); err != nil {
		return err
	}
	return c.checkNestedCommits(ctx, submodules, w.project)
}

// beginRemoval plans the removal of a worktree whose work is committed, and deletes its notes. From then on a missing
// file is not taken for an edit, and everything that is not in the plan may be deleted.
func (w *Worktree) beginRemoval(ctx context.Context, c *openWorktree) error {
	paths, err := c.ignoredWork(ctx)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(c.GitDir)
	if err != nil {
		return err
	}
	defer root.Close()
	if len(paths) == 0 {
		err = root.RemoveAll(trashPlanName) // an earlier try may have left one
	} else {
		err = trashPlan{Folder: w.newTrashFolder(), Paths: paths}.save(root)
	}
	if err != nil {
		return err
	}
	return root.Remove(notesName)
}

// remove deletes a worktree that has no notes, either because it was never completed or because beginRemoval has run.
// The directory goes last, so that its presence shows a removal to be unfinished.
func (w *Worktree) remove(ctx context.Context) (trash repo.Trash, err error) {
	entries, _ := os.ReadDir(w.Dir()) // the directory may not exist
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == ".git" || filename.IsLitter(entry.Name()) })
	l, err := w.at.Locate()
	linked := err == nil && w.belongs(l)
	if len(entries) > 0 && !linked {
		return trash, task.Errorf(task.ErrCorrupt, "%s is no longer a worktree of the task's repository; "+
			"save what you need from it, and remove it", w.Dir())
	}
	if notes := filepath.Join(l.GitDir, notesName); linked && git.Exists(notes) {
		return trash, task.Errorf(task.ErrFailed, "the worktree %s may hold work, but %s cannot be read; check its permissions, "+
			"and try again", w.Dir(), notes)
	}
	if linked {
		trash, err = w.fillTrash(l)
		if err != nil {
			return trash, err
		}
	}
	for _, entry := range entries {
		if err := os.RemoveAll(filepath.Join(w.Dir(), entry.Name())); err != nil {
			return trash, err
		}
	}
	if linked {
		if err := w.main.WhileSharing(ctx, "worktrees", func() error { return os.RemoveAll(l.GitDir) }); err != nil {
			return trash, err
		}
	}
	return trash, os.RemoveAll(w.Dir())
}
