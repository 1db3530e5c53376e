package repo

import (
	"cmp"
	"context"
	"maps"
	"slices"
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
// the remote fails, the error matches task.ErrUnavailable. tasktest.TestCarrier
// tests an implementation.
type Carrier interface {
	Remote

	// Pack makes a parcel of HEAD and of all uncommitted work, that of worktrees
	// too, less the by-products in omit. It changes no file and no branch.
	Pack(ctx context.Context, taskID, dir string, omit []File) (Parcel, error)

	// Publish returns once any machine can fetch p. It sends nothing but p's commits and their history,
	// which need not be what Pack made.
	Publish(ctx context.Context, taskID, dir string, p Parcel) error

	// Fetch gets p's commits, into a new repository if there is none. It
	// changes no file and no branch.
	Fetch(ctx context.Context, taskID, dir string, p Parcel) error

	// Unpack fetches p and checks it out on branch, with its uncommitted work
	// uncommitted.
	//
	// It loses nothing. If a file here has changes that were never published,
	// and is not among byProducts, it changes nothing and the error matches
	// task.ErrConflict. Commits that p lacks go to new branches, and the ignored work in the
	// worktrees of subtasks goes to a [Trash]. It returns those branches, and the new paths of those files.
	// An untracked file that was withheld from the last parcel stays where it is, if p has none in its way.
	Unpack(ctx context.Context, taskID, dir, branch string, p Parcel, byProducts []File) (kept []string, err error)

	// Publications lists what has been published in a [Parcel.Series], and what earlier releases
	// published in none, whichever task that was for. It includes this machine's copies of them.
	Publications(ctx context.Context, taskID, dir, series string) ([]Publication, error)

	// Withdraw deletes publications from the remote and from this machine. One that is gone already is no error.
	Withdraw(ctx context.Context, taskID, dir string, publications []Publication) error

	// Discard deletes this machine's copy of a task that has moved on, and names what there was to delete. With dryRun it
	// only names that. If the copy has any work that was never published, the error matches task.ErrConflict.
	Discard(ctx context.Context, taskID, dir, branch string, dryRun bool) (Removal, error)
}

// A Publication is one of a parcel's [Parcel.Tips], as a remote keeps it.
type Publication struct {
	// Ref is the carrier's name for it.
	Ref    string
	Commit string
	// Serial is the parcel's. It is zero for one that an earlier release published.
	Serial int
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
	// Withheld holds the risky files that were left out, because no person had approved them.
	Withheld []File `json:"withheld,omitempty"`
	// Series sets a task's parcels apart from those of every other task and pool, and Serial counts
	// them from 1. A parcel of an earlier release has neither.
	Series string `json:"series,omitempty"`
	Serial int    `json:"serial,omitempty"`
}

// Tips returns the commits from which all of a parcel can be reached, in order.
func (p Parcel) Tips() []string {
	work := cmp.Or(p.Uncommitted, p.Commit)
	tips := slices.AppendSeq([]string{work, cmp.Or(p.Base, work)}, maps.Values(p.Worktrees))
	return slices.Compact(slices.Sorted(slices.Values(tips)))
}

func (p Parcel) Equal(q Parcel) bool {
	return p.Commit == q.Commit && p.Uncommitted == q.Uncommitted && maps.Equal(p.Worktrees, q.Worktrees)
}
