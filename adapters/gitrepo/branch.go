package gitrepo

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
)

const (
	// branchesDir is in the pool, apart from the tasks' records, so that an agent can be let into it alone.
	branchesDir    = ".worktrees"
	subtasksSuffix = ".subtasks"
)

func (w *Workspace) branchDir(taskID string) string {
	return filepath.Join(WorkTreeRoot(w.pool), taskID)
}

// Branch implements [task.Workspace]. The work tree lies at <pool>/.worktrees/<task>. It needs git 2.38 or later.
func (w *Workspace) Branch(workdir, taskID, base string) task.BranchRepo {
	return w.branch(workdir, taskID, base)
}

func (w *Workspace) branch(workdir, taskID, base string) *branchRepo {
	return &branchRepo{repo: &repo{workspace: w, dir: w.branchDir(taskID)}, project: &repo{workspace: w, dir: workdir}, id: taskID, base: base}
}

// branchRepo is a [task.BranchRepo]: a linked worktree of the project.
type branchRepo struct {
	*repo
	project  *repo
	id, base string
}

// keptPrefix starts the refs that keep a task's checkpoints and merges from git's garbage collection.
func (b *branchRepo) keptPrefix() string { return publishedPrefix + "tasks/" + b.id + "/" }

func (b *branchRepo) main() (cli, error) {
	if !ident.Task(b.id) {
		return cli{}, task.Errorf(task.ErrInvalid, "%q is not a task id", b.id)
	}
	if b.workspace.git.path == "" {
		return cli{}, needsGit("a task with a base")
	}
	c, err := b.project.cli()
	return c, cmp.Or(err, b.workspace.git.checkMergeTree("a task with a base"))
}

func (b *branchRepo) History() (evidence.History, error) {
	c, err := b.main()
	return history{repo: b.project, cli: c}, err
}

func (b *branchRepo) worktree(branch string) (*worktree, error) {
	main, err := b.main()
	return &worktree{main: main, repo: b.repo, taskID: b.id, branch: branch, project: b.project.dir, lasting: true}, err
}

// open returns the work tree on whichever branch it is.
func (b *branchRepo) open(ctx context.Context) (*worktree, *checkout, error) {
	head, err := b.Head(ctx)
	if err != nil {
		return nil, nil, err
	}
	return b.openOn(ctx, head.Branch)
}

func (b *branchRepo) openOn(ctx context.Context, branch string) (*worktree, *checkout, error) {
	w, err := b.worktree(branch)
	if err != nil {
		return nil, nil, err
	}
	c, err := w.open(ctx)
	return w, c, err
}

// Exists is false for a work tree that is half made.
func (b *branchRepo) Exists() bool { return exists(filepath.Join(gitDirOf(b.dir), notesName)) }

func (b *branchRepo) Lock(ctx context.Context) (func(), error) {
	unlock, err := b.repo.Lock(ctx)
	if l, locateErr := b.project.locate(); err == nil && locateErr == nil && !b.Exists() {
		l.clearAbandonedLocks(b.workspace.git.log)
	}
	return unlock, err
}

func (b *branchRepo) Checkout(ctx context.Context, branch, from string) (preparedFor string, warnings []string, err error) {
	w, err := b.worktree(branch)
	if err := cmp.Or(err, checkBranch(branch)); err != nil {
		return "", nil, err
	}
	if c, err := w.open(ctx); err == nil {
		if err := c.recoverSync(ctx, branch); err != nil {
			return "", nil, err
		}
	}
	c, warnings, err := w.ensure(ctx, from)
	if err != nil {
		return "", nil, err
	}
	return c.PreparedFor, warnings, c.forgetResolved(ctx)
}

// recoverSync takes back a merge or a restart that was cut off before it moved the branch.
func (c *checkout) recoverSync(ctx context.Context, branch string) error {
	return c.switcher(forSync).recover(ctx, func(fileSwitch, task.Head) error {
		_, err := c.changingCheckout(branch).run(ctx, "reset", "--quiet") // which also ends the merge
		return err
	})
}

// forgetResolved lets a file that once had a conflict hold anything again.
func (c *checkout) forgetResolved(ctx context.Context) error {
	if len(c.Conflicts) == 0 {
		return nil
	}
	merging, err := c.mergeHead(ctx)
	if err != nil || merging != "" {
		return err
	}
	c.Conflicts, err = c.markersIn(ctx, "", c.Conflicts)
	c.AsMerged = nil
	if err != nil {
		return err
	}
	return c.save()
}

func (b *branchRepo) MarkPrepared(ctx context.Context, key string) error {
	_, c, err := b.open(ctx)
	if err != nil {
		return err
	}
	c.PreparedFor = key
	return c.save()
}

func (b *branchRepo) Survey(ctx context.Context, start string) (s task.Survey, err error) {
	head, err := b.Head(ctx)
	if err := cmp.Or(err, checkIDs(start)); err != nil {
		return s, err
	}
	_, c, err := b.openOn(ctx, head.Branch)
	if err != nil {
		return s, err
	}
	merging, err := c.mergeHead(ctx)
	s.Merging = merging != ""
	if err == nil && s.Merging {
		s.Unresolved, err = c.readConflicts(ctx)
	}
	if err != nil {
		return s, err
	}
	marked, err := c.markersIn(ctx, "", c.Conflicts)
	s.Unresolved = union(s.Unresolved, marked)
	tip, tipErr := b.BaseTip(ctx, false)
	if err := cmp.Or(err, tipErr); err != nil {
		return s, err
	}
	fork, err := b.forkOf(ctx, c.cli, tip, head.Commit, start, cmp.Or(merging, start))
	s.Synced, s.Behind = fork.commit, fork.behind
	return s, err
}

// A fork is the latest commit of a base that some work contains, and how many the base has gained since.
type fork struct {
	commit string
	behind int
}

// forkOf takes the base's tip and then the work. Nearly every call on a task asks, and for the same commits the answer is the same.
func (b *branchRepo) forkOf(ctx context.Context, c cli, commits ...string) (f fork, err error) {
	key := strings.Join(commits, " ")
	if f = b.workspace.forks.Get(key); f.commit != "" {
		return f, nil
	}
	f.commit, err = c.git.run(ctx, append([]string{"merge-base"}, commits...)...)
	if isExitOne(err) {
		return f, task.Errorf(task.ErrInvalid, "the base %s no longer has any history in common with the task", b.base)
	}
	if err == nil && f.commit != commits[0] {
		var count string
		count, err = c.git.run(ctx, "rev-list", "--count", f.commit+".."+commits[0], "--")
		f.behind, _ = strconv.Atoi(count) // it is a number unless err is set
	}
	if err == nil {
		b.workspace.forks.Update(key, func(slot *fork) { *slot = f })
	}
	return f, err
}

func (b *branchRepo) Checkpoint(ctx context.Context, message string, byProducts []task.File) ([]string, error) {
	w, c, err := b.open(ctx)
	if err != nil {
		return nil, err
	}
	if w.branch == "" {
		return nil, task.Errorf(task.ErrConflict, "HEAD is detached in %s; finish or abort what git is doing there, and check out the task's branch", b.dir)
	}
	c.ByProducts = byProducts
	return w.commit(ctx, c, message)
}

func (b *branchRepo) Merge(ctx context.Context, commit string, byProducts []task.File) (conflicts []string, err error) {
	w, c, err := b.open(ctx)
	if err := cmp.Or(err, checkIDs(commit)); err != nil {
		return nil, err
	}
	return c.merge(ctx, w.branch, commit, "Merge "+b.base, byProducts)
}

// whileSwitching runs write, which takes the files from HEAD to the given tree, under a note for [checkout.recoverSync].
func (c *checkout) whileSwitching(ctx context.Context, branch, to string, byProducts []task.File, write func(switcher, fileSwitch) error) error {
	head, err := c.Head(ctx)
	if err != nil {
		return err
	}
	if err := c.checkFits(ctx, to); err != nil {
		return err
	}
	w, s := c.switcher(forSync), fileSwitch{Head: head.Commit, From: head.Commit, To: to}
	changes, err := c.Diff(ctx, s.From, s.To)
	if err != nil {
		return err
	}
	s.Keep, err = c.clearCollisions(ctx, changes, byProducts)
	if err != nil {
		return err
	}
	if err := writeJSON(w.note, s); err != nil {
		return err
	}
	if err := write(w, s); err != nil {
		_ = c.recoverSync(context.WithoutCancel(ctx), branch) // if this fails too, the note stays for the next call
		return err
	}
	return os.Remove(w.note)
}

func (b *branchRepo) Restart(ctx context.Context, branch, commit string, byProducts []task.File) error {
	old, c, err := b.open(ctx)
	if err := cmp.Or(err, checkIDs(commit), checkBranch(branch)); err != nil {
		return err
	}
	err = c.whileSwitching(ctx, branch, commit, byProducts, func(w switcher, s fileSwitch) error {
		err := c.withIndexOf(ctx, s.From, func(git program, _ string) error { return w.write(ctx, git, s) })
		tip, tipErr := c.Tip(ctx, branch)
		if err := cmp.Or(err, tipErr, b.keep(ctx, c.cli, s.From)); err != nil {
			return err
		}
		if err := c.setBranch(ctx, branch, tip, commit); err != nil {
			return err
		}
		if err := c.setHead(ctx, branch); err != nil {
			return err
		}
		return c.resetIndex(ctx)
	})
	if err != nil || old.branch == branch || !strings.HasPrefix(old.branch, "longhaul/"+b.id) {
		return err
	}
	return c.deleteBranch(ctx, old.branch)
}
