package gitrepo

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// No commit of a work tree holds what lies within its submodules. The checks here keep that from being deleted with it.

// checkNestedWork refuses what a subtask has done to its submodules, since a merge would bring none of it.
func (w *worktree) checkNestedWork(ctx context.Context, c *checkout, submodules []submodule) error {
	if w.lasting {
		return nil
	}
	fork := sync.OnceValues(func() (string, error) { return w.main.git.run(ctx, "merge-base", "HEAD", headsPrefix+w.branch) })
	for _, sub := range c.checkedOut(submodules) {
		base, err := fork()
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
	if work := loose.changedFrom(c.LooseByProducts); len(work) > 0 {
		return task.Errorf(task.ErrConflict, "git commits no file within a submodule, such as %s in %s; move or remove each. "+
			"If .gitmodules does not list the directory, git rm --cached --force makes it an ordinary one", text.List(work, 5), c.dir)
	}
	return err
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
	own, err := c.ownCommits(ctx, filled)
	if err != nil {
		return err
	}
	if len(own) > 0 {
		if found, err := c.git.in(source).withStdin(strings.Join(own, "\n")+"\n").run(ctx, "cat-file", "--batch-check"); err != nil || strings.Contains(found, " missing") {
			return task.Errorf(task.ErrConflict, "the submodule %s has work that is nowhere else; push it, or delete its branch, tag or stash", c.dir)
		}
	}
	deeper, err := c.submodules(ctx)
	for _, sub := range c.checkedOut(deeper) {
		err = cmp.Or(err, c.inside(sub).checkAllElsewhere(ctx, sub.commit, filepath.Join(source, sub.path)))
	}
	return err
}

// ownCommits lists what a submodule's refs hold beyond its remotes and the commit that it was filled with.
func (c cli) ownCommits(ctx context.Context, filled string) ([]string, error) {
	heldBy := func(refs ...string) ([]string, error) {
		out, err := c.git.run(ctx, slices.Concat([]string{"rev-list", "--ignore-missing"}, refs, []string{"--not", "--remotes"}, strings.Fields(filled), []string{"--"})...)
		return strings.Fields(out), err
	}
	own, ownErr := heldBy("--exclude=refs/tags/*", "--all")
	tagged, err := heldBy("--tags")
	if err := cmp.Or(ownErr, err); err != nil || len(tagged) == 0 {
		return own, err
	}
	// Git does not note which tags a remote has. A commit that was made here is in a reflog, and one that was fetched is not.
	logged, err := heldBy("--reflog")
	return append(own, slices.DeleteFunc(logged, func(commit string) bool { return !slices.Contains(tagged, commit) })...), err
}
