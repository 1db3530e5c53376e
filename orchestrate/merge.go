package orchestrate

import (
	"context"
	"errors"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A checkedMerge joins two lines of work so that the receiving side only ever
// gets content that has passed its checks.
//
// The merge is made on a stage, which is a work tree that holds one of the two.
// The other, the upstream, is merged into it. The checks run there, and only
// then is the result delivered. Conflicts and failures stay on the stage, for an
// agent to resolve. The three functions set the direction. A [subtaskMerge] gives
// the first of these, and the others need nothing more of this type:
//
//	direction          stage               upstream         deliver
//	subtask into task  subtask's worktree  task's content   to the task's branch
//	base into task     task's work tree    the base branch  nothing: it is there
//	task into base     task's work tree    the base branch  to the base branch
//
// The caller holds the merge lock. Others may still move the upstream.
type checkedMerge struct {
	stage mergeStage
	// message is for the commit of the stage's uncommitted work.
	message string

	// upstream returns the latest commit that the result must contain, or "" if
	// there is nothing left to do.
	upstream func(context.Context) (commit string, err error)
	// check runs the checks on the stage, and reports whether they changed its content.
	check func(context.Context) (changed bool, err error)
	// deliver hands the stage's content over, unless the upstream has moved from commit.
	deliver func(ctx context.Context, commit string) (moved bool, err error)
}

// A mergeStage is the part of a [Worktree] that a merge is made with.
type mergeStage interface {
	Dir() string
	Commit(ctx context.Context, message string) (unresolved []string, err error)
	Merge(ctx context.Context, commit string) (conflicts []string, err error)
}

// A conflictError stops a merge until someone has resolved files on the stage.
type conflictError struct {
	files []string
	// earlier is set if they are left from an earlier merge, so that no new one was made.
	earlier bool
}

func (e *conflictError) Error() string { return "conflicts in " + text.List(e.files, 20) }

// mergeRounds allows for a formatter among the checks, and for an upstream that
// moves while they run.
const mergeRounds = 4

// errUnsettled ends a merge in each of whose rounds something changed.
var errUnsettled = errors.New("the content kept changing")

// run returns nil once the result is delivered. Besides the errors of its three
// functions, it returns a [*conflictError] or errUnsettled, for the caller to word.
func (m checkedMerge) run(ctx context.Context) error {
	for range mergeRounds {
		commit, err := m.upstream(ctx)
		if err != nil || commit == "" {
			return err
		}
		if err := m.update(ctx, commit); err != nil {
			return err
		}
		changed, err := m.check(ctx)
		if err != nil {
			return err
		}
		if changed {
			continue
		}
		if moved, err := m.deliver(ctx, commit); err != nil || !moved {
			return err
		}
	}
	return errUnsettled
}

// update commits the stage's work, and merges commit into it.
func (m checkedMerge) update(ctx context.Context, commit string) error {
	unresolved, err := m.stage.Commit(ctx, m.message)
	if err != nil {
		return err
	}
	if len(unresolved) > 0 {
		return &conflictError{files: unresolved, earlier: true}
	}
	conflicts, err := m.stage.Merge(ctx, commit)
	if err == nil && len(conflicts) > 0 {
		return &conflictError{files: conflicts}
	}
	return err
}
