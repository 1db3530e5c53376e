package task

import (
	"context"
	"maps"
)

// A Remote publishes the repositories that belong to tasks. It is safe for
// concurrent use.
type Remote interface {
	// Push sends branches of the repository at dir to the task's remote, and
	// creates that first if it can. It never forces.
	Push(ctx context.Context, taskID, dir string, branches []string) error
}

// A Carrier is a [Remote] through which work moves between the machines that
// share a pool. What it publishes displaces nothing that is there already.
//
// dir is the task's own repository on this machine, and its lock is held. If
// the remote fails, the error matches [ErrUnavailable]. tasktest.TestCarrier
// tests an implementation.
type Carrier interface {
	Remote

	// Pack makes a parcel of HEAD and of all uncommitted work, that of worktrees
	// too, less the by-products in omit. It changes no file and no branch.
	Pack(ctx context.Context, taskID, dir string, omit []File) (Parcel, error)

	// Publish returns once any machine can fetch p.
	Publish(ctx context.Context, taskID, dir string, p Parcel) error

	// Fetch gets p's commits, into a new repository if there is none. It
	// changes no file and no branch.
	Fetch(ctx context.Context, taskID, dir string, p Parcel) error

	// Unpack fetches p and checks it out on branch, with its uncommitted work
	// uncommitted.
	//
	// It loses nothing. If a file here has changes that were never published,
	// and is not among byProducts, it changes nothing and the error matches
	// [ErrConflict]. Commits that p lacks go to new branches, and the ignored work in the
	// worktrees of subtasks goes to a [Trash]. It returns those branches, and the new paths of those files.
	Unpack(ctx context.Context, taskID, dir, branch string, p Parcel, byProducts []File) (kept []string, err error)
}

// An Upstream is a remote's branch, by a name that is the same on every machine.
type Upstream struct {
	// Remote holds no secret.
	Remote string `json:"remote"`
	Branch string `json:"branch"`
}

// A Parcel is a task's work in the form in which it travels.
type Parcel struct {
	// Commit is the tip of the task's branch.
	Commit string `json:"commit"`
	// Uncommitted, if set, is a commit on top of that with the work tree's content.
	Uncommitted string `json:"uncommitted,omitempty"`
	// Fingerprint is the work tree's content.
	Fingerprint string `json:"fingerprint"`
	// Base, if set, is the commit that the step is compared with, which is not in that history.
	Base string `json:"base,omitempty"`
	// Worktrees maps the branch of each subtask with unmerged work to a commit of that work.
	Worktrees map[string]string `json:"worktrees,omitempty"`
}

func (p Parcel) equal(q Parcel) bool {
	return p.Commit == q.Commit && p.Uncommitted == q.Uncommitted && maps.Equal(p.Worktrees, q.Worktrees)
}
