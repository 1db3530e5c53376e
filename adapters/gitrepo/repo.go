package gitrepo

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
)

// A reader looks at refs and commits. Its methods are those of [task.Repo].
type reader interface {
	Head(ctx context.Context) (task.Head, error)
	Tip(ctx context.Context, branch string) (string, error)
	Log(ctx context.Context, from string, limit int) ([]task.Commit, error)
}

// An engine is one of the two ways to work on a repository: [cli] or [pure].
type engine interface {
	reader
	Contains(ctx context.Context, tip, commit string) (bool, error)
	Snapshot(ctx context.Context, omit []task.File) (task.Snapshot, error)
	Diff(ctx context.Context, from, to string) ([]task.Change, error)

	// preview is Snapshot and Diff, and stores nothing.
	preview(ctx context.Context, base string, omit []task.File) (task.Preview, error)
	// paths is [task.Repo.Paths].
	paths(ctx context.Context, id string) ([]string, error)
	// files and introduced are [task.Repo.List] and [task.Repo.Introduced].
	files(ctx context.Context, id string) ([]task.File, error)
	introduced(ctx context.Context, tips, known []string) ([]task.File, error)
	// storeFiles stores files, which are in order, as a tree.
	storeFiles(ctx context.Context, files []task.File) (string, error)
	// readBlobs visits each of files that the repository has stored, and returns the others.
	readBlobs(ctx context.Context, files []task.File, limit int64, visit func(task.Content)) (missing []task.File, err error)
	// ignoredFiles names every ignored file of the work tree.
	ignoredFiles(ctx context.Context) ([]string, error)
	// readFile returns up to limit bytes of a file in a commit's root, and its mode, which is "" if there is none.
	readFile(ctx context.Context, commit, name string, limit int) (data []byte, mode string, err error)
	// filters returns the settings of the filters that a snapshot passes files through, other than Git LFS.
	filters(ctx context.Context) (string, error)
	// filtered reports whether a filter such as Git LFS keeps a file outside the repository.
	filtered(ctx context.Context, name string) (bool, error)
	// checkCommittable refuses a snapshot that git commit would, or that holds what a person has hidden from it.
	checkCommittable(ctx context.Context, tree string, concludingMerge bool) error
	// hiddenIgnoreFiles returns the user's global ignore file, then each
	// .gitignore that is itself ignored and lies among files that are not.
	hiddenIgnoreFiles(ctx context.Context) (global string, local []string, err error)
	// commit stores c as it is. prepare does so the way git commit would.
	commit(ctx context.Context, c task.Commit) (task.Commit, error)
	prepare(ctx context.Context, c task.Commit) (task.Commit, error)
	// afterCommit runs the post-commit hook, and reports whether there is one.
	afterCommit(ctx context.Context) bool
	setBranch(ctx context.Context, branch, from, to string) error
	setHead(ctx context.Context, branch string) error
	// resetIndex makes the index match HEAD.
	resetIndex(ctx context.Context) error
	export(ctx context.Context, commit, dir string) error
}

// repo is a [task.Repo]. It holds the rules that are the same for both engines.
type repo struct {
	workspace *Workspace
	dir       string
	taskID    string // empty for a repository that is not the task's own
	// last spares the second snapshot of a call much of its work.
	last atomic.Pointer[scan]
}

func (r *repo) Dir() string { return r.dir }

func (r *repo) Exists() bool { return exists(r.dir) }

func (r *repo) engine() (engine, error) {
	if r.workspace.git.path != "" {
		return r.cli()
	}
	l, err := r.locate()
	if err != nil {
		return nil, err
	}
	return openPure(l)
}

// reader saves starting a process where go-git is known to be quick and right.
func (r *repo) reader() (reader, error) {
	if l, err := r.locate(); err == nil && l.own {
		if p, err := openPure(l); err == nil {
			return p, nil
		}
	}
	return r.engine()
}

func (r *repo) Head(ctx context.Context) (task.Head, error) {
	read, err := r.reader()
	if err != nil {
		return task.Head{}, err
	}
	return read.Head(ctx)
}

func (r *repo) Tip(ctx context.Context, branch string) (string, error) {
	read, err := r.reader()
	if err != nil || branch == "" {
		return "", err
	}
	return read.Tip(ctx, branch)
}

func (r *repo) Log(ctx context.Context, from string, limit int) ([]task.Commit, error) {
	read, err := r.reader()
	if err := errors.Join(err, checkIDs(from)); err != nil {
		return nil, err
	}
	return read.Log(ctx, from, limit)
}

func (r *repo) Contains(ctx context.Context, tip, commit string) (bool, error) {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(tip, commit)); err != nil {
		return false, err
	}
	contains, err := e.Contains(ctx, tip, commit)
	if err != nil {
		if _, err := e.Log(ctx, commit, 1); errors.Is(err, task.ErrNotFound) {
			return false, nil
		}
	}
	return contains, err
}

func (r *repo) Snapshot(ctx context.Context, omit []task.File) (task.Snapshot, error) {
	e, err := r.engine()
	if err != nil {
		return task.Snapshot{}, err
	}
	return retryVanished(func() (task.Snapshot, error) { return e.Snapshot(ctx, omit) })
}

// retryVanished reads a work tree, and allows for a file that another process removes meanwhile.
func retryVanished[T any](read func() (T, error)) (result T, err error) {
	for range 3 {
		result, err = read()
		if err == nil {
			break
		}
	}
	return result, err
}

func (r *repo) IgnoreRules(ctx context.Context) (string, error) {
	l, _ := r.locate() // engine reports the same error
	e, err := r.engine()
	if err != nil {
		return "", err
	}
	global, local, err := e.hiddenIgnoreFiles(ctx)
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	add := func(label, path string) {
		rules, _ := os.ReadFile(path) // git too takes a file that it cannot read for an empty one
		fmt.Fprintf(digest, "%q %q\n", label, rules)
	}
	add("global", global)
	add("exclude", l.excludeFile())
	for _, name := range local {
		add(name, filepath.Join(r.dir, name))
	}
	filters, err := e.filters(ctx)
	if filters != "" {
		fmt.Fprintln(digest, filters)
		add("attributes", filepath.Join(l.commonDir, "info", "attributes"))
	}
	return fmt.Sprintf("%.8x", digest.Sum(nil)), err
}

func (r *repo) Diff(ctx context.Context, from, to string) ([]task.Change, error) {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(from, to)); err != nil || from == to {
		return nil, err
	}
	return e.Diff(ctx, from, to)
}

func (r *repo) Prepare(ctx context.Context, d task.Draft) (task.Commit, error) {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(d.Parent, d.Tree)); err != nil {
		return task.Commit{}, err
	}
	if err := e.checkCommittable(ctx, d.Tree, false); err != nil {
		return task.Commit{}, err
	}
	c := task.Commit{Parent: d.Parent, Tree: d.Tree, Message: d.Message}
	if d.SkipHooks {
		return e.commit(ctx, c)
	}
	return e.prepare(ctx, c)
}

func (r *repo) Land(ctx context.Context, branch string, c task.Commit) error {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(c.ID, c.Parent)); err != nil {
		return err
	}
	tip, err := r.Tip(ctx, branch)
	if err != nil {
		return err
	}
	if tip == c.ID {
		return r.followHead(ctx, e, c.ID)
	}
	if err := r.SetBranch(ctx, branch, c.Parent, c.ID); err != nil {
		return err
	}
	if err := r.followHead(ctx, e, c.ID); err != nil || !e.afterCommit(ctx) {
		return err
	}
	tip, err = r.Tip(ctx, branch)
	if err != nil || tip == c.ID {
		return err
	}
	// A commit on top of ours may be a person's, and leaves ours as it was.
	if intact, err := r.Contains(ctx, tip, c.ID); err != nil || intact {
		return err
	}
	if err := errors.Join(e.setBranch(ctx, branch, tip, c.Parent), r.followHead(ctx, e, c.Parent)); err != nil {
		return err
	}
	return task.Errorf(task.ErrFailed, "the post-commit hook rewrote the commit as %s, so that is undone and the files are kept; stop the hook from amending", tip)
}

// followHead updates the index if HEAD is at commit.
func (r *repo) followHead(ctx context.Context, e engine, commit string) error {
	if head, err := r.Head(ctx); err != nil || head.Commit != commit {
		return err
	}
	return e.resetIndex(ctx)
}

func (r *repo) SetBranch(ctx context.Context, branch, from, to string) error {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(to), checkBranch(branch)); err != nil {
		return err
	}
	if from != "" {
		if err := checkIDs(from); err != nil {
			return err
		}
	}
	err = e.setBranch(ctx, branch, from, to)
	if err != nil {
		if tip, tipErr := r.Tip(ctx, branch); tipErr == nil && tip != from {
			return task.Errorf(task.ErrConflict, "branch %s has moved meanwhile; try again", branch)
		}
	}
	return err
}

func (r *repo) Attach(ctx context.Context, branch string) error {
	e, err := r.engine()
	if err := errors.Join(err, checkBranch(branch)); err != nil {
		return err
	}
	head, headErr := r.Head(ctx)
	tip, tipErr := r.Tip(ctx, branch)
	if err := errors.Join(headErr, tipErr); err != nil {
		return err
	}
	if tip != head.Commit {
		return task.Errorf(task.ErrConflict, "branch %s is not at the commit that is checked out", branch)
	}
	return e.setHead(ctx, branch)
}

func (r *repo) Scratch(ctx context.Context, commit string) (string, func(), error) {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(commit)); err != nil {
		return "", nil, err
	}
	dir, err := os.MkdirTemp("", "longhaul-scratch-")
	if err != nil {
		return "", nil, err
	}
	remove := func() {
		if err := os.RemoveAll(dir); err != nil {
			r.workspace.git.log.Warn("left a scratch tree behind", zap.Error(err))
		}
	}
	if err := exportWhole(ctx, e, commit, dir); err != nil {
		remove()
		return "", nil, err
	}
	return dir, remove, nil
}

// exportWhole fills dir with a commit's files, unless one of them would overwrite another there.
func exportWhole(ctx context.Context, e engine, commit, dir string) error {
	if fspath.IgnoresCase(dir) {
		names, err := e.paths(ctx, commit)
		if err != nil {
			return err
		}
		if err := checkDistinct(filepath.Dir(dir), names); err != nil {
			return err
		}
	}
	return e.export(ctx, commit, dir)
}
