package orchestrate

import (
	"cmp"
	"context"
	"slices"

	"github.com/longhaul/longhaul/orchestrate/internal/brief"

	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// A Scope says how much work a review covers.
type Scope string

// The scopes. Each ends at the present content.
const (
	StepScope  Scope = "step"
	PhaseScope Scope = "phase"
	FullScope  Scope = "full"
)

// A ReviewRequest asks for the brief of a review.
type ReviewRequest struct {
	TaskID string
	// Scope is empty for [StepScope], or [FullScope] if the step itself has changed nothing.
	Scope Scope
}

// A ReviewResult is all that a reviewer needs.
type ReviewResult struct {
	task.StatusResult
	Scope Scope
	Brief string
}

// maxDiff is how many bytes of a diff a brief holds.
const maxDiff = 24_000

// Review writes a brief in two stages, requirements and then quality, with the
// diff of the scope. [task.Service.RecordReview] takes the verdict.
func (o *Orchestrator) Review(ctx context.Context, req ReviewRequest) (r ReviewResult, err error) {
	scope := req.Scope
	if !slices.Contains([]Scope{"", StepScope, PhaseScope, FullScope}, scope) {
		return r, task.Errorf(task.ErrInvalid, "scope: %q is not one of step, phase, full", scope)
	}
	r.StatusResult, err = o.tasks.Status(ctx, req.TaskID)
	if err != nil {
		return r, err
	}
	t := r.Task
	r.Scope = cmp.Or(scope, StepScope)
	if scope == "" && len(r.Changes) == 0 && len(t.Closures) > 0 {
		r.Scope = FullScope
	}
	steps, base := covered(t, r.Scope)
	base = reviewBase(t, len(steps), base)
	r.Brief = brief.Review(t, r.Dir, string(r.Scope), steps, o.changes(ctx, &r, base))
	return r, nil
}

// covered returns the steps in a scope so far, and the commit that they began from.
func covered(t task.Task, scope Scope) (steps []task.Step, base string) {
	bases := map[string]string{}
	for _, c := range t.Closures {
		bases[c.StepID] = c.Base
	}
	if !t.Status.Finished() {
		delete(bases, t.StepID) // that of an earlier visit
	}
	for _, phase := range t.Phases {
		for _, step := range phase.Steps {
			current := step.ID == t.StepID
			if current || scope == FullScope || scope == PhaseScope && phase.ID == t.PhaseID {
				steps, base = append(steps, step), cmp.Or(base, bases[step.ID])
			}
			if current {
				return steps, cmp.Or(base, t.Work.Base)
			}
		}
	}
	return steps, cmp.Or(base, t.Work.Base)
}

func (o *Orchestrator) changes(ctx context.Context, r *ReviewResult, base string) string {
	content := r.Fingerprint
	if closed := r.Task.Closures; r.Task.Status == task.Completed && len(closed) > 0 {
		content = closed[len(closed)-1].Fingerprint
	}
	if o.worktrees != nil && base != "" && content != "" {
		diff := clip.New(maxDiff, 0)
		var err error
		if content == r.Fingerprint {
			// The verdict must be about the content that the diff shows.
			var stored repo.Snapshot
			stored, err = o.coordinator.Snapshot(ctx, r.Task.ID)
			content = cmp.Or(stored.Tree, content)
			r.Fingerprint = content
		}
		if err == nil {
			var res task.Result
			res, err = o.coordinator.Patch(ctx, r.Task.ID, base, content, diff)
			r.Warnings = withWarnings(r.Warnings, res.Warnings...)
		}
		if err == nil {
			return brief.Diff(base, content, diff.String())
		}
		r.Warnings = append(r.Warnings, "the brief has no diff: "+err.Error())
	}
	return brief.ChangedFiles(r.Changes)
}
