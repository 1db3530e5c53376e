package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

type answerCmd struct {
	named
	Text    string `arg:"" help:"Your answer, or the number of a choice. Put -- before an answer that starts with a dash."`
	Request string `placeholder:"question:N" help:"Answer only if this is the question that waits."`
	Via     string `hidden:"" default:"cli"`
}

func (c answerCmd) Run(ctx context.Context, a *app) error {
	tasks, actor, err := a.asPerson()
	if err != nil {
		return err
	}
	actor.Via = c.Via
	res, err := tasks.Answer(ctx, task.AnswerRequest{TaskID: c.ID, RequestID: c.Request, Text: c.Text, Actor: actor})
	a.warn(res.Warnings)
	if err != nil {
		return a.howToReopen(ctx, tasks, err, c.ID, c.Text)
	}
	a.printAnswered(res.Task)
	return nil
}

// lastAnswer returns the latest answer in the task's current step, or the zero Answer.
func lastAnswer(t task.Task) task.Answer {
	if len(t.Work.Answers) == 0 {
		return task.Answer{}
	}
	return t.Work.Answers[len(t.Work.Answers)-1]
}

func (a *app) printAnswered(t task.Task) {
	answer := lastAnswer(t)
	a.printf("Answered %s of task %s: %s", answer.RequestID, t.ID, text.Brief(answer.Text, 200))
	if t.Status == task.Paused {
		a.printf("The task is paused. Its agent is told once you resume it: %s", a.commandLine("resume", t.ID))
		return
	}
	a.printf(agentIsTold)
}

const agentIsTold = "Its agent is told on its next turn. If a run or a worker has exited, start that again."

func blockedByQuestion(err error) bool {
	refusal, ok := errors.AsType[*task.Error](err)
	return ok && slices.ContainsFunc(refusal.Blockers, func(b task.Blocker) bool { return b.Kind == task.BlockQuestion })
}

// answerArgs names the question, so that the command cannot answer one that is asked later.
func answerArgs(taskID, requestID string) []string {
	return []string{"answer", taskID, "TEXT", "--request", requestID}
}

// drawQuestion prints the whole of a question, its choices and the command that answers it.
func (a *app) drawQuestion(taskID string, r task.Request) {
	a.quote(strings.TrimSpace(r.Account + "\n\n" + r.Question))
	for i, choice := range r.Choices {
		mark := "-"
		if r.NumbersChoices() {
			mark = fmt.Sprint(i+1, ".")
		}
		a.printf("  %s %s", mark, choice)
	}
	a.printf("  Answer:    %s", a.commandLine(answerArgs(taskID, r.ID)...))
	if r.NumbersChoices() {
		a.printf("             where TEXT is the number of a choice, or your own words in quotes")
	}
}

// quote prints text with its line breaks. Each line is marked, so that an agent's words cannot pass for the command's own.
func (c *console) quote(s string) {
	for line := range strings.Lines(text.Printable(text.StripEscapes(s))) {
		fmt.Fprintln(c.stdout, strings.TrimRight("  | "+line, " \n"))
	}
}

// drawProgress prints the step's answered questions, the work that remains, and the follow-ups that agents have suggested.
func (a *app) drawProgress(t task.Task) {
	for _, answer := range t.Work.Answers {
		a.printf("\nThe agent asked (%s)", answer.RequestID)
		a.quote(answer.Question)
		a.printf("  %s answered", answer.Who())
		a.quote(answer.Text)
	}
	if t.Work.Remaining != "" {
		a.printf("\nStill to do, the agent says")
		a.quote(t.Work.Remaining)
	}
	if len(t.FollowUps()) > 0 {
		a.printf("\nFollow-ups that the agent suggests")
	}
	for _, followUp := range t.FollowUps() {
		a.printf("  - %s", followUp)
	}
}

// reopenLine returns the command that gives a completed task a follow-up. The reason may have several lines.
func (s settings) reopenLine(taskID, reason string) string {
	if strings.HasPrefix(reason, "-") { // As a word of its own, it would be taken for a flag.
		return s.commandLine("reopen", taskID, "--reason="+reason)
	}
	return s.commandLine("reopen", taskID, "--reason", reason)
}

// howToReopen extends the refusal of a person's words with the command that has them acted on, if the task is completed.
// It reads the task afresh, because that may have been completed while the words were on their way.
func (a *app) howToReopen(ctx context.Context, tasks *task.Service, refusal error, taskID, words string) error {
	current, err := tasks.Get(ctx, taskID)
	if err != nil || !errors.Is(refusal, task.ErrConflict) || current.Task.Status != task.Completed || text.Blank(words) {
		return refusal
	}
	return fmt.Errorf("%w: %s", refusal, a.reopenLine(taskID, words))
}

// printUnreadComment says that no agent will read the comment on the last approval, and how to have it acted on.
func (a *app) printUnreadComment(t task.Task) {
	comment := t.UnreadComment()
	if comment == "" {
		return
	}
	a.printf("Your comment is on record, but no agent will read it, because this is the last step.")
	offer := "To have it acted on in a follow-up: "
	if t.Status != task.Completed {
		offer = "To have it acted on in a follow-up, once the task is completed: "
	}
	fmt.Fprintln(a.stdout, offer+text.Printable(a.reopenLine(t.ID, comment)))
}
