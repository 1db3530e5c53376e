package task_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
)

func (f *fixture) question(text string, choices ...string) task.Request {
	f.t.Helper()
	res, err := f.Ask(f.ctx, task.AskRequest{Question: text, Choices: choices})
	require.NoError(f.t, err)
	return res.Request
}

func (f *fixture) personNotes(text string) error {
	_, err := f.Note(f.ctx, task.NoteRequest{TaskID: "t", Text: text, Actor: person})
	return err
}

func TestAQuestionHoldsItsStepUntilAPersonAnswers(t *testing.T) {
	f := start(t, plain("a"), plain("b"))
	long := strings.Repeat("Which of the two? ", 400) + "The end."
	asked := f.question(long, "Round up", "Round down")
	assert.Equal(t, asked.ID, f.question(long, "Round up", "Round down").ID)
	need := f.status().Task.Needs()[0]
	assert.Equal(t, task.NeedQuestion, need.Kind)
	assert.Equal(t, long, need.Message)

	_, err := f.Advance(f.ctx, task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)
	_, err = f.approve(asked.ID)
	require.ErrorContains(t, err, "takes an answer in words")
	_, err = f.Note(f.ctx, task.NoteRequest{Text: "I will guess"})
	require.NoError(t, err)
	f.amend(plain("first"), plain("a"), plain("b"))
	assert.Equal(t, []task.BlockerKind{task.BlockQuestion}, f.blockers(), "nothing that an agent does answers it")

	res, err := f.Answer(f.ctx, task.AnswerRequest{TaskID: "t", Text: "2", Actor: person})
	require.NoError(t, err)
	assert.Equal(t, "Round down", res.Task.Work.Answers[0].Text)
	note := f.advance().Task.NotesByRank()[0]
	assert.Contains(t, note.Text, "Which of the two?")
	assert.True(t, strings.HasSuffix(note.Text, "Round down"), note.Text)
}

func TestAPersonsNoteAnswersAQuestion(t *testing.T) {
	f := start(t, plain("a"))
	f.question("Which currency?")
	require.NoError(t, f.personNotes("Euros"))
	assert.Empty(t, f.blockers())
	assert.Equal(t, "Euros", f.status().Task.Work.Answers[0].Text)

	_, err := f.Answer(f.ctx, task.AnswerRequest{TaskID: "t", Text: "Pounds", Actor: person})
	require.ErrorContains(t, err, "has no open question")
}

func TestAnAnswerIsForTheQuestionThatWasShown(t *testing.T) {
	f := start(t, plain("a"))
	first := f.question("Which currency?", "Euros", "Pounds")
	both := f.question("Which year?")
	assert.Equal(t, "Which currency? (Euros / Pounds)\n\nAnother question: Which year?", both.Question)
	assert.Equal(t, both.ID, f.question("Which year?").ID)
	_, err := f.Answer(f.ctx, task.AnswerRequest{TaskID: "t", RequestID: first.ID, Text: "Euros", Actor: person})
	require.ErrorIs(t, err, task.ErrConflict)
}

func TestAQuestionIsAnsweredFromAnotherMachine(t *testing.T) {
	a, b, _ := twoMachines(t, plain("one"))
	a.repo.Write("work", "half")
	a.question("Which currency?")
	_, err := b.Answer(b.ctx, task.AnswerRequest{TaskID: "t", Text: "Euros", Actor: person})
	require.NoError(t, err)
	assert.Empty(t, a.blockers())
	assert.NotEmpty(t, a.status().Task.Published.Fingerprint)
}

func TestADriverClosesNoStepOverAPersonsUnreadWords(t *testing.T) {
	f := start(t, plain("a"))
	briefed := f.status().Task
	require.NoError(t, f.personNotes("Keep the old name too"))
	read := func(briefed task.Task) error {
		_, err := f.Coordinator().RecordReply(f.ctx, "t", "a", task.Reply{Heard: briefed.Said()})
		require.NoError(t, err)
		_, err = f.Advance(f.ctx, task.AdvanceRequest{RequireRead: true})
		return err
	}
	require.ErrorContains(t, read(briefed), "since the agent's last brief")
	require.NoError(t, read(f.status().Task))
	require.ErrorContains(t, f.personNotes("And one more thing"), "comes too late for its agent")
}

func TestRemainingWorkAndFollowUpsAreKept(t *testing.T) {
	f := start(t, plain("a"))
	co := f.Coordinator()
	res, err := co.RecordReply(f.ctx, "t", "a", task.Reply{Account: "Did half.", Remaining: "The rest", FollowUps: []string{"Tidy up", " "}})
	require.NoError(t, err)
	assert.Equal(t, "The rest", res.Task.Work.Remaining)
	_, err = co.RecordReply(f.ctx, "t", "a", task.Reply{FollowUps: []string{"Tidy up", "Add docs"}})
	require.NoError(t, err)
	res, err = co.Submit(f.ctx, "t", "a", task.Submission{Summary: "Did the rest."})
	require.NoError(t, err)
	assert.Empty(t, res.Task.Work.Remaining)

	closed := f.advance()
	assert.Equal(t, "Did half.\n\nDid the rest.", closed.Closed.Assessment.Account)
	assert.Equal(t, []string{"Tidy up", "Add docs"}, closed.Task.FollowUps())
}

func TestAChoiceThatIsANumberIsNotPickedByItsPlace(t *testing.T) {
	f := start(t, plain("a"))
	assert.False(t, f.question("How many workers?", "2", "4", "8").NumbersChoices())
	res, err := f.Answer(f.ctx, task.AnswerRequest{TaskID: "t", Text: "3", Actor: person})
	require.NoError(t, err)
	assert.Equal(t, "3", res.Task.Work.Answers[0].Text)
}
