package gitrepo

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task"
)

func (w *worktree) Merge(ctx context.Context, commit string) (conflicts []string, err error) {
	c, err := w.open(ctx)
	if err := errors.Join(err, checkIDs(commit)); err != nil {
		return nil, err
	}
	s, err := c.settings(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.clearMergeCollisions(ctx, commit); err != nil {
		return nil, err
	}
	_, mergeErr := withoutHooks(s.committer(c.changingCheckout(w.branch))).withConfig("gc.auto=0", "maintenance.auto=false", "merge.verifySignatures=false").
		run(ctx, "merge", "--quiet", "--ff", "--commit", "--no-squash", "--no-edit", "--message", "Merge the task's latest work", commit)
	if mergeErr == nil {
		return nil, nil
	}
	c.AsMerged = nil
	conflicts, err = c.noteConflicts(ctx)
	if len(conflicts) == 0 {
		return nil, errors.Join(mergeErr, err)
	}
	return conflicts, err
}

// clearMergeCollisions is clearCollisions for what merging a commit brings.
func (c *checkout) clearMergeCollisions(ctx context.Context, commit string) error {
	changes, err := c.Diff(ctx, "HEAD", commit)
	if err != nil || len(changes) == 0 {
		return err
	}
	// A file that only this side has removed does not come back.
	theirs, err := c.changedSinceFork(ctx, "HEAD", commit)
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, func(change task.Change) bool {
		_, arrives := slices.BinarySearch(theirs, change.Path)
		return change.Kind == task.Added && !arrives
	})
	var intact task.Snapshot
	if len(c.ByProducts) > 0 {
		intact, err = c.Snapshot(ctx, c.ByProducts)
		if err != nil {
			return err
		}
	}
	_, err = c.clearCollisions(ctx, changes, intact.Omitted)
	return err
}

// changedSinceFork names, in order, the files that tip has changed since it parted from other.
func (c cli) changedSinceFork(ctx context.Context, other, tip string) ([]string, error) {
	out, err := c.git.run(ctx, "diff", "--name-only", "--no-renames", "-z", other+"..."+tip, "--")
	return union(records(out), nil), err
}

// noteConflicts remembers the unmerged files, because git forgets them once they
// are added. It returns those that nobody has touched since the merge, which is
// the only sign of a conflict in a binary or a deleted file.
func (c *checkout) noteConflicts(ctx context.Context) (untouched []string, err error) {
	out, err := c.git.run(ctx, "diff-files", "--name-only", "--diff-filter=U", "-z")
	if err != nil {
		return nil, err
	}
	if c.AsMerged == nil {
		c.AsMerged = map[string]string{}
	}
	unmerged := slices.Compact(records(out))
	for _, path := range unmerged {
		data, _ := os.ReadFile(filepath.Join(c.dir, path)) // it may be one that a side deleted
		sum := sha256.Sum256(data)
		if digest := hex.EncodeToString(sum[:]); c.AsMerged[path] == "" || c.AsMerged[path] == digest {
			c.AsMerged[path], untouched = digest, append(untouched, path)
		}
	}
	c.Conflicts = union(c.Conflicts, unmerged)
	return untouched, c.save()
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// inheritConflicts notes the markers on a branch whose earlier worktree is gone, with its notes.
func (c *checkout) inheritConflicts(ctx context.Context, from, tip string) error {
	changed, err := c.changedSinceFork(ctx, from, tip)
	if err == nil {
		c.Conflicts, err = c.markersIn(ctx, tip, changed)
	}
	return err
}

func (c *checkout) markersIn(ctx context.Context, tree string, paths []string) (files []string, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	out, err := c.git.run(ctx, "grep", "-l", "-z", "-I", "-E", "--no-color", "-e", `^(<{7,}|>{7,})( |$)`, tree, "--")
	if isExitOne(err) {
		return nil, nil
	}
	for _, match := range records(out) {
		if path := strings.TrimPrefix(match, tree+":"); slices.Contains(paths, path) {
			files = append(files, path)
		}
	}
	return files, err
}

// checkNested refuses a tree that points at a commit of a nested repository,
// since that commit would be deleted with the worktree.
func (w *worktree) checkNested(ctx context.Context, c *checkout, tree string) error {
	files, err := c.listTree(ctx, tree)
	for path, id := range files {
		if !strings.HasPrefix(id, submoduleMode) || !exists(filepath.Join(c.dir, path, ".git")) {
			continue
		}
		base, err := w.main.git.run(ctx, "merge-base", "HEAD", headsPrefix+w.branch)
		if err != nil {
			return err
		}
		if known, _ := c.git.run(ctx, "rev-parse", "--verify", "--quiet", base+":"+path); fileID(submoduleMode, known) != id {
			return task.Errorf(task.ErrConflict, "%s is a repository of its own, whose commits cannot be merged; remove its .git to make it ordinary files, or move it out of the worktree", filepath.Join(c.dir, path))
		}
	}
	return err
}

// checkSubmodulesFollow refuses to move a submodule that is checked out at
// another commit, since the next snapshot would move it back.
func (c cli) checkSubmodulesFollow(ctx context.Context, from, to string) error {
	if !exists(filepath.Join(c.dir, ".gitmodules")) {
		return nil
	}
	changes, err := c.Diff(ctx, from, to)
	for _, change := range changes {
		commit, isSubmodule := strings.CutPrefix(change.ID, submoduleMode+":")
		dir := filepath.Join(c.dir, change.Path)
		if !isSubmodule || !exists(filepath.Join(dir, ".git")) {
			continue
		}
		if at, _ := c.git.in(dir).run(ctx, "rev-parse", "HEAD"); at != commit { // one that cannot be read is not there either
			return task.Errorf(task.ErrConflict, "the work moves the submodule %s, and a merge writes nothing into one; check out %.12s in %s, and try again", change.Path, commit, dir)
		}
	}
	return err
}

// Land changes the files before the branch. After a crash between the two, the
// work is uncommitted in the task's tree, where merging it again changes nothing.
func (w *worktree) Land(ctx context.Context, onto task.Head, byProducts []task.File, message string) error {
	tip, err := w.main.Tip(ctx, w.branch)
	if err != nil || tip == onto.Commit {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err := w.main.checkIdle(ctx); err != nil {
		return err
	}
	merge, err := w.main.commitMerge(ctx, task.Commit{Parent: onto.Commit, Tree: tip + "^{tree}", Message: message}, tip)
	if err != nil {
		return err
	}
	if err := w.main.checkSubmodulesFollow(ctx, onto.Commit, merge.ID); err != nil {
		return err
	}
	if err := w.main.switcher(forMerge).run(ctx, fileSwitch{Head: onto.Commit, From: onto.Commit, To: merge.ID}, byProducts); err != nil {
		return err
	}
	if err := w.main.setBranch(ctx, onto.Branch, onto.Commit, merge.ID); err != nil {
		return err
	}
	return w.main.resetIndex(ctx)
}
