package orchestrate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// Tidy retires the worktrees that no open subtask needs, such as those of a step
// that was waived. It returns a warning for each that leaves a branch, leaves files in the trash, or cannot go.
func (o *Orchestrator) Tidy(ctx context.Context, taskID string) ([]string, error) {
	if err := o.checkInitialized(); err != nil {
		return nil, err
	}
	res, err := o.tasks.Get(ctx, taskID)
	if err != nil {
		return nil, err
	}
	_, warnings := o.tidy(ctx, res.Task)
	return warnings, nil
}

// tidyTimeout ends a wait for the merge lock. A merge that holds it for so long tidies up itself.
const tidyTimeout = 30 * time.Second

// TidyAfter is Tidy if e has ended a step, however that ended, and otherwise
// does nothing. Call it from [task.Options.OnEvent].
func (o *Orchestrator) TidyAfter(ctx context.Context, e task.Event) ([]string, error) {
	if e.Kind != task.EventAdvance && e.Kind != task.EventCancel && e.Kind != task.EventReopen {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, tidyTimeout)
	defer cancel()
	return o.Tidy(ctx, e.TaskID)
}

func (o *Orchestrator) tidy(ctx context.Context, t task.Task) (retired []retirement, warnings []string) {
	retired, err := o.retireUnused(ctx, t)
	for _, r := range retired {
		warnings = slices.Concat(warnings, r.leftovers(), r.trashed())
	}
	if err != nil {
		warnings = append(warnings, "worktrees were not tidied: "+err.Error())
	}
	return retired, warnings
}

func (o *Orchestrator) retireUnused(ctx context.Context, t task.Task) (retired []retirement, err error) {
	if o.worktrees == nil {
		return nil, nil
	}
	unused, err := o.unusedWorktrees(ctx, t)
	if err != nil || len(unused) == 0 {
		return nil, err
	}
	err = o.withMergeLock(ctx, t, func() error {
		// Only under the lock is it certain that none is being handed out.
		current, err := o.tasks.Get(ctx, t.ID)
		if err != nil || isElsewhere(current) { // a former holder's files stay as they are
			return err
		}
		unused, err = o.unusedWorktrees(ctx, current.Task)
		if err != nil {
			return err
		}
		for _, name := range unused {
			retired = append(retired, o.retire(ctx, t, name))
		}
		return nil
	})
	return retired, err
}

func (o *Orchestrator) unusedWorktrees(ctx context.Context, t task.Task) ([]WorktreeID, error) {
	needed := map[WorktreeID]bool{}
	for _, s := range t.Work.Plan.All() {
		needed[WorktreeID{t.StepID, s.ID}] = !s.Status.Settled() && !t.Status.Finished()
	}
	names, err := o.worktrees.Worktrees(ctx, repoOf(t))
	return slices.DeleteFunc(names, func(name WorktreeID) bool { return needed[name] }), err
}

// A retirement is the outcome of [Worktree.Retire] for one subtask.
type retirement struct {
	name WorktreeID
	// keptBranch holds its unmerged work, if it has any.
	keptBranch string
	trash      task.Trash
	err        error
}

// retire is called with the merge lock held.
func (o *Orchestrator) retire(ctx context.Context, t task.Task, name WorktreeID) retirement {
	w, err := o.worktrees.Worktree(repoOf(t), name)
	if err != nil {
		return retirement{name: name, err: err}
	}
	kept, trash, err := w.Retire(ctx, fmt.Sprintf("Unmerged work of subtask %s/%s\n", name.StepID, name.SubtaskID))
	r := retirement{name: name, trash: trash, err: err}
	if kept && err == nil {
		r.keptBranch = w.Branch()
	}
	return r
}

// leftovers returns a warning if the worktree or its branch is still there.
func (r retirement) leftovers() []string {
	switch {
	case r.err != nil:
		return []string{fmt.Sprintf("the worktree of subtask %s is left as it is: %v", r.name.SubtaskID, r.err)}
	case r.keptBranch != "":
		return []string{fmt.Sprintf("the unmerged work of subtask %s is kept on branch %s", r.name.SubtaskID, r.keptBranch)}
	}
	return nil
}

// trashed returns a warning if files went to the trash.
func (r retirement) trashed() []string {
	if len(r.trash.Paths) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("subtask %s left files that git ignores, so they did not land: %s; they are now in %s, so copy any that the task needs",
		r.name.SubtaskID, text.List(r.trash.Paths, 20), r.trash.Dir)}
}
