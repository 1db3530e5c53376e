package gitrepo

import (
	"context"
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

func isSubmodule(file task.File) bool {
	_, ok := asSubmodule(file)
	return ok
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

// inside returns an engine that can run commands in a submodule, but does not know its git directory.
func (c cli) inside(sub submodule) cli {
	dir := filepath.Join(c.dir, sub.path)
	return cli{layout: layout{dir: dir}, git: c.git.in(dir)}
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
