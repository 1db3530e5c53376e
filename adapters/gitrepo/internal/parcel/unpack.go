package parcel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/checkout"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/snapshot"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

func (s taskWork) unpack(
	ctx context.Context, r git.Repo, branch string, p repo.PackedWork, byProducts []repo.File,
) (kept []string, err error) {
	u := unpacking{Repo: r, of: s, parcel: p, last: readReceipt(r.Layout)}
	u.head, err = r.Head(ctx)
	if err != nil && !errors.Is(err, task.ErrNotFound) {
		return nil, err
	}
	if err := checkout.Of(r).Switcher(checkout.ForUnpack).Undo(ctx); err != nil {
		return nil, err
	}
	err = u.run(ctx, branch, byProducts)
	return u.kept, err
}

// An unpacking replaces what a repository has checked out with a parcel.
type unpacking struct {
	git.Repo
	of     taskWork
	parcel repo.PackedWork
	last   receipt
	head   repo.Head // zero in a new repository
	// kept names the branches and files to which unpublished work was moved.
	kept []string
}

func (u *unpacking) run(ctx context.Context, branch string, byProducts []repo.File) error {
	if err := u.CheckIdle(ctx); err != nil {
		return err
	}
	withheld, err := u.withheldThatStay(ctx)
	if err != nil {
		return err
	}
	byProducts = slices.Concat(byProducts, withheld)
	now, err := snapshot.Scanner{Repo: u.Repo}.Snapshot(ctx, slices.Concat(byProducts, u.last.ByProducts))
	if err != nil {
		return err
	}
	own, err := u.ownChanges(ctx, now)
	if err != nil {
		return err
	}
	if len(own) > 0 {
		return task.Errorf(task.ErrConflict, "%s has changes that were never published (%s), so nothing was replaced; "+
			"move those files away, or put them aside with git stash -u, and try again", u.Dir, text.List(own, 5))
	}
	ctx = context.WithoutCancel(ctx)
	begun := u.last
	begun.Arriving = u.parcel.Fingerprint
	if err := git.WriteJSON(ctx, receiptFile(u.Layout), begun); err != nil {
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
	if err := u.SetHead(ctx, branch); err != nil {
		return err
	}
	return git.WriteJSON(ctx, receiptFile(u.Layout), receipt{PackedWork: u.parcel})
}

// withheldThatStay returns the files that were withheld from the last parcel, except where the new one has a file in
// their way.
func (u *unpacking) withheldThatStay(ctx context.Context) ([]repo.File, error) {
	if len(u.last.Withheld) == 0 {
		return nil, nil
	}
	arriving, err := u.Paths(ctx, u.parcel.Fingerprint)
	return slices.DeleteFunc(slices.Clone(u.last.Withheld), func(f repo.File) bool {
		return slices.ContainsFunc(arriving, func(name string) bool {
			return strings.HasPrefix(name+"/", f.Path+"/") || strings.HasPrefix(f.Path, name+"/")
		})
	}), err
}

// ownChanges names the files whose content would be lost: it is not in the
// parcel, in HEAD, or in what this repository last sent or received.
func (u *unpacking) ownChanges(ctx context.Context, now repo.Snapshot) ([]string, error) {
	changes, err := u.Diff(ctx, now.Tree, u.parcel.Fingerprint)
	if err != nil {
		return nil, err
	}
	atRisk := map[string]bool{}
	for _, change := range changes {
		atRisk[change.Path] = change.Kind != repo.Added || u.head.Commit != ""
	}
	for _, safe := range []string{u.head.Tree, u.last.Fingerprint, u.last.Arriving} {
		if git.CheckIDs(safe) != nil {
			continue // there is no such tree
		}
		differences, err := u.Diff(ctx, now.Tree, safe)
		if err != nil {
			continue // git has collected the tree, so it proves nothing
		}
		differs := map[string]bool{}
		for _, d := range differences {
			differs[d.Path] = true
		}
		maps.DeleteFunc(atRisk, func(name string, _ bool) bool { return !differs[name] })
	}
	maps.DeleteFunc(atRisk, func(_ string, is bool) bool { return !is })
	ignored, err := checkout.Of(u.Repo).Collisions(ctx, changes, now.Omitted)
	return git.Union(slices.Collect(maps.Keys(atRisk)), ignored.Irreplaceable), err
}

func (u *unpacking) replaceFiles(ctx context.Context, now repo.Snapshot, byProducts []repo.File) error {
	// A by-product that the task no longer lists is removed, because it would be taken for new work.
	known := git.FileSet(byProducts)
	var staying []repo.File
	for _, file := range now.Omitted {
		if known[file] {
			staying = append(staying, file)
		} else if err := os.Remove(filepath.Join(u.Dir, file.Path)); err != nil {
			return err
		}
	}
	s := checkout.Switch{Head: u.head.Commit, From: now.Tree, To: u.parcel.Fingerprint}
	return checkout.Of(u.Repo).Switcher(checkout.ForUnpack).Run(ctx, s, staying)
}

// replaceIndex leaves the uncommitted work unstaged. Files that this machine's ignore rules would hide are marked as
// to be added.
func (u *unpacking) replaceIndex(ctx context.Context) error {
	prog := u.ChangingIndex()
	if _, err := prog.Run(ctx, "read-tree", u.parcel.Fingerprint); err != nil {
		return err
	}
	ignored, err := u.Git.Run(ctx, "ls-files", "--cached", "--ignored", "--exclude-standard", "-z")
	if err != nil {
		return err
	}
	if _, err := prog.Run(ctx, "read-tree", u.parcel.Commit); err != nil || ignored == "" {
		return err
	}
	_, err = prog.WithEnv("GIT_LITERAL_PATHSPECS=1").WithStdin(ignored).
		Run(ctx, "add", "--force", "--intent-to-add", "--pathspec-from-file=-", "--pathspec-file-nul")
	return err
}

// replaceWorktrees removes the worktrees of subtasks, and puts each subtask's work from the parcel on its branch. The
// next attempt makes a worktree from that.
func (u *unpacking) replaceWorktrees(ctx context.Context) error {
	worktrees, err := u.of.worktrees()
	if err != nil {
		return err
	}
	for _, w := range worktrees {
		unmerged, err := w.SaveWork(ctx, "Work left when the task moved to another machine\n")
		if err != nil {
			return err
		}
		removal, err := w.Remove(ctx, repo.RemoveOptions{KeepBranch: unmerged})
		for _, name := range removal.Trash.Paths {
			u.kept = append(u.kept, filepath.Join(removal.Trash.Dir, name))
		}
		if err != nil {
			return err
		}
	}
	old, err := u.of.worktreeBranches(ctx, u.Repo)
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
		if err := u.DeleteBranch(ctx, branch); err != nil {
			return err
		}
	}
	for _, branch := range slices.Sorted(maps.Keys(u.parcel.Worktrees)) {
		if !strings.HasPrefix(branch, u.of.owner.SubtaskPrefix()) || git.CheckBranch(branch) != nil {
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
	return u.SetBranch(ctx, branch, from, to)
}

// keep saves the commit from on a new branch, before the named ref leaves it for to. That is not needed if to contains
// it, or if its content was published.
func (u *unpacking) keep(ctx context.Context, name, from, to string) error {
	if contained, err := u.Contains(ctx, to, from); contained || err != nil {
		return err
	}
	if sent := u.last.Worktrees[name]; git.CheckIDs(sent) == nil {
		if changes, err := u.Diff(ctx, sent, from); err == nil && len(changes) == 0 {
			return nil
		}
	}
	branch := fmt.Sprintf("kept/%s-%.7s", name, from)
	u.kept = append(u.kept, branch)
	_, err := u.ChangingRefs(git.HeadsPrefix+branch).Run(ctx, "update-ref", git.HeadsPrefix+branch, from)
	return err
}
