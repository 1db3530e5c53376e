package orchestrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/internal/pure/prompt"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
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
	if err := o.checkInitialized(); err != nil {
		return r, err
	}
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
	base = withoutSynced(t, len(steps), base)
	var b brief
	b.add(rankJob, fmt.Sprintf("Review of task %s, scope %s", t.ID, r.Scope),
		"The files are in "+text.Line(r.Dir)+". Read them, and change nothing.", prompt.Quote(t.Name+"\n"+t.Description))
	asked := []string{"Does the work do all of this, and nothing else? If not, stop here and ask for changes."}
	for _, step := range steps {
		asked = append(asked, prompt.Quote(step.ID+". "+step.Goal()), prompt.Commands(t.Checks(step).Commands))
	}
	b.add(rankJob, "Stage 1: requirements", asked...)
	b.addNotes(t)
	b.add(rankJob, "Stage 2: quality", prompt.List(checklist(t.Step().Methodology.Kind())...))
	b.add(rankJob, "Severities", prompt.List(
		"CRITICAL (block): wrong results, lost data, a security hole, or a requirement that is not met",
		"HIGH (warn): a likely fault, or behaviour with no test",
		"MEDIUM (info): hard to read or to change",
		"LOW (note): style",
	), "Give each finding a severity, a file and a line. With any CRITICAL finding the verdict is `changes`; otherwise it is `pass`.")
	b.add(rankJob, "The changes", o.changes(ctx, &r, base))
	r.Brief = b.String()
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
			var stored task.Snapshot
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
			return fmt.Sprintf("From `git diff %.12s %.12s`:\n%s", base, content, cmp.Or(prompt.Code("diff", diff.String()), "Nothing has changed."))
		}
		r.Warnings = append(r.Warnings, "the brief has no diff: "+err.Error())
	}
	var files []string
	for _, c := range r.Changes[:min(len(r.Changes), 100)] {
		files = append(files, c.Path+": "+c.Describe())
	}
	return "There is no diff to show. The current step has changed " + text.Count(len(r.Changes), "file") + ".\n" + prompt.List(files...)
}

func checklist(kind methodology.Type) []string {
	questions := []string{
		"Is it right for empty, large and bad input, and when something fails?",
		"Would the tests fail if the logic were wrong?",
		"Is it as simple as it can be, and in the style of the code around it?",
	}
	switch kind {
	case methodology.TDD:
		return append(questions, "Do the tests describe behaviour, and not the way that it is built?")
	case methodology.Debug:
		return append(questions, "Does the fix remove the cause, and does a test keep the fault from coming back?")
	case methodology.Brainstorm:
		return append(questions, "Is it the design that was chosen?")
	case methodology.PlanExecute, methodology.ParallelAgents:
		return append(questions, "Do the subtasks' parts fit together, with nothing written twice?")
	default:
		return questions
	}
}
