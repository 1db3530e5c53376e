package gitrepo

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// publicationsAmong picks those of a series, and those of an earlier release, from what git ls-remote or for-each-ref has listed.
func publicationsAmong(listing, series string) (found []task.Publication) {
	for _, ref := range union(strings.Fields(listing), nil) {
		rest, numbered := strings.CutPrefix(ref, seriesPrefix+series+"/")
		number, commit, _ := strings.Cut(rest, "/")
		serial, _ := strconv.Atoi(number) // it is zero for any other ref
		if numbered && serial > 0 && checkIDs(commit) == nil {
			found = append(found, task.Publication{Ref: ref, Commit: commit, Serial: serial})
		}
		if commit, ok := strings.CutPrefix(ref, publishedPrefix); ok && checkIDs(commit) == nil {
			found = append(found, task.Publication{Ref: ref, Commit: commit})
		}
	}
	return found
}

// publications lists those on a remote together with the copies here.
func (c cli) publications(ctx context.Context, remote, series string) ([]task.Publication, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	there, err := c.git.run(ctx, "ls-remote", "--refs", "--", remote, publishedPrefix+"*")
	if err != nil {
		return nil, unavailable(errors.New(text.Redact(err.Error())))
	}
	here, err := c.git.run(ctx, "for-each-ref", "--format=%(refname)", publishedPrefix)
	return publicationsAmong(there+"\n"+here, series), err
}

// withdraw runs no hook, since nothing is sent.
func (c cli) withdraw(ctx context.Context, remote string, publications []task.Publication) error {
	const batch = 200 // keeps a command line short
	for some := range slices.Chunk(publications, batch) {
		push, commands := []string{"push", "--quiet", "--no-follow-tags", "--no-recurse-submodules", "--", remote}, ""
		for _, p := range some {
			if !strings.HasPrefix(p.Ref, publishedPrefix) {
				return task.Errorf(task.ErrInvalid, "%q is not a publication", p.Ref)
			}
			push, commands = append(push, ":"+p.Ref), commands+"delete "+p.Ref+"\n"
		}
		if out, err := withoutHooks(c.git).supervise(ctx, transferTimeout, push...); err != nil {
			return unavailable(transferError("push to", remote, out, err))
		}
		if _, err := c.changingRefs(publishedPrefix, "packed-refs").withStdin(commands).run(ctx, "update-ref", "--stdin"); err != nil {
			return err
		}
	}
	return nil
}

// Publications implements [task.Carrier]. It lists none on a machine that has no repository for the task.
func (r *Remote) Publications(ctx context.Context, taskID, dir, series string) ([]task.Publication, error) {
	c, err := r.open(ctx, taskID, dir)
	if errors.Is(err, task.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return c.publications(ctx, r.urlOf(taskID), series)
}

// Withdraw implements [task.Carrier].
func (r *Remote) Withdraw(ctx context.Context, taskID, dir string, publications []task.Publication) error {
	c, err := r.open(ctx, taskID, dir)
	if err != nil {
		return err
	}
	return c.withdraw(ctx, r.urlOf(taskID), publications)
}

// Discard implements [task.Carrier]. The copy is a whole repository, so it also stays for the sake of
// an ignored file, a stash, a tag or another branch. One that was only fetched for reading stays too.
func (r *Remote) Discard(ctx context.Context, taskID, dir, _ string, dryRun bool) (task.Removal, error) {
	s := r.shipment(taskID, dir)
	if _, err := s.repo.Head(ctx); errors.Is(err, task.ErrNotFound) {
		return task.Removal{}, nil
	}
	c, err := s.repo.cli()
	if err != nil {
		return task.Removal{}, err
	}
	last := c.receipt()
	if err := s.checkPublished(ctx, c, last); err != nil {
		return task.Removal{}, err
	}
	ignored, err := c.git.run(ctx, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "--no-empty-directory", "-z")
	if err != nil {
		return task.Removal{}, err
	}
	if ignored != "" {
		return task.Removal{}, errUnpublished(dir, "ignored files ("+text.List(records(ignored), 5)+")")
	}
	unpublished := []string{"rev-list", "--max-count=1", "--all", "--not", "--glob=" + publishedPrefix}
	commits, err := c.git.run(ctx, append(unpublished, last.Tips()...)...)
	if err != nil {
		return task.Removal{}, err
	}
	submodules, err := c.submodulesIn(ctx, last.Fingerprint)
	switch {
	case err != nil:
		return task.Removal{}, err
	case commits != "":
		return task.Removal{}, errUnpublished(dir, "commits")
	case len(c.checkedOut(submodules)) > 0:
		return task.Removal{}, errUnpublished(dir, "nested repositories")
	case dryRun:
		return task.Removal{Removed: []string{dir}}, nil
	}
	// The copy is moved aside first, so that a crash leaves no half of it where the task may return.
	aside, err := os.MkdirTemp(filepath.Dir(dir), ".discarded-")
	if err != nil {
		return task.Removal{}, err
	}
	if err := os.Rename(dir, filepath.Join(aside, taskID)); err != nil {
		return task.Removal{}, errors.Join(err, os.Remove(aside))
	}
	return task.Removal{Removed: []string{dir}}, os.RemoveAll(aside)
}

func errUnpublished(dir, what string) error {
	return task.Errorf(task.ErrConflict, "the task has moved, but its old copy in %s has %s that were never published; "+
		"save what you need, and remove the rest", dir, what)
}

// checkPublished refuses a work tree that is not just as it was when it last sent or received a parcel.
func (s shipment) checkPublished(ctx context.Context, c cli, last receipt) error {
	head, err := c.Head(ctx)
	if err != nil {
		return err
	}
	if head.Commit != last.Commit {
		return errUnpublished(c.dir, "commits")
	}
	now, err := c.preview(ctx, head.Commit, last.ByProducts)
	if err != nil {
		return err
	}
	if now.Tree != last.Fingerprint {
		return errUnpublished(c.dir, "changes")
	}
	branches, branchesErr := s.worktreeBranches(ctx, c)
	worktrees, worktreesErr := s.worktrees(ctx)
	if err := errors.Join(branchesErr, worktreesErr); err != nil {
		return err
	}
	maps.DeleteFunc(branches, func(branch, tip string) bool { return last.Worktrees[branch] == tip })
	if len(worktrees)+len(branches) > 0 {
		return errUnpublished(c.dir, "files of subtasks")
	}
	return nil
}

func (p projectCarrier) Publications(ctx context.Context, taskID, _, series string) ([]task.Publication, error) {
	r, err := p.remote(ctx, taskID)
	if err != nil {
		return nil, err
	}
	return r.project.publications(ctx, r.remote, series)
}

func (p projectCarrier) Withdraw(ctx context.Context, taskID, _ string, publications []task.Publication) error {
	r, err := p.remote(ctx, taskID)
	if err != nil {
		return err
	}
	return r.project.withdraw(ctx, r.remote, publications)
}

func (p projectCarrier) Discard(ctx context.Context, taskID, _, branch string, dryRun bool) (task.Removal, error) {
	b := p.branch(taskID)
	c, err := b.cli()
	if err != nil {
		return task.Removal{}, err
	}
	head, headErr := c.Head(ctx)
	tip, tipErr := b.BaseTip(ctx, false)
	if err := errors.Join(headErr, tipErr); err != nil {
		return task.Removal{}, err
	}
	last := c.receipt()
	if inBase, _ := c.Contains(ctx, tip, head.Commit); inBase && last.Commit == "" { // the task left before any work began here
		last.Commit, last.Fingerprint = head.Commit, head.Tree
	}
	if head.Branch != branch {
		return task.Removal{}, task.Errorf(task.ErrConflict,
			"the task has moved, but its old copy in %s is not on branch %s; remove it by hand", c.dir, branch)
	}
	if !b.Exists() && head.Commit == last.Commit { // its removal was cut off, so the files that are missing are no work
		return b.Remove(ctx, branch, dryRun)
	}
	if err := p.shipment(taskID).checkPublished(ctx, c, last); err != nil {
		return task.Removal{}, err
	}
	return b.Remove(ctx, branch, dryRun)
}
