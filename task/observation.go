package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/longhaul/longhaul/task/repo"
)

// An observation is what the repository held at one moment. The zero one knows
// nothing, and then the last proof is taken to be about the present content.
type observation struct {
	head repo.Head
	repo.Snapshot
	// changes lead from the step's base to the snapshot.
	changes []repo.Change
	// toDecide is what the step's gate is about: changes, or for a signer all of the task's.
	toDecide    []repo.Change
	ignoreRules string
	// risks holds the risky files among changes, approved or not.
	risks risks
	// foldOnto, if set, is the commit that the step's is to follow in place of HEAD, whose history has a risky file.
	foldOnto string
	// surprises is [Preview.Surprises]. Only a preview fills it in.
	surprises []string
}

// differsFrom reports whether the content is known not to be fingerprint.
func (seen observation) differsFrom(fingerprint string) bool {
	return seen.Tree != "" && seen.Tree != fingerprint
}

// observe reads the work tree, and stores its content so that it can be committed.
func (c *call) observe(ctx context.Context) (observation, error) {
	seen, err := observeWith(ctx, c.repo, c.task, true, snapshotAndDiff)
	if err != nil {
		return seen, err
	}
	return c.withRisks(ctx, c.task, seen)
}

// preview is observe for a call that will commit nothing, and so should store nothing.
func (c *call) preview(ctx context.Context) (observation, error) {
	seen, err := preview(ctx, c.repo, c.task)
	if err != nil {
		return seen, err
	}
	return c.withRisks(ctx, c.task, seen)
}

// withRisks completes what was seen of t's current step.
func (c *call) withRisks(ctx context.Context, t Task, seen observation) (_ observation, err error) {
	seen.risks, err = c.judge().changes(ctx, cmp.Or(t.Work.Base, seen.head.Commit), seen.changes)
	if err != nil {
		return observation{}, err
	}
	return seen, nil
}

func preview(ctx context.Context, checkout Repo, t Task) (observation, error) {
	return observeWith(ctx, checkout, t, false, func(ctx context.Context, checkout Repo, base string, omit []repo.File) (repo.Preview, error) {
		return checkout.Preview(ctx, base, omit)
	})
}

func snapshotAndDiff(ctx context.Context, checkout Repo, base string, omit []repo.File) (p repo.Preview, err error) {
	p.Snapshot, err = checkout.Snapshot(ctx, omit)
	if err != nil {
		return repo.Preview{}, err
	}
	p.Changes, err = checkout.Diff(ctx, base, p.Tree)
	return p, err
}

// observeWith has compare read the work tree against the step's base, or without one against HEAD.
func observeWith(ctx context.Context, repo Repo, t Task, mayClose bool, compare func(context.Context, Repo, string, []repo.File) (repo.Preview, error)) (seen observation, err error) {
	seen.head, err = repo.Head(ctx)
	if err != nil {
		return observation{}, err
	}
	base := cmp.Or(t.Work.Base, seen.head.Commit)
	// Each of the two walks the whole work tree. The rules matter to globs, and to the next step.
	var walk sync.WaitGroup
	var rulesErr error
	if mayClose || t.protection().HasGlobs() {
		walk.Go(func() { seen.ignoreRules, rulesErr = repo.IgnoreRules(ctx) })
	}
	p, err := compare(ctx, repo, base, t.byProductFiles())
	walk.Wait()
	if p.Tree == "" || rulesErr != nil {
		return observation{}, cmp.Or(err, rulesErr)
	}
	seen.Snapshot, seen.changes, seen.surprises = p.Snapshot, p.Changes, p.Surprises
	seen.toDecide = seen.changes
	if origin := t.gateBase(); err == nil && origin != t.Work.Base {
		p, err = compare(ctx, repo, origin, t.byProductFiles())
		seen.toDecide = p.Changes
	}
	if err != nil {
		return seen, fmt.Errorf("%w (%s): %w; restore that commit, or have a person waive the step", errNoBase, base, err)
	}
	return seen, nil
}

// errNoBase comes with an observation that lacks only its changes.
var errNoBase = errors.New("cannot compare with the commit that the step began from")
