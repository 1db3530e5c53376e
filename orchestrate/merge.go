package orchestrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// A ReportResult is the outcome of [Orchestrator.Report].
type ReportResult struct {
	task.SubtaskResult
	// Conflicts names the files that stopped a merge.
	Conflicts []string
	// KeptBranch holds work that was not merged, if the worktree is gone.
	KeptBranch string
}

// Report sets a subtask's status, as [task.Service.UpdateSubtask] does, and
// deals with its worktree.
//
// For done, the task's content is merged into the worktree, and the subtask's
// commands run there. Only then does the result land in the task, one merge at
// a time, and the worktree goes. A conflict is a [task.ErrConflict] and a
// failing command a [task.ErrBlocked]; both leave the task's files untouched.
//
// A failed subtask keeps its worktree. A skipped one's work is kept on a branch.
func (o *Orchestrator) Report(ctx context.Context, req task.UpdateSubtaskRequest) (r ReportResult, err error) {
	if req.Status == task.SubtaskDone {
		if r.SubtaskResult, err = o.backstage.ReserveMerge(ctx, req); err != nil {
			return r, err
		}
		req.TaskID, req.StepID = r.Task.ID, r.Task.StepID
	}
	if warnings := r.Warnings; r.Subtask.InWorktree {
		req.Attempt = r.Subtask.Claim.Attempt
		if err = o.merge(ctx, req, &r); err != nil && ctx.Err() == nil && !errors.Is(err, task.ErrUnavailable) {
			// This fails if the report no longer counts, and then there is nothing to take back.
			_, _ = o.backstage.CancelMerge(ctx, req, err.Error())
		}
	} else {
		r.SubtaskResult, err = o.tasks.UpdateSubtask(ctx, req)
		r.Warnings = append(warnings, r.Warnings...)
	}
	if err == nil && req.Status.Settled() {
		kept, warnings := o.tidy(ctx, r.Task)
		r.KeptBranch, r.Warnings = kept[WorktreeID{r.Task.StepID, req.SubtaskID}], append(r.Warnings, warnings...)
	}
	return r, err
}

// mergeRounds allows for a formatter among the commands, and for edits to the
// task while they run.
const mergeRounds = 4

func (o *Orchestrator) merge(ctx context.Context, req task.UpdateSubtaskRequest, r *ReportResult) error {
	t, subtask := r.Task, r.Subtask
	w, err := o.worktreeOf(t, subtask.ID)
	if err != nil {
		return err
	}
	return o.locked(ctx, t, func() error {
		var created []string
		for range mergeRounds {
			// The wait for the lock may have been long, so look again at who holds the subtask.
			current, err := o.backstage.ReserveMerge(ctx, req)
			if err != nil || current.Subtask.Status == task.SubtaskDone {
				r.SubtaskResult = current
				return err
			}
			onto, err := o.bringUpToDate(ctx, t, subtask, w, req.Progress, r)
			if err != nil {
				return err
			}
			run, err := o.runIn(ctx, t, w, subtask.Commands, req.Progress)
			r.Checks, created = run.results, append(created, run.created...)
			if err := cmp.Or(err, o.backstage.CheckFailure("subtask "+subtask.ID+" fails once the task's latest work is merged into "+w.Dir()+", so nothing landed", run.results)); err != nil {
				return err
			}
			if len(run.changed) > 0 {
				continue
			}
			res, moved, err := o.backstage.FinishMerge(ctx, req, onto, func(head task.Head, byProducts []task.File) error {
				return w.Land(ctx, head, byProducts, subject("Merge subtask", t.StepID, subtask))
			})
			if err == nil && len(created) > 0 {
				res.Warnings = append(res.Warnings, "what the subtask's commands created did not land: "+text.List(created, 5))
			}
			if res.Checks = run.results; err != nil || !moved {
				r.SubtaskResult = res
				return err
			}
		}
		return task.Errorf(task.ErrConflict, "files in the task or in %s changed on each of %d tries to merge; let them settle, and report done again", w.Dir(), mergeRounds)
	})
}

// bringUpToDate commits the worktree and merges the task's content into it. It
// returns the task's commit.
func (o *Orchestrator) bringUpToDate(ctx context.Context, t task.Task, s task.Subtask, w Worktree, progress func(task.Progress), r *ReportResult) (string, error) {
	content, err := o.backstage.Checkpoint(ctx, t.ID)
	if err != nil {
		return "", err
	}
	if prepared, err := w.Ensure(ctx, content.Commit.ID); err != nil {
		return "", err
	} else if !prepared {
		if err := o.setUp(ctx, t, w, progress); err != nil {
			return "", err
		}
	}
	problem := "%s still has conflict markers, or an untouched conflict, in %s"
	if r.Conflicts, err = w.Commit(ctx, subject("Subtask", t.StepID, s)); err == nil && r.Conflicts == nil {
		problem = "the task's latest work is now merged into %s, and conflicts with it in %s"
		r.Conflicts, err = w.Merge(ctx, content.Commit.ID)
	}
	if err == nil && r.Conflicts != nil {
		refusal := task.Errorf(task.ErrConflict, "subtask %s has not landed: %s; resolve that there, keeping the intent of both sides (git add a file that is right as it is), and report done again",
			s.ID, fmt.Sprintf(problem, w.Dir(), text.List(r.Conflicts, 20)))
		refusal.Next = task.ActionPlanUpdate
		err = refusal
	}
	return content.Commit.ID, err
}

func subject(what, stepID string, s task.Subtask) string {
	return text.Brief(fmt.Sprintf("%s %s/%s: %s", what, stepID, s.ID, s.Title), 200) + "\n"
}

// Tidy retires the worktrees that no open subtask needs, such as those of a step
// that was waived. It returns a warning for each that leaves a branch or cannot go.
func (o *Orchestrator) Tidy(ctx context.Context, taskID string) ([]string, error) {
	res, err := o.tasks.Get(ctx, taskID)
	if err != nil {
		return nil, err
	}
	_, warnings := o.tidy(ctx, res.Task)
	return warnings, nil
}

func (o *Orchestrator) tidy(ctx context.Context, t task.Task) (kept map[WorktreeID]string, warnings []string) {
	if o.worktrees == nil {
		return nil, nil
	}
	kept = map[WorktreeID]string{}
	spare, err := o.spareWorktrees(ctx, t)
	if err == nil && len(spare) > 0 {
		err = o.locked(ctx, t, func() error {
			// Only under the lock is it certain that none is being handed out.
			current, err := o.tasks.Get(ctx, t.ID)
			if err != nil || current.Away { // a former holder's files stay as they are
				return err
			}
			if spare, err = o.spareWorktrees(ctx, current.Task); err != nil {
				return err
			}
			for _, name := range spare {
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

func (o *Orchestrator) spareWorktrees(ctx context.Context, t task.Task) ([]WorktreeID, error) {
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
