package gitrepo

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task"
)

const submoduleMode = "160000"

// A submodule is a repository that a tree names by a commit, whether or not .gitmodules lists it.
type submodule struct{ path, commit string }

func asSubmodule(file task.File) (submodule, bool) {
	commit, ok := strings.CutPrefix(file.ID, submoduleMode+":")
	return submodule{file.Path, commit}, ok
}

func submodulesAmong(files []task.File) (found []submodule) {
	for _, file := range files {
		if sub, ok := asSubmodule(file); ok {
			found = append(found, sub)
		}
	}
	return found
}

func (l layout) hasRepoAt(path string) bool { return exists(filepath.Join(l.dir, path, ".git")) }

func (l layout) checkedOut(submodules []submodule) []submodule {
	return slices.DeleteFunc(slices.Clone(submodules), func(sub submodule) bool { return !l.hasRepoAt(sub.path) })
}

func (c cli) submodulesIn(ctx context.Context, tree string) ([]submodule, error) {
	entries, err := c.listTree(ctx, tree, "-d")
	return submodulesAmong(entries), err
}

// checkNoStrayFiles refuses files in a submodule that is not checked out, since no commit would have them.
func (l layout) checkNoStrayFiles(submodules []submodule) error {
	for _, sub := range submodules {
		dir := filepath.Join(l.dir, sub.path)
		if entries, _ := os.ReadDir(dir); len(entries) > 0 && !l.hasRepoAt(sub.path) { // a missing directory has none
			return task.Errorf(task.ErrConflict,
				"git takes %s for a submodule, so it commits none of the files there; move them away, or make them ordinary files with git rm --cached --force on that directory", dir)
		}
	}
	return nil
}

// checkNestedWork refuses work in a submodule, since that would be deleted with the worktree.
func (w *worktree) checkNestedWork(ctx context.Context, c *checkout, submodules []submodule) error {
	if w.lasting {
		return nil
	}
	for _, sub := range c.checkedOut(submodules) {
		base, err := w.main.git.run(ctx, "merge-base", "HEAD", headsPrefix+w.branch)
		if err != nil {
			return err
		}
		dir := filepath.Join(c.dir, sub.path)
		if known, _ := c.git.run(ctx, "rev-parse", "--verify", "--quiet", base+":"+sub.path); known != sub.commit && c.Submodules[sub.path] != sub.commit {
			return task.Errorf(task.ErrConflict, "%s is a repository of its own, whose commits cannot be merged; remove its .git to make it ordinary files, or move it out of the worktree", dir)
		}
		if edits, _ := c.git.in(dir).run(ctx, "status", "--porcelain", "--untracked-files=no"); edits != "" {
			return task.Errorf(task.ErrConflict, "the submodule %s has edits, which cannot be merged; undo them, and make them in the task's own work tree", dir)
		}
	}
	return c.checkNoStrayFiles(submodules)
}

// checkSubmodulesFollow refuses to move a submodule that is checked out at
// another commit, since the next snapshot would move it back.
func (c cli) checkSubmodulesFollow(ctx context.Context, from, to string) error {
	if !exists(filepath.Join(c.dir, ".gitmodules")) {
		return nil
	}
	changes, err := c.Diff(ctx, from, to)
	files := make([]task.File, len(changes))
	for i, change := range changes {
		files[i] = change.File
	}
	for _, sub := range c.checkedOut(submodulesAmong(files)) {
		if c.submoduleHead(ctx, sub.path) != sub.commit { // one that cannot be read is not there either
			return task.Errorf(task.ErrConflict, "the work moves the submodule %s, and a merge writes nothing into one; check out %.12s in %s, and try again",
				sub.path, sub.commit, filepath.Join(c.dir, sub.path))
		}
	}
	return err
}
