package gitrepo

import (
	"cmp"
	"context"
	"slices"

	"github.com/longhaul/longhaul/task"
)

// Prepare keeps the checkpoints that the commit is about to take the place of.
func (b *branchRepo) Prepare(ctx context.Context, d task.Draft) (task.Commit, error) {
	c, err := b.cli()
	if err := cmp.Or(err, checkIDs(d.Parent, d.Tree, cmp.Or(d.Merged, d.Parent), cmp.Or(d.Since, d.Parent))); err != nil {
		return task.Commit{}, err
	}
	head, err := c.Head(ctx)
	if err := cmp.Or(err, c.checkCommittable(ctx, d.Tree, false)); err != nil {
		return task.Commit{}, err
	}
	if head.Commit != d.Parent {
		if err := b.keep(ctx, c, head.Commit); err != nil {
			return task.Commit{}, err
		}
	}
	commit := task.Commit{Parent: d.Parent, Tree: d.Tree, Message: d.Message}
	hooks, err := c.hooks(ctx)
	if err == nil && !d.SkipHooks && hooks.settings["core.hookspath"] != "" && !exists(hooks.dir) {
		err = b.checkNoHooksLeftBehind(ctx)
	}
	if err == nil && !d.SkipHooks && hooks.judgeCommits() {
		err = c.whileAt(ctx, head, cmp.Or(d.Since, d.Parent), func() (err error) {
			commit.Message, err = c.runCommitHooks(ctx, hooks, commit)
			return err
		})
	}
	if err != nil {
		return task.Commit{}, err
	}
	if d.Sync != nil {
		commit.Parent, err = c.commitSync(ctx, hooks.settings, d.Parent, *d.Sync)
		if err != nil {
			return task.Commit{}, err
		}
	}
	return c.commitWith(ctx, hooks.settings, commit, d.Merged)
}

// commitSync stores the merge that d describes, and returns its id.
func (c cli) commitSync(ctx context.Context, s settings, parent string, d task.SyncDraft) (string, error) {
	if err := checkIDs(d.Base); err != nil {
		return "", err
	}
	tree, conflicts, err := c.mergeTree(ctx, parent, d.Base)
	if err == nil && len(conflicts) > 0 {
		tree, err = c.withFilesOf(ctx, tree, d.Base, conflicts)
	}
	if err != nil {
		return "", err
	}
	merge, err := c.commitWith(ctx, s, task.Commit{Parent: parent, Tree: tree, Message: d.Message}, d.Base)
	return merge.ID, err
}

// withFilesOf stores a copy of tree in which each named file is as source has it, or is gone if source lacks it.
func (c cli) withFilesOf(ctx context.Context, tree, source string, names []string) (string, error) {
	kept, err := c.listTree(ctx, tree)
	if err != nil {
		return "", err
	}
	taken, err := c.listTree(ctx, source)
	if err != nil {
		return "", err
	}
	named := func(f task.File) bool { return slices.Contains(names, f.Path) }
	taken = slices.DeleteFunc(taken, func(f task.File) bool { return !named(f) })
	return c.writeTree(ctx, interleave(slices.DeleteFunc(kept, named), taken), c.treesOfHead(ctx))
}

// checkNoHooksLeftBehind refuses to commit without hooks that the project has in an ignored directory, as husky's are.
func (b *branchRepo) checkNoHooksLeftBehind(ctx context.Context) error {
	project, err := b.main()
	if err != nil {
		return err
	}
	theirs, err := project.hooks(ctx)
	if err != nil || !theirs.judgeCommits() || !exists(theirs.dir) {
		return err
	}
	if tracked, err := project.git.run(ctx, "ls-files", "--", theirs.dir); err != nil || tracked != "" {
		return err // then it is the work itself that has none
	}
	return task.Errorf(task.ErrFailed, "the project's git hooks are in %s, which this work tree lacks, so nothing was committed; "+
		"run what installs them here, such as npm ci, and add that to the setup commands", theirs.settings["core.hookspath"])
}

// whileAt runs fn with the branch moved to commit, and no file changed. A crash
// leaves it there, with the work of its checkpoints uncommitted.
func (c cli) whileAt(ctx context.Context, head task.Head, commit string, fn func() error) error {
	if head.Commit == commit {
		return fn()
	}
	if err := c.setBranch(ctx, head.Branch, head.Commit, commit); err != nil {
		return err
	}
	err := fn()
	return cmp.Or(err, c.setBranch(context.WithoutCancel(ctx), head.Branch, commit, head.Commit))
}

func (b *branchRepo) Combine(ctx context.Context, ours, theirs string) (string, []string, error) {
	_, c, err := b.open(ctx)
	if err := cmp.Or(err, checkIDs(ours, theirs)); err != nil {
		return "", nil, err
	}
	tree, conflicts, err := c.mergeTree(ctx, ours, theirs)
	if err != nil {
		return "", nil, err
	}
	commit, err := c.commitMerge(ctx, task.Commit{Parent: ours, Tree: tree, Message: "Merge " + b.base + "\n"}, theirs)
	if err != nil {
		return "", nil, err
	}
	c.Conflicts = union(c.Conflicts, conflicts) // a merge by hand has not been through our notes
	return commit.ID, conflicts, cmp.Or(b.keep(ctx, c.cli, commit.ID), c.save())
}

func (b *branchRepo) keep(ctx context.Context, c cli, commit string) error {
	_, err := c.changingRefs(b.keptPrefix()+commit).run(ctx, "update-ref", b.keptPrefix()+commit, commit)
	return err
}
