package task

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/secret"
	"github.com/longhaul/longhaul/task/repo"
)

// This file keeps risky files that no person has approved out of our own commits, and off every remote.

// An outgoing judges commits of a task that are about to leave this machine.
type outgoing struct {
	riskJudge
	task Task
}

// decided returns the commits whose history needs no second look: what the task began from or merged, and what closed a step.
func (o outgoing) decided() []string {
	t := o.task
	commits := []string{t.Work.Base, t.meta.Sync.Start, t.meta.Sync.Synced}
	if len(t.Closures) > 0 {
		commits = append(commits, t.lastClosure().Commit)
	}
	return without(commits, func(commit string) bool { return commit == "" })
}

// base returns the commit whose files have all been decided on.
func (o outgoing) base() string {
	if t := o.task; t.Status == Completed && len(t.Closures) > 0 {
		return t.lastClosure().Commit
	}
	return o.task.Work.Base
}

func (o outgoing) introduced(ctx context.Context, tips ...string) ([]repo.File, error) {
	decided := o.decided()
	tips = without(tips, func(tip string) bool { return slices.Contains(decided, tip) })
	if len(tips) == 0 {
		return nil, nil
	}
	return o.repo.Introduced(ctx, tips, decided)
}

// risks returns the unapproved risky files in tips, and in every commit that leads to them.
func (o outgoing) risks(ctx context.Context, tips ...string) (risks, error) {
	files, err := o.introduced(ctx, tips...)
	if err != nil {
		return nil, err
	}
	found, err := o.files(ctx, o.base(), files)
	return o.task.unapprovedRisks(found), err
}

// maxFolded is how far back a safe commit is looked for. Beyond that, the step's base serves.
const maxFolded = 1000

// lastSafe returns the latest commit, from tip back along first parents, that has none of found in its history.
func (o outgoing) lastSafe(ctx context.Context, tip string, found risks) (string, error) {
	log, err := o.repo.Log(ctx, tip, maxFolded)
	if err != nil {
		return "", err
	}
	// A commit is unsafe if any before it is, so a binary search finds the boundary.
	i, _ := slices.BinarySearchFunc(log, found, func(commit repo.Commit, found risks) int {
		files, failure := o.introduced(ctx, commit.ID)
		err = cmp.Or(err, failure)
		if slices.ContainsFunc(files, func(f repo.File) bool { return found[f] != "" }) {
			return -1
		}
		return 1
	})
	if err != nil || i == len(log) {
		return o.base(), err
	}
	return log[i].ID, nil
}

// clean returns p, or if that holds unapproved risky files a parcel of the same work without them.
// withheld has those that the work still holds, and not those that were only in its history.
func (o outgoing) clean(ctx context.Context, p repo.Parcel) (_ repo.Parcel, withheld risks, err error) {
	found, err := o.risks(ctx, p.Tips()...)
	if err != nil || len(found) == 0 {
		return p, nil, err
	}
	withheld = risks{}
	work, err := o.fold(ctx, cmp.Or(p.Uncommitted, p.Commit), found, withheld)
	if err != nil {
		return p, nil, err
	}
	if work.ID != "" {
		p.Commit, p.Uncommitted, p.Fingerprint = work.Parent, work.ID, work.Tree
	}
	p.Worktrees = maps.Clone(p.Worktrees)
	for branch, tip := range p.Worktrees {
		work, err := o.fold(ctx, tip, found, withheld)
		if err != nil {
			return p, nil, err
		}
		p.Worktrees[branch] = cmp.Or(work.ID, tip)
	}
	p.Withheld = slices.SortedFunc(maps.Keys(withheld), func(a, b repo.File) int { return cmp.Compare(a.Path+a.ID, b.Path+b.ID) })
	return p, withheld, nil
}

// fold returns one commit, on top of the last safe one, with the content of tip less the files of found,
// which it adds to withheld. If tip is safe as it is, it returns the zero Commit.
func (o outgoing) fold(ctx context.Context, tip string, found, withheld risks) (repo.Commit, error) {
	onto, err := o.lastSafe(ctx, tip, found)
	if err != nil || onto == tip {
		return repo.Commit{}, err
	}
	// On a commit from before a sync, all that the sync brought would pass for the step's work.
	if synced := o.task.meta.Sync.Synced; synced != "" {
		tipHasIt, tipErr := o.repo.Contains(ctx, tip, synced)
		ontoHasIt, ontoErr := o.repo.Contains(ctx, onto, synced)
		if err := errors.Join(tipErr, ontoErr); err != nil {
			return repo.Commit{}, err
		}
		if tipHasIt && !ontoHasIt {
			onto = o.task.meta.Sync.Reference
		}
	}
	changes, err := o.repo.Diff(ctx, onto, tip)
	if err != nil {
		return repo.Commit{}, err
	}
	present := found.among(changes)
	maps.Copy(withheld, present)
	return o.repo.Fold(ctx, tip, onto, present.paths())
}

// pushIfSafe holds the lock, so that no other call can move a branch after it has been judged.
func (c *call) pushIfSafe(ctx context.Context, branches []string) error {
	if !c.locked {
		unlock, err := c.repo.Lock(ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}
	var tips []string
	for _, branch := range branches {
		tip, err := c.repo.Tip(ctx, branch)
		if err != nil {
			return err
		}
		if tip != "" { // the push reports a branch that is missing
			tips = append(tips, tip)
		}
	}
	found, err := outgoing{c.judge(), c.task}.risks(ctx, tips...)
	if err != nil {
		return err
	}
	if len(found) > 0 {
		return Errorf(ErrBlocked, "its commits hold %s, which no person has approved; "+
			"take that out, or have advance ask a person, and the branch is pushed when the step closes", found)
	}
	return c.opts.Remote.Push(ctx, c.id, c.repo.Dir(), branches)
}

// closingParent returns the commit that the step's must follow so that the unapproved risky files in its
// checkpoints drop out of the branch's history, and those files. It returns "" if there is no need.
func (c *call) closingParent(ctx context.Context, head repo.Head) (parent string, dropped risks, err error) {
	if c.task.isBranchTask() || head.Commit == c.task.Work.Base { // a branch task's commit replaces its checkpoints anyway
		return "", nil, nil
	}
	if _, err := c.repo.Log(ctx, c.task.Work.Base, 1); errors.Is(err, ErrNotFound) {
		return "", nil, nil // a person waives a step whose base is lost, and there is no telling which commits are the step's
	}
	o := outgoing{c.judge(), c.task}
	dropped, err = o.risks(ctx, head.Commit)
	if err != nil || len(dropped) == 0 {
		return "", nil, err
	}
	parent, err = o.lastSafe(ctx, head.Commit, dropped)
	return parent, dropped, err
}

// requireRisksDecided keeps a waiver, which passes every blocker, from committing a risky
// file that the person may not know of, or has rejected. It asks about the file instead.
func (c *call) requireRisksDecided(ctx context.Context, seen observation) error {
	open := c.task.unapprovedRisks(seen.risks)
	if len(open) == 0 {
		return nil
	}
	err := c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) {
		t, events := t.askProtect(seen, now)
		return t, events, nil
	})
	request := c.task.request(RequestProtect)
	if err != nil || request == nil { // without a request, they have just been approved
		return err
	}
	return blockedBy("step "+c.task.StepID+" cannot close", forRequest(RequestProtect,
		blocker(BlockGate, ActionApprove, "the work has %s; take that out or approve %s, and try again", open, request.ID)))
}

// checkpointContent returns what a checkpoint on top of head holds: the work tree, less
// by-products, and with each unapproved risky file as head has it. leftOut has those files.
func (c *call) checkpointContent(ctx context.Context, head repo.Head) (content repo.Snapshot, leftOut risks, err error) {
	content, err = c.repo.Snapshot(ctx, c.task.byProductFiles())
	if err != nil || content.Tree == head.Tree {
		return content, nil, err
	}
	changes, err := c.repo.Diff(ctx, head.Commit, content.Tree)
	if err != nil {
		return content, nil, err
	}
	found, err := c.judge().changes(ctx, c.task.Work.Base, changes)
	leftOut = c.task.unapprovedRisks(found)
	if err != nil || len(leftOut) == 0 {
		return content, nil, err
	}
	rest, err := c.repo.Fold(ctx, content.Tree, head.Commit, leftOut.paths())
	content.Tree = rest.Tree
	return content, leftOut, err
}

// initRepo readies a task's own repository. Risky files that lie there already stay out of its first commit.
func (c *call) initRepo(ctx context.Context) error {
	return c.repo.Init(ctx, func(files []repo.File) ([]string, error) {
		found, err := riskJudge{c.repo, c.workspace}.files(ctx, "", files)
		if len(found) > 0 {
			c.warnf("the first commit leaves out %s; if that is meant to be committed, advance asks a person", found)
		}
		return found.paths(), err
	})
}

// admitExisting looks at what a task's own repository holds as the task begins or is reopened. Ignored files that are there before
// any work are the user's. Commits made since the task was completed become the base, which nobody is asked about.
func (c *call) admitExisting(ctx context.Context) error {
	if c.task.Status != Completed {
		return c.repo.NoteIgnored(ctx)
	}
	head, err := c.repo.Head(ctx)
	if err != nil || len(c.task.Closures) == 0 {
		return err
	}
	o := outgoing{c.judge(), c.task}
	if descends, err := c.repo.Contains(ctx, head.Commit, o.base()); err != nil || !descends {
		return err // the repository was made again, and its first commit has been screened
	}
	found, err := o.risks(ctx, head.Commit)
	if err != nil || len(found) == 0 {
		return err
	}
	return Errorf(ErrConflict, "commits made since task %s was completed hold %s; "+
		"run git reset %.12s in %s, which keeps the files, and reopen it again", c.id, found, o.base(), c.repo.Dir())
}

// maskedPatch writes a diff in which each value of a secret environment variable is replaced by the variable's name.
func maskedPatch(ctx context.Context, c *call, from, to string, w io.Writer) error {
	masked := secret.FromEnv(c.workspace.Environ()).Writer(w)
	err := c.history().Patch(ctx, from, to, c.task.byProductFiles(), masked)
	return errors.Join(err, masked.Close())
}
