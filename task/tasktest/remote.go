package tasktest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/longhaul/longhaul/task"
)

// A Remote is a git server in memory, through which the work of tasks moves
// between the workspaces of several machines. It carries no worktrees. The zero
// Remote is empty and ready to use.
type Remote struct {
	mu   sync.Mutex
	down bool
	// repos holds what has been sent, by task.
	repos Workspace
}

// For returns one machine's way to the remote, for [task.Options.Remote].
func (r *Remote) For(machine *Workspace) task.Carrier { return carrier{remote: r, machine: machine} }

// SetDown makes the remote unavailable, or available again.
func (r *Remote) SetDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
}

// Repo returns what has been pushed and published for a task.
func (r *Remote) Repo(taskID string) *Repo { return r.repos.Repo(taskID) }

func (r *Remote) reach() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.down {
		return task.Errorf(task.ErrFailed, "the remote is %w", task.ErrUnavailable)
	}
	return nil
}

type carrier struct {
	remote  *Remote
	machine *Workspace
	// betweenClones is set if every commit is everywhere already.
	betweenClones bool
}

func (c carrier) Push(ctx context.Context, taskID, dir string, branches []string) error {
	if err := c.remote.reach(); err != nil {
		return err
	}
	here, there := c.machine.at(dir), c.remote.Repo(taskID)
	for _, branch := range branches {
		tip, _ := here.Tip(ctx, branch) // a fake has no failures to read
		old, _ := there.Tip(ctx, branch)
		if forward, _ := here.Contains(ctx, tip, old); old != "" && !forward {
			return task.Errorf(task.ErrConflict, "the remote's %s has commits that this one lacks", branch)
		}
		there.copyHistory(here, tip)
		if err := there.SetBranch(ctx, branch, old, tip); err != nil {
			return err
		}
	}
	return nil
}

func (c carrier) Pack(ctx context.Context, _, dir string, omit []task.File) (task.Parcel, error) {
	repo := c.machine.at(dir)
	head, err := repo.Head(ctx)
	if err != nil {
		return task.Parcel{}, err
	}
	repo.mu.Lock()
	defer repo.mu.Unlock()
	p := task.Parcel{Commit: head.Commit, Fingerprint: repo.snapshot(omit).Tree}
	if p.Fingerprint != head.Tree {
		p.Uncommitted = repo.store(task.Commit{Parent: head.Commit, Tree: p.Fingerprint, Message: "Uncommitted work\n"}).ID
	}
	return p, nil
}

func (c carrier) Publish(_ context.Context, taskID, dir string, p task.Parcel) error {
	if err := c.remote.reach(); err != nil {
		return err
	}
	repo := c.machine.at(dir)
	c.remote.Repo(taskID).copyHistory(repo, cmp.Or(p.Uncommitted, p.Commit))
	repo.mu.Lock()
	defer repo.mu.Unlock()
	repo.published = p.Fingerprint
	return nil
}

func (c carrier) Fetch(_ context.Context, taskID, dir string, p task.Parcel) error {
	if err := c.remote.reach(); err != nil {
		return err
	}
	if !c.betweenClones && !c.machine.at(dir).copyHistory(c.remote.Repo(taskID), cmp.Or(p.Uncommitted, p.Commit)) {
		return task.Errorf(task.ErrFailed, "the remote lacks the work of task %s", taskID)
	}
	return nil
}

func (c carrier) Unpack(ctx context.Context, taskID, dir, branch string, p task.Parcel, byProducts []task.File) (kept []string, err error) {
	if err := c.Fetch(ctx, taskID, dir, p); err != nil {
		return nil, err
	}
	repo := c.machine.at(dir)
	old, _ := repo.Tip(ctx, branch) // a fake has no failures to read
	contained, _ := repo.Contains(ctx, p.Commit, old)

	repo.mu.Lock()
	defer repo.mu.Unlock()
	present, arriving := repo.trees[repo.snapshot(byProducts).Tree], repo.trees[p.Fingerprint]
	for path, content := range present {
		has := func(t tree) bool { other, ok := t[path]; return ok && other == content }
		if !slices.ContainsFunc([]tree{arriving, repo.headTree(), repo.trees[repo.published]}, has) {
			return nil, task.Errorf(task.ErrConflict, "%s has changes that were never published (%s), so nothing was replaced", dir, path)
		}
	}
	if old != "" && !contained {
		kept = []string{fmt.Sprintf("kept/%s-%.7s", branch, old)}
		repo.branches[kept[0]] = old
	}
	for path := range present {
		delete(repo.files, path)
	}
	maps.Copy(repo.files, arriving)
	repo.branches[branch], repo.head, repo.published = p.Commit, branch, p.Fingerprint
	return kept, nil
}

// copyHistory gives r a commit of another repository with its ancestors, and reports whether there is one.
func (r *Repo) copyHistory(from *Repo, tip string) bool {
	history := from.history(tip)
	for _, commit := range history {
		content := from.Content(commit.Tree)
		r.mu.Lock()
		r.commits[commit.ID], r.trees[commit.Tree] = commit, content
		r.mu.Unlock()
	}
	return len(history) > 0
}
