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
	var intact task.Snapshot // a by-product that someone has edited is work, and must not be replaced
	if len(c.ByProducts) > 0 {
		intact, err = c.Snapshot(ctx, c.ByProducts)
		if err != nil {
			return nil, err
		}
	}
	conflicts, err = c.merge(ctx, w.branch, commit, "Merge the task's latest work", intact.Omitted)
	if err == nil {
		_, err = c.fillSubmodules(ctx, w.project) // the checks will tell of one that is missing
	}
	return conflicts, err
}

// changedSinceFork names, in order, the files that tip has changed since it parted from other.
func (c cli) changedSinceFork(ctx context.Context, other, tip string) ([]string, error) {
	fork, err := c.git.run(ctx, "merge-base", other, tip)
	if err != nil {
		return nil, err
	}
	var out strings.Builder
	err = c.diffTree(ctx, &out, fork, tip, "--name-only", "--no-renames", "-z")
	return union(records(out.String()), nil), err
}

// noteConflicts remembers the unmerged files, because git forgets them once they
// are added. It returns those that nobody has touched since the merge.
func (c *checkout) noteConflicts(ctx context.Context) (untouched []string, err error) {
	untouched, err = c.readConflicts(ctx)
	if err != nil {
		return nil, err
	}
	return untouched, c.save()
}

// readConflicts is noteConflicts in memory. Being untouched is the only sign of a conflict in a binary or a deleted file.
func (c *checkout) readConflicts(ctx context.Context) (untouched []string, err error) {
	out, err := c.git.run(ctx, "ls-files", "--unmerged", "-z")
	if err != nil {
		return nil, err
	}
	if c.AsMerged == nil {
		c.AsMerged = map[string]string{}
	}
	unmerged := unmergedPaths(records(out))
	for _, path := range unmerged {
		data, _ := os.ReadFile(filepath.Join(c.dir, path)) // it may be one that a side deleted
		sum := sha256.Sum256(data)
		if digest := hex.EncodeToString(sum[:]); c.AsMerged[path] == "" || c.AsMerged[path] == digest {
			c.AsMerged[path], untouched = digest, append(untouched, path)
		}
	}
	c.Conflicts = union(c.Conflicts, unmerged)
	return untouched, nil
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

// markersIn returns those of paths that have conflict markers in a tree, or with "" on the disk.
func (c *checkout) markersIn(ctx context.Context, tree string, paths []string) (files []string, err error) {
	const batch = 200 // keeps a command line short
	// Without --text, an attribute could pass a file off as binary.
	grep := []string{"grep", "-l", "-z", "--text", "-E", "--no-color", "--no-recurse-submodules", "-e", `^(<{7,}|>{7,})( |$)`}
	for some := range slices.Chunk(paths, batch) {
		args := slices.Concat(grep, strings.Fields(tree), []string{"--"}, some)
		out, err := c.git.withEnv("GIT_LITERAL_PATHSPECS=1").run(ctx, args...)
		if err != nil && !isExitOne(err) {
			return nil, err
		}
		for _, match := range records(out) {
			files = append(files, strings.TrimPrefix(match, tree+":"))
		}
	}
	return files, nil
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
