package gitrepo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
)

// A baseRef is a task's base: a branch of the project, or if remote is set one of that remote's.
type baseRef struct {
	project        cli
	remote, branch string
	// tip is empty for a remote's branch that has not been fetched.
	tip string
}

func (r baseRef) tracking() string { return "refs/remotes/" + r.remote + "/" + r.branch }

func (b *branchRepo) findBase(ctx context.Context) (r baseRef, err error) {
	r.project, err = b.main()
	if err != nil {
		return r, err
	}
	if checkBranch(b.base) != nil || strings.HasPrefix(b.base, "-") {
		return r, b.errNoBase()
	}
	r.branch = b.base
	r.tip, err = r.project.Tip(ctx, b.base)
	if err != nil || r.tip != "" {
		return r, err
	}
	remotes, err := r.project.git.run(ctx, "remote")
	for remote := range strings.FieldsSeq(remotes) {
		if branch, ok := strings.CutPrefix(b.base, remote+"/"); ok {
			r.remote, r.branch = remote, branch
			r.tip, err = r.project.resolve(ctx, r.tracking())
			return r, err
		}
	}
	return r, cmp.Or(err, b.errNoBase())
}

func (b *branchRepo) errNoBase() error {
	return task.Errorf(task.ErrInvalid, "base: %s has no branch %q; give one that git branch --all lists, such as main or origin/main", b.project.dir, text.Head(b.base, 80))
}

func (b *branchRepo) BaseTip(ctx context.Context, fetch bool) (string, error) {
	r, err := b.findBase(ctx)
	if err == nil && fetch && r.remote != "" {
		r.tip, err = r.fetch(ctx)
	}
	if err == nil && r.tip == "" {
		return "", b.errNoBase()
	}
	return r.tip, err
}

// fetch returns "" if the remote has no such branch.
func (r baseRef) fetch(ctx context.Context) (tip string, err error) {
	git := withoutHooks(r.project.changingRefs(r.tracking())).withEnv("LC_ALL=C").withConfig("gc.auto=0", "maintenance.auto=false")
	var out string
	err = r.project.whileSharing(ctx, "fetch", func() (err error) {
		for range 3 { // a person's own fetch, or a push, may hold the same ref
			out, err = git.supervise(ctx, transferTimeout, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--refmap=",
				"--", r.remote, "+"+headsPrefix+r.branch+":"+r.tracking())
			if err == nil || !strings.Contains(out, "lock") {
				break
			}
		}
		return err
	})
	switch {
	case err == nil:
		return r.project.resolve(ctx, r.tracking())
	case strings.Contains(out, "couldn't find remote ref"):
		return "", nil
	}
	return "", unavailable(transferError("fetch from", r.remote, out, err))
}

func (b *branchRepo) LockBase(ctx context.Context) (func(), error) {
	main, err := b.main()
	if err != nil {
		return nil, err
	}
	unlock, err := b.project.lockNamed(ctx, fmt.Sprintf("base-%.8x", sha256.Sum256([]byte(fspath.Resolve(main.commonDir)+"\x00"+b.base))))
	if err != nil {
		return nil, err
	}
	trees, err := main.listWorktrees(ctx)
	for _, tree := range trees {
		if exists(filepath.Join(gitDirOf(tree.dir), forLanding)) && err == nil {
			var release func()
			if release, err = b.workspace.InPlace(tree.dir).Lock(ctx); err == nil { // the lock brings the repair
				release()
			}
		}
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

type listedWorktree struct{ dir, branch string }

// listWorktrees leaves out those whose directory is gone.
func (c cli) listWorktrees(ctx context.Context) (trees []listedWorktree, err error) {
	var out string
	err = c.whileSharing(ctx, "worktrees", func() (err error) {
		out, err = c.git.run(ctx, "worktree", "list", "--porcelain", "-z")
		return err
	})
	for entry := range strings.SplitSeq(out, "\x00\x00") {
		var tree listedWorktree
		for _, line := range records(entry) {
			if dir, ok := strings.CutPrefix(line, "worktree "); ok {
				tree.dir = fspath.Resolve(dir)
			} else if branch, ok := strings.CutPrefix(line, "branch "+headsPrefix); ok {
				tree.branch = branch
			}
		}
		// For a submodule, or a repository whose git directory lies apart, git names that directory.
		if sameDir(tree.dir, c.gitDir) {
			tree.dir = c.dir
		}
		if tree.dir != "" && exists(filepath.Join(tree.dir, ".git")) {
			trees = append(trees, tree)
		}
	}
	return trees, err
}

func sameDir(a, b string) bool { return fspath.Resolve(a) == fspath.Resolve(b) }

func (b *branchRepo) BaseCheckout(ctx context.Context) (string, error) {
	r, err := b.findBase(ctx)
	if err != nil || r.remote != "" {
		return "", err
	}
	trees, err := r.project.listWorktrees(ctx)
	for _, tree := range trees {
		// A rebase detaches HEAD, and sets the branch when it ends.
		for _, state := range []string{"rebase-merge", "rebase-apply"} {
			if name, _ := os.ReadFile(filepath.Join(gitDirOf(tree.dir), state, "head-name")); strings.TrimSpace(string(name)) == headsPrefix+r.branch {
				return "", layout{dir: tree.dir}.errInProgress(operation{name: "rebase"})
			}
		}
		if tree.branch == r.branch {
			return tree.dir, nil
		}
	}
	return "", err
}

func (b *branchRepo) MoveBase(ctx context.Context, c task.Commit) (stale bool, err error) {
	r, err := b.findBase(ctx)
	if err := cmp.Or(err, checkIDs(c.ID, c.Parent)); err != nil {
		return false, err
	}
	if r.remote != "" {
		return b.pushBase(ctx, r, c)
	}
	dir, err := b.BaseCheckout(ctx)
	if err != nil || r.tip != c.Parent {
		return err == nil, err
	}
	if dir == "" {
		return isStale(b.project.SetBranch(ctx, r.branch, c.Parent, c.ID))
	}
	return (&repo{workspace: b.workspace, dir: dir}).fastForward(ctx, r.branch, c)
}

// isStale sorts out the error of a SetBranch.
func isStale(err error) (bool, error) {
	if errors.Is(err, task.ErrConflict) {
		return true, nil
	}
	return false, err
}

// pushBase asks the remote first, since a push would also succeed if the base had been set back.
func (b *branchRepo) pushBase(ctx context.Context, r baseRef, c task.Commit) (stale bool, err error) {
	if tip, err := r.fetch(ctx); err != nil || tip != c.Parent {
		return err == nil, err
	}
	pushErr := b.push(ctx, r, c.ID, r.branch)
	if pushErr == nil {
		return false, nil
	}
	if tip, err := r.fetch(ctx); err == nil && tip != c.Parent {
		return true, nil
	}
	if errors.Is(pushErr, task.ErrUnavailable) {
		return false, pushErr
	}
	return false, fmt.Errorf("%w; if the branch takes only pull requests, land the task with one", pushErr)
}

func (b *branchRepo) Push(ctx context.Context, commit, branch string) (string, error) {
	r, err := b.findBase(ctx)
	if err := cmp.Or(err, checkIDs(commit), checkBranch(branch)); err != nil {
		return "", err
	}
	r, err = r.onRemote(ctx)
	if err != nil {
		return "", err
	}
	return r.branch, b.push(ctx, r, commit, branch)
}

// push runs in the task's work tree where it can, so that a pre-push hook judges the task's files.
func (b *branchRepo) push(ctx context.Context, r baseRef, commit, branch string) error {
	url, err := r.project.git.run(ctx, "remote", "get-url", "--push", "--", r.remote)
	if err != nil {
		return task.Errorf(task.ErrInvalid, "%s has no remote %s to push to; add one, or land the task without a pull request", b.project.dir, r.remote)
	}
	from := r.project
	git := r.project.changingRefs("refs/remotes/" + r.remote + "/" + branch).withEnv("LC_ALL=C")
	if isRelative := !filepath.IsAbs(url) && exists(filepath.Join(b.project.dir, url)); b.Exists() && !isRelative {
		git = git.in(b.dir)
		from, err = b.cli()
	}
	if err != nil {
		return err
	}
	if err := from.beforePush(ctx, r.remote, url, commit, branch); err != nil {
		return err
	}
	defer watchGenerated(git.dir, git.log)() // git runs the pre-push hook
	out, err := git.supervise(ctx, hookTimeout, "push", "--quiet", "--no-follow-tags", "--", r.remote, commit+":"+headsPrefix+branch)
	if err != nil && strings.Contains(out, "failed to push some refs") {
		return task.Errorf(task.ErrConflict, "the push of %s to %s was refused, and is never forced: %s", branch, r.remote, text.Line(text.Redact(out)))
	}
	if err != nil {
		return unavailable(transferError("push to", r.remote, out, err))
	}
	return nil
}
