package orchestrate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/longhaul/longhaul/task"
)

// Tidy retires the worktrees that no open subtask needs, such as those of a step
// that was waived. It returns a warning for each that leaves a branch or cannot go.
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

func (o *Orchestrator) tidy(ctx context.Context, t task.Task) (kept map[WorktreeID]string, warnings []string) {
	if o.worktrees == nil {
		return nil, nil
	}
	kept = map[WorktreeID]string{}
	unused, err := o.unusedWorktrees(ctx, t)
	if err == nil && len(unused) > 0 {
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
				if branch, err := o.retire(ctx, t, name); err != nil {
					warnings = append(warnings, fmt.Sprintf("the worktree of subtask %s is left as it is: %v", name.SubtaskID, err))
				} else if branch != "" {
					kept[name] = branch
					warnings = append(warnings, fmt.Sprintf("the unmerged work of subtask %s is kept on branch %s", name.SubtaskID, branch))
				}
			}
			return nil
		})
	}
	if err != nil {
		warnings = append(warnings, "worktrees were not tidied: "+err.Error())
	}
	return kept, warnings
}

func (o *Orchestrator) unusedWorktrees(ctx context.Context, t task.Task) ([]WorktreeID, error) {
	needed := map[WorktreeID]bool{}
	for _, s := range t.Work.Plan.All() {
		needed[WorktreeID{t.StepID, s.ID}] = !s.Status.Settled() && !t.Status.Finished()
	}
	names, err := o.worktrees.Worktrees(ctx, repoOf(t))
	return slices.DeleteFunc(names, func(name WorktreeID) bool { return needed[name] }), err
}

func (o *Orchestrator) retire(ctx context.Context, t task.Task, name WorktreeID) (keptBranch string, err error) {
	w, err := o.worktrees.Worktree(repoOf(t), name)
	if err != nil {
		return "", err
	}
	kept, err := w.Retire(ctx, fmt.Sprintf("Unmerged work of subtask %s/%s\n", name.StepID, name.SubtaskID))
	if !kept {
		return "", err
	}
	return w.Branch(), err
}
