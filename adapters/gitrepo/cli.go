package gitrepo

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// cli is the engine that uses the git program.
type cli struct {
	layout
	git program
	// last is nil if snapshots are not to be remembered.
	last *atomic.Pointer[scan]
}

const headsPrefix = "refs/heads/"

func (c cli) Head(ctx context.Context) (task.Head, error) {
	out, err := c.git.run(ctx, "rev-parse", "HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD", "--")
	lines := strings.Split(out, "\n")
	if err != nil || len(lines) < 3 {
		if _, unborn := c.git.run(ctx, "rev-parse", "--quiet", "--verify", "HEAD"); isExitOne(unborn) {
			return task.Head{}, noCommit(c.dir)
		}
		return task.Head{}, task.Errorf(task.ErrFailed, "reading HEAD in %s: %w", c.dir, err)
	}
	head := task.Head{Commit: lines[0], Tree: lines[1]}
	if branch, attached := strings.CutPrefix(lines[2], headsPrefix); attached {
		head.Branch = branch
	}
	return head, nil
}

func noCommit(dir string) error {
	return task.Errorf(task.ErrNotFound, "the repository in %s has no commit", dir)
}

func noSuchCommit(id string) error {
	return task.Errorf(task.ErrNotFound, "the repository has no commit %s", id)
}

func (c cli) Tip(ctx context.Context, branch string) (string, error) {
	return c.resolve(ctx, headsPrefix+branch)
}

// resolve returns what a ref points at, or "" if there is no such ref.
func (c cli) resolve(ctx context.Context, ref string) (string, error) {
	id, err := c.git.run(ctx, "rev-parse", "--quiet", "--verify", ref)
	if isExitOne(err) {
		return "", nil
	}
	return id, err
}

// mergeHead returns the commit whose merge has stopped, or "". That ref is a file whatever the format of the others.
func (c cli) mergeHead(ctx context.Context) (string, error) {
	if !exists(filepath.Join(c.gitDir, "MERGE_HEAD")) {
		return "", nil
	}
	return c.resolve(ctx, "MERGE_HEAD")
}

func (c cli) Log(ctx context.Context, from string, limit int) (log []task.Commit, err error) {
	commits, err := c.commits(ctx, "--first-parent", "--max-count="+strconv.Itoa(limit), from)
	if err != nil {
		if _, missing := c.git.run(ctx, "cat-file", "-e", from); isExitOne(missing) {
			return nil, noSuchCommit(from)
		}
	}
	for _, commit := range commits {
		log = append(log, task.Commit{ID: commit.ID, Tree: commit.Tree, Parent: append(commit.Parents, "")[0], Message: commit.Message})
	}
	return log, err
}

func (c cli) Contains(ctx context.Context, tip, commit string) (bool, error) {
	_, err := c.git.run(ctx, "merge-base", "--is-ancestor", commit, tip)
	if isExitOne(err) {
		return false, nil
	}
	return err == nil, err
}

func (c cli) Diff(ctx context.Context, from, to string) ([]task.Change, error) {
	var out strings.Builder
	if err := c.diffTree(ctx, &out, from, to, "-z", "--raw", "--numstat", "--no-renames", "--no-abbrev"); err != nil {
		return nil, err
	}
	// First a pair of records for each file, then its line counts, in the same order.
	var changes []task.Change
	fields := records(out.String())
	for ; len(fields) >= 2 && strings.HasPrefix(fields[0], ":"); fields = fields[2:] {
		raw := strings.Fields(fields[0]) // :old-mode new-mode old-id new-id status
		change := task.Change{File: task.File{Path: fields[1], ID: fileID(raw[1], raw[3])}, Kind: task.Modified}
		switch raw[4] {
		case "A":
			change.Kind = task.Added
		case "D":
			change.Kind, change.ID = task.Deleted, ""
		}
		changes = append(changes, change)
	}
	for i, field := range fields[:min(len(fields), len(changes))] {
		counts := strings.SplitN(field, "\t", 3)
		changes[i].Insertions, _ = strconv.Atoi(counts[0]) // "-" for a binary file
		changes[i].Deletions, _ = strconv.Atoi(counts[1])
	}
	return changes, nil
}

func (c cli) setBranch(ctx context.Context, branch, from, to string) error {
	_, err := c.changingRefs(headsPrefix+branch).run(ctx, "update-ref", "-m", "longhaul", headsPrefix+branch, to, from)
	return err
}

func (c cli) deleteBranch(ctx context.Context, branch string) error {
	_, err := c.changingRefs(headsPrefix+branch, "packed-refs").run(ctx, "update-ref", "-d", headsPrefix+branch)
	return err
}

func (c cli) setHead(ctx context.Context, branch string) error {
	_, err := c.changingRefs().run(ctx, "symbolic-ref", "-m", "longhaul: moving to "+branch, "HEAD", headsPrefix+branch)
	return err
}

func (c cli) resetIndex(ctx context.Context) error {
	if err := c.checkIdle(ctx); err != nil {
		return err
	}
	_, err := c.changingIndex().run(ctx, "reset", "--quiet", "--", ".")
	return err
}

// export makes a clone that borrows the objects, so that checks can use git
// and the task's repository is not touched.
func (c cli) export(ctx context.Context, commit, dir string) error {
	git := withoutHooks(c.git.in(dir)).withoutSync()
	// Git has accepted this repository. But a clone asks again by another path, and
	// drops any safe.directory that came from the environment.
	trusting := git.withConfig("safe.directory="+c.gitDir, "safe.directory="+c.commonDir, "safe.directory="+filepath.Join(c.dir, ".git"))
	uploadPack := "--upload-pack=" + text.ShellLine(c.git.path, "-c", "safe.directory=*", "upload-pack")
	if _, err := trusting.run(ctx, "clone", "--quiet", "--shared", "--no-checkout", uploadPack, "--", c.dir, "."); err != nil {
		return err
	}
	// A machine that has only fetched a task has yet to get its files in Git LFS.
	if origin, _ := c.git.run(ctx, "config", "remote.origin.url"); c.own && origin != "" {
		git = git.withConfig("remote.lfsdefault=published", "remote.published.url="+origin)
	}
	if _, err := git.run(ctx, "checkout", "--quiet", "--detach", commit, "--"); err != nil {
		return err
	}
	return c.exportSubmodules(ctx, commit, dir)
}

// exportSubmodules fills those that the work tree has checked out, from there, so that nothing is fetched.
func (c cli) exportSubmodules(ctx context.Context, commit, dir string) error {
	submodules, err := c.submodulesIn(ctx, commit)
	for _, sub := range c.checkedOut(submodules) {
		source, err := (&repo{workspace: &Workspace{git: c.git}, dir: filepath.Join(c.dir, sub.path)}).cli()
		if err == nil {
			err = source.export(ctx, sub.commit, filepath.Join(dir, sub.path))
		}
		if err != nil {
			return fmt.Errorf("submodule %s: %w", sub.path, err)
		}
	}
	return err
}
