package brief

import (
	"cmp"
	"fmt"

	"github.com/longhaul/longhaul/internal/pure/prompt"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// Review returns the brief for a review of the given steps, whose files are in dir. changes comes from [Diff] or [ChangedFiles].
func Review(t task.Task, dir, scope string, steps []task.Step, changes string) string {
	var b brief
	b.add(rankJob, fmt.Sprintf("Review of task %s, scope %s", t.ID, scope),
		"The files are in "+text.Line(dir)+". Read them, and change nothing.", prompt.Quote(t.Name+"\n"+t.Description))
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
	b.add(rankJob, "The changes", changes)
	return b.String()
}

// WithVerdictFormat adds to the brief of a review how to give the verdict so that [ParseReply] can read it.
func WithVerdictFormat(review string, t task.Task) string {
	return review + "\n\n" + prompt.Section("Your reply", ReviewWork.replyFormat(t))
}

// Diff shows a reviewer the unified diff between two commits or trees.
func Diff(from, to, diff string) string {
	return fmt.Sprintf("From `git diff %.12s %.12s`:\n%s", from, to, cmp.Or(prompt.Code("diff", diff), "Nothing has changed."))
}

// ChangedFiles names the changed files, for a review that has no diff.
func ChangedFiles(changes []repo.Change) string {
	var files []string
	for _, c := range changes[:min(len(changes), 100)] {
		files = append(files, c.Path+": "+c.Describe())
	}
	return "There is no diff to show. The current step has changed " + text.Count(len(changes), "file") + ".\n" + prompt.List(files...)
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
