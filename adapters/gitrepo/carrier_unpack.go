package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// Unpack implements [task.Carrier]. HEAD moves last, so after a crash calling
// it again finishes the job.
func (r *Remote) Unpack(ctx context.Context, taskID, dir, branch string, p task.Parcel, byProducts []task.File) ([]string, error) {
	if err := cmp.Or(checkIDs(p.Commit, p.Fingerprint), checkBranch(branch), r.Fetch(ctx, taskID, dir, p)); err != nil {
		return nil, err
	}
	c, err := r.open(ctx, taskID, dir)
	if err != nil {
		return nil, err
	}
	return r.shipment(taskID, dir).unpack(ctx, c, branch, p, byProducts)
}

func (s shipment) unpack(ctx context.Context, c cli, branch string, p task.Parcel, byProducts []task.File) (kept []string, err error) {
	u := unpacking{cli: c, of: s, parcel: p, last: c.receipt()}
	u.head, err = c.Head(ctx)
	if err != nil && !errors.Is(err, task.ErrNotFound) {
		return nil, err
	}
	if err := c.switcher(forUnpack).undo(ctx); err != nil {
		return nil, err
	}
	err = u.run(ctx, branch, byProducts)
	return u.kept, err
}

// An unpacking replaces what a repository has checked out with a parcel.
type unpacking struct {
	cli
	of     shipment
	parcel task.Parcel
	last   receipt
	head   task.Head // zero in a new repository
	kept   []string
}

func (u *unpacking) run(ctx context.Context, branch string, byProducts []task.File) error {
	if err := u.checkIdle(ctx); err != nil {
		return err
	}
	withheld, err := u.withheldThatStay(ctx)
	if err != nil {
		return err
	}
	byProducts = slices.Concat(byProducts, withheld)
	now, err := u.Snapshot(ctx, slices.Concat(byProducts, u.last.ByProducts))
	if err != nil {
		return err
	}
	if own, err := u.ownChanges(ctx, now); err != nil {
		return err
	} else if len(own) > 0 {
		return task.Errorf(task.ErrConflict, "%s has changes that were never published (%s), so nothing was replaced; move those files away, or put them aside with git stash -u, and try again", u.dir, text.List(own, 5))
	}
	ctx = context.WithoutCancel(ctx)
	begun := u.last
	begun.Arriving = u.parcel.Fingerprint
	if err := writeJSON(u.receiptFile(), begun); err != nil {
		return err
	}
	if err := u.replaceWorktrees(ctx); err != nil {
		return err
	}
	if err := u.replaceFiles(ctx, now, byProducts); err != nil {
		return err
	}
	if u.head.Branch == "" && u.head.Commit != "" {
		if err := u.keep(ctx, "HEAD", u.head.Commit, u.parcel.Commit); err != nil {
			return err
		}
	}
	if err := u.moveBranch(ctx, branch, u.parcel.Commit); err != nil {
		return err
	}
	if err := u.replaceIndex(ctx); err != nil {
		return err
	}
	if err := u.setHead(ctx, branch); err != nil {
		return err
	}
	return writeJSON(u.receiptFile(), receipt{Parcel: u.parcel})
}

// withheldThatStay returns the files that the last parcel left behind, unless the new one has a file in their way.
func (u *unpacking) withheldThatStay(ctx context.Context) ([]task.File, error) {
	if len(u.last.Withheld) == 0 {
		return nil, nil
	}
	arriving, err := u.paths(ctx, u.parcel.Fingerprint)
	return slices.DeleteFunc(slices.Clone(u.last.Withheld), func(f task.File) bool {
		return slices.ContainsFunc(arriving, func(name string) bool {
			return strings.HasPrefix(name+"/", f.Path+"/") || strings.HasPrefix(f.Path, name+"/")
		})
	}), err
}

// ownChanges names the files whose content would be lost: it is not in the
// parcel, in HEAD, or in what this repository last sent or received.
func (u *unpacking) ownChanges(ctx context.Context, now task.Snapshot) ([]string, error) {
	changes, err := u.Diff(ctx, now.Tree, u.parcel.Fingerprint)
	if err != nil {
		return nil, err
	}
	atRisk := map[string]bool{}
	for _, change := range changes {
		atRisk[change.Path] = change.Kind != task.Added || u.head.Commit != ""
	}
	for _, safe := range []string{u.head.Tree, u.last.Fingerprint, u.last.Arriving} {
		differences, err := u.of.repo.Diff(ctx, now.Tree, safe)
		if err != nil {
			continue // there is none, or git has collected it, so it vouches for nothing
		}
		differs := map[string]bool{}
		for _, d := range differences {
			differs[d.Path] = true
		}
		maps.DeleteFunc(atRisk, func(name string, _ bool) bool { return !differs[name] })
	}
	maps.DeleteFunc(atRisk, func(_ string, is bool) bool { return !is })
	ignored, err := u.collisions(ctx, changes, now.Omitted)
	return union(slices.Collect(maps.Keys(atRisk)), ignored.irreplaceable), err
}

func (u *unpacking) replaceFiles(ctx context.Context, now task.Snapshot, byProducts []task.File) error {
	// One that the task no longer knows would pass for new work.
	known := fileSet(byProducts)
	var staying []task.File
	for _, file := range now.Omitted {
		if known[file] {
			staying = append(staying, file)
		} else if err := os.Remove(filepath.Join(u.dir, file.Path)); err != nil {
			return err
		}
	}
	return u.switcher(forUnpack).run(ctx, fileSwitch{Head: u.head.Commit, From: now.Tree, To: u.parcel.Fingerprint}, staying)
}

// replaceIndex leaves the uncommitted work unstaged, but keeps this machine's
// ignore rules from hiding any of it.
func (u *unpacking) replaceIndex(ctx context.Context) error {
	git := u.changingIndex()
	if _, err := git.run(ctx, "read-tree", u.parcel.Fingerprint); err != nil {
		return err
	}
	ignored, err := u.git.run(ctx, "ls-files", "--cached", "--ignored", "--exclude-standard", "-z")
	if err != nil {
		return err
	}
	if _, err := git.run(ctx, "read-tree", u.parcel.Commit); err != nil || ignored == "" {
		return err
	}
	_, err = git.withEnv("GIT_LITERAL_PATHSPECS=1").withStdin(ignored).
		run(ctx, "add", "--force", "--intent-to-add", "--pathspec-from-file=-", "--pathspec-file-nul")
	return err
}

// replaceWorktrees leaves each subtask's work on its branch, from which the
// next attempt makes a worktree.
func (u *unpacking) replaceWorktrees(ctx context.Context) error {
	worktrees, err := u.of.worktrees(ctx)
	if err != nil {
		return err
	}
	for _, w := range worktrees {
		_, trash, err := w.Retire(ctx, "Work left when the task moved to another machine\n")
		for _, name := range trash.Paths {
			u.kept = append(u.kept, filepath.Join(trash.Dir, name))
		}
		if err != nil {
			return err
		}
	}
	old, err := u.of.worktreeBranches(ctx, u.cli)
	if err != nil {
		return err
	}
	for _, branch := range slices.Sorted(maps.Keys(old)) {
		if u.parcel.Worktrees[branch] != "" {
			continue
		}
		if err := u.keep(ctx, branch, old[branch], u.parcel.Commit); err != nil {
			return err
		}
		if err := u.deleteBranch(ctx, branch); err != nil {
			return err
		}
	}
	for _, branch := range slices.Sorted(maps.Keys(u.parcel.Worktrees)) {
		if !strings.HasPrefix(branch, u.of.subtaskPrefix()) || checkBranch(branch) != nil {
			return task.Errorf(task.ErrCorrupt, "%q is not the branch of a worktree", branch)
		}
		if err := u.moveBranch(ctx, branch, u.parcel.Worktrees[branch]); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacking) moveBranch(ctx context.Context, branch, to string) error {
	from, err := u.Tip(ctx, branch)
	if err != nil || from == to {
		return err
	}
	if from != "" {
		if err := u.keep(ctx, branch, from, to); err != nil {
			return err
		}
	}
	return u.setBranch(ctx, branch, from, to)
}

// keep gives the commit from a branch of its own, unless to contains it or its
// content was published as that of the named branch.
func (u *unpacking) keep(ctx context.Context, name, from, to string) error {
	if contained, err := u.Contains(ctx, to, from); contained || err != nil {
		return err
	}
	if sent := u.last.Worktrees[name]; checkIDs(sent) == nil {
		if changes, err := u.Diff(ctx, sent, from); err == nil && len(changes) == 0 {
			return nil
		}
	}
	branch := fmt.Sprintf("kept/%s-%.7s", name, from)
	u.kept = append(u.kept, branch)
	_, err := u.changingRefs(headsPrefix+branch).run(ctx, "update-ref", headsPrefix+branch, from)
	return err
}
