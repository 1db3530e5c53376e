package worktree

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// CommitWork commits everything but the by-products, which concludes a merge that stopped. While any conflict is
// unresolved, it only returns the files that have one.
func (w *Worktree) CommitWork(ctx context.Context, message string, byProducts []repo.File) ([]string, error) {
	c, err := w.open(ctx)
	if err != nil {
		return nil, err
	}
	if w.branch == "" {
		return nil, task.Errorf(task.ErrConflict, "HEAD is detached in %s; finish or abort what git is doing there, "+
			"and check out the task's branch", w.Dir())
	}
	if !w.lasting { // a branch task keeps its whole list itself
		byProducts = slices.Concat(c.ByProducts, byProducts)
	}
	c.ByProducts = byProducts
	return w.commit(ctx, c, message)
}

func (w *Worktree) commit(ctx context.Context, c *openWorktree, message string) (unresolved []string, err error) {
	d, err := w.draft(ctx, c)
	if err != nil {
		return nil, err
	}
	if len(d.unresolved) > 0 {
		return d.unresolved, nil
	}
	if err := c.CheckCommittable(ctx, d.tree, d.merged != ""); err != nil {
		return nil, err
	}
	return nil, c.record(ctx, d, message)
}

// A draft is the commit that a worktree's present content would make.
type draft struct {
	head       repo.Head
	tree       string
	submodules []git.Submodule
	// merged is the commit that is being merged, if any, and unresolved names the files that still conflict.
	merged     string
	unresolved []string
}

func (w *Worktree) draft(ctx context.Context, c *openWorktree) (d draft, err error) {
	d.head, err = c.Head(ctx)
	if err != nil {
		return d, err
	}
	if d.head.Branch != w.branch {
		return d, task.Errorf(task.ErrConflict, "the worktree %s has left its branch; check out %s there, with the work on it",
			w.Dir(), w.branch)
	}
	d.merged, err = c.MergeHead(ctx)
	if err == nil && d.merged != "" {
		d.unresolved, err = c.noteConflicts(ctx)
	}
	if err != nil {
		return d, err
	}
	content, err := c.Take(ctx, c.ByProducts)
	if err != nil {
		return d, err
	}
	if err := w.checkNestedWork(ctx, c, content.Submodules); err != nil {
		return d, err
	}
	marked, err := c.markersIn(ctx, content.Tree, c.Conflicts)
	d.tree, d.submodules, d.unresolved = content.Tree, content.Submodules, git.Union(d.unresolved, marked)
	return d, err
}

func (d draft) empty() bool { return d.tree == d.head.Tree && d.merged == "" }

// record commits a draft, unless it is empty, and brings the index up to date.
func (c *openWorktree) record(ctx context.Context, d draft, message string) error {
	if !d.empty() {
		commit, err := c.CommitMerge(ctx, repo.Commit{Parent: d.head.Commit, Tree: d.tree, Message: message}, d.merged)
		if err != nil {
			return err
		}
		if err := c.SetBranch(ctx, d.head.Branch, d.head.Commit, commit.ID); err != nil {
			return err
		}
	}
	_, err := c.ChangingCheckout(d.head.Branch).Run(ctx, "reset", "--quiet") // which also ends the merge
	return err
}

// Prepare stores the commit that closes a step of a branch task, after running the hooks. It moves no branch, and
// keeps the checkpoints that the commit will replace.
func (o Owner) Prepare(ctx context.Context, d repo.Draft) (repo.Commit, error) {
	c, err := o.BranchLocation().Open()
	if err := cmp.Or(err, git.CheckIDs(d.Parent, d.Tree, cmp.Or(d.Merged, d.Parent), cmp.Or(d.Since, d.Parent))); err != nil {
		return repo.Commit{}, err
	}
	head, err := c.Head(ctx)
	if err != nil {
		return repo.Commit{}, err
	}
	if err := c.CheckCommittable(ctx, d.Tree, false); err != nil {
		return repo.Commit{}, err
	}
	if head.Commit != d.Parent {
		if err := o.keep(ctx, c, head.Commit); err != nil {
			return repo.Commit{}, err
		}
	}
	commit := repo.Commit{Parent: d.Parent, Tree: d.Tree, Message: d.Message}
	hooks, err := c.Hooks(ctx)
	if err == nil && !d.SkipHooks && hooks.Settings["core.hookspath"] != "" && !git.Exists(hooks.Dir) {
		err = o.checkNoHooksLeftBehind(ctx)
	}
	if err == nil && !d.SkipHooks && hooks.JudgeCommits() {
		err = whileAt(ctx, c, head, cmp.Or(d.Since, d.Parent), func() (err error) {
			commit.Message, err = c.RunCommitHooks(ctx, hooks, commit)
			return err
		})
	}
	if err != nil {
		return repo.Commit{}, err
	}
	if d.Sync != nil {
		commit.Parent, err = commitSync(ctx, c, hooks.Settings, d.Parent, *d.Sync)
		if err != nil {
			return repo.Commit{}, err
		}
	}
	return c.CommitWith(ctx, hooks.Settings, commit, d.Merged)
}

// commitSync stores the merge that d describes, and returns its id.
func commitSync(ctx context.Context, r git.Repo, s git.Settings, parent string, d repo.SyncDraft) (string, error) {
	if err := git.CheckIDs(d.Base); err != nil {
		return "", err
	}
	tree, conflicts, err := r.MergeTree(ctx, parent, d.Base)
	if err == nil && len(conflicts) > 0 {
		tree, err = r.WithFilesOf(ctx, tree, d.Base, conflicts)
	}
	if err != nil {
		return "", err
	}
	merge, err := r.CommitWith(ctx, s, repo.Commit{Parent: parent, Tree: tree, Message: d.Message}, d.Base)
	return merge.ID, err
}

// whileAt runs fn with the branch moved to commit and no file changed, so that hooks see all the work since then as
// new. A crash leaves the branch there, with the work of its checkpoints uncommitted.
func whileAt(ctx context.Context, r git.Repo, head repo.Head, commit string, fn func() error) error {
	if head.Commit == commit {
		return fn()
	}
	if err := r.SetBranch(ctx, head.Branch, head.Commit, commit); err != nil {
		return err
	}
	err := fn()
	return errors.Join(err, r.SetBranch(context.WithoutCancel(ctx), head.Branch, commit, head.Commit))
}

// checkNoHooksLeftBehind refuses to commit if the project keeps its hooks in an ignored directory, as husky does, and
// the worktree lacks it.
func (o Owner) checkNoHooksLeftBehind(ctx context.Context) error {
	project, err := o.Project()
	if err != nil {
		return err
	}
	theirs, err := project.Hooks(ctx)
	if err != nil || !theirs.JudgeCommits() || !git.Exists(theirs.Dir) {
		return err
	}
	if tracked, err := project.Git.Run(ctx, "ls-files", "--", theirs.Dir); err != nil || tracked != "" {
		return err // the hooks are tracked, so the work itself has removed them
	}
	return task.Errorf(task.ErrFailed, "the project's git hooks are in %s, which this work tree lacks, so nothing was committed; "+
		"run what installs them here, such as npm ci, and add that to the setup commands", theirs.Settings["core.hookspath"])
}
