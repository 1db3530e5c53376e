package gitrepo

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// No commit of a work tree holds what lies within its submodules. The checks here keep that from being deleted with it.

// checkNestedWork refuses what a subtask has done to its submodules, since a merge would bring none of it.
func (w *worktree) checkNestedWork(ctx context.Context, c *checkout, submodules []submodule) error {
	if w.lasting {
		return nil
	}
	for _, sub := range c.checkedOut(submodules) {
		base, err := w.main.git.run(ctx, "merge-base", "HEAD", headsPrefix+w.branch)
		if err != nil {
			return err
		}
		if known, _ := c.git.run(ctx, "rev-parse", "--verify", "--quiet", base+":"+sub.path); known != sub.commit && c.Submodules[sub.path] != sub.commit {
			return task.Errorf(task.ErrConflict, "%s is a repository of its own, whose commits cannot be merged; remove its .git to make it ordinary files, or move it out of the worktree",
				filepath.Join(c.dir, sub.path))
		}
	}
	return c.checkNestedFiles(ctx, submodules)
}

// checkNestedFiles refuses edits within submodules, and new files there that are no by-products.
func (c *checkout) checkNestedFiles(ctx context.Context, submodules []submodule) error {
	for _, sub := range c.checkedOut(submodules) {
		inner := c.inside(sub)
		edits, err := inner.git.run(ctx, "status", "--porcelain", "--untracked-files=no")
		if err != nil {
			return err
		}
		if edits != "" {
			return task.Errorf(task.ErrConflict, "the submodule %s has edits, which cannot be merged; undo them, and make them in the project's own checkout", inner.dir)
		}
	}
	loose, err := c.looseFiles(ctx, submodules)
	if loose = without(loose, c.LooseByProducts); len(loose) > 0 {
		return task.Errorf(task.ErrConflict, "git commits no file within a submodule, such as %s in %s; move or remove each. "+
			"If .gitmodules does not list the directory, git rm --cached --force makes it an ordinary one", text.List(loose, 5), c.dir)
	}
	return err
}

// looseFiles names the files within submodules, at any depth, that no repository tracks or ignores.
func (c cli) looseFiles(ctx context.Context, submodules []submodule) (names []string, err error) {
	for _, sub := range submodules {
		found, err := c.untrackedIn(ctx, sub)
		if err != nil {
			return nil, err
		}
		for _, name := range found {
			names = append(names, "./"+name) // so that no name is taken for a pathspec's magic
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	ignored, err := c.git.withStdin(strings.Join(names, "\x00")).run(ctx, "check-ignore", "--no-index", "-z", "--stdin")
	if err != nil && !isExitOne(err) {
		return nil, err
	}
	names = without(names, records(ignored))
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, "./")
	}
	return names, nil
}

func (c cli) allLooseFiles(ctx context.Context) ([]string, error) {
	submodules, err := c.submodules(ctx)
	if err != nil {
		return nil, err
	}
	return c.looseFiles(ctx, submodules)
}

func (c cli) untrackedIn(ctx context.Context, sub submodule) (names []string, err error) {
	isDir := func(name string) bool {
		info, err := os.Lstat(filepath.Join(c.dir, name))
		return err == nil && info.IsDir()
	}
	if !isDir(sub.path) || c.notADirectoryAbove(sub.path) != "" { // whatever has taken its place is in a snapshot
		return nil, nil
	}
	if !c.hasRepoAt(sub.path) {
		names, err = c.leaves(sub.path)
		return slices.DeleteFunc(names, isDir), err
	}
	inner := c.inside(sub)
	untracked, untrackedErr := inner.git.run(ctx, "ls-files", "--others", "--exclude-standard", "-z")
	loose, err := inner.allLooseFiles(ctx)
	for _, name := range append(records(untracked), loose...) {
		names = append(names, sub.path+"/"+name)
	}
	return names, cmp.Or(untrackedErr, err)
}

func without(names, unwanted []string) []string {
	unwanted = union(unwanted, nil)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(unwanted, name)
		return found
	})
}

// checkNestedCommits refuses if a submodule has a commit or a stash that neither its remotes nor the project's copy has.
func (c *checkout) checkNestedCommits(ctx context.Context, submodules []submodule, project string) error {
	for _, sub := range c.checkedOut(submodules) {
		if err := c.inside(sub).checkAllElsewhere(ctx, c.Submodules[sub.path], filepath.Join(project, sub.path)); err != nil {
			return err
		}
	}
	return nil
}

// checkAllElsewhere is for a submodule that was filled with the given commit, if any, and whose copy in the project is at source.
func (c cli) checkAllElsewhere(ctx context.Context, filled, source string) error {
	args := []string{"rev-list", "--ignore-missing", "--exclude=refs/tags/*", "--all", "--not", "--remotes"}
	own, err := c.git.run(ctx, slices.Concat(args, strings.Fields(filled), []string{"--"})...)
	if err != nil {
		return err
	}
	if own != "" {
		if found, err := c.git.in(source).withStdin(own+"\n").run(ctx, "cat-file", "--batch-check"); err != nil || strings.Contains(found, " missing") {
			return task.Errorf(task.ErrConflict, "the submodule %s has work that is nowhere else; push it, or delete its branch or stash", c.dir)
		}
	}
	deeper, err := c.submodules(ctx)
	for _, sub := range c.checkedOut(deeper) {
		err = cmp.Or(err, c.inside(sub).checkAllElsewhere(ctx, sub.commit, filepath.Join(source, sub.path)))
	}
	return err
}
