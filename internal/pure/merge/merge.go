// Package merge holds the order of every checked merge, so that the receiving
// side only ever gets content that has passed its checks.
//
// The merge is made on a stage, which is a worktree that holds one of the two
// lines of work. The other, the upstream, is merged into it. The checks run there,
// and only then is the result delivered. Conflicts and failures stay on the
// stage, for an agent to resolve.
//
//	direction          stage               upstream         delivered to
//	subtask into task  subtask's worktree  task's content   the task's branch
//	base into task     task's worktree     the base branch  nowhere: it is there
//	task into base     task's worktree     the base branch  the base branch
package merge

import (
	"context"
	"errors"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A Direction is one of those in the package's table. Its caller keeps other
// merges off the stage. Others may still move the upstream.
type Direction interface {
	// Upstream returns the latest commit that the result must contain, or "" if
	// there is nothing left to do.
	Upstream(context.Context) (commit string, err error)
	// Update merges commit on the stage. It returns a [*ConflictError] if someone must resolve files there.
	Update(ctx context.Context, commit string) error
	// Check runs the checks on the stage, and reports whether they changed its content.
	Check(context.Context) (changed bool, err error)
	// Deliver hands the stage's content over, unless the upstream has moved from commit.
	Deliver(ctx context.Context, commit string) (moved bool, err error)
}

// A ConflictError stops a merge until someone has resolved files on the stage.
type ConflictError struct {
	Files []string
	// Earlier is set if they are left from an earlier merge, so that no new one was made.
	Earlier bool
}

func (e *ConflictError) Error() string { return "conflicts in " + text.List(e.Files, 20) }

// ErrUnsettled means that the content or the upstream changed in every round of a merge.
var ErrUnsettled = errors.New("the content kept changing")

// Run returns nil once the result is delivered. More than one round allows for a
// formatter among the checks, and for an upstream that moves while they run.
func Run(ctx context.Context, d Direction, rounds int) error {
	for range rounds {
		commit, err := d.Upstream(ctx)
		if err != nil || commit == "" {
			return err
		}
		if err := d.Update(ctx, commit); err != nil {
			return err
		}
		changed, err := d.Check(ctx)
		if err != nil {
			return err
		}
		if changed {
			continue
		}
		if moved, err := d.Deliver(ctx, commit); err != nil || !moved {
			return err
		}
	}
	return ErrUnsettled
}

// Update does the work that every [Direction.Update] shares. It commits the stage's work, which concludes any
// merge that stopped at conflicts, and then makes the new merge.
func Update(commit, merge func() (conflicts []string, err error)) error {
	unresolved, err := commit()
	if err != nil {
		return err
	}
	if len(unresolved) > 0 {
		return &ConflictError{Files: unresolved, Earlier: true}
	}
	conflicts, err := merge()
	if err == nil && len(conflicts) > 0 {
		return &ConflictError{Files: conflicts}
	}
	return err
}
