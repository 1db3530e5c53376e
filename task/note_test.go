package task_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
)

func TestAPersonsWordsOnAGateBecomeANoteThatOnlyAPersonRemoves(t *testing.T) {
	step := gated("a")
	step.Gate.Choices = []string{"SQLite", "Postgres"}
	f := start(t, step, plain("b"))
	_, err := f.Note(f.ctx, task.NoteRequest{Text: "The cache is cold"})
	require.NoError(t, err)
	decision := task.DecideRequest{GateID: "g-a", Verdict: task.Approve, Choice: "MySQL", Comment: "Never touch billing", Actor: person}
	_, err = f.Decide(f.ctx, decision)
	require.ErrorContains(t, err, "SQLite, Postgres")
	decision.Choice = "postgres"
	res, err := f.Decide(f.ctx, decision)
	require.NoError(t, err)
	notes := res.Task.NotesByRank()
	require.Len(t, notes, 2)
	assert.Equal(t, "Approve on g-a: chose Postgres. Never touch billing", notes[0].Text)
	log, err := f.Log(f.ctx, task.LogRequest{Limit: 1})
	require.NoError(t, err)
	assert.NotContains(t, log.Commits[0].Message, "billing")

	_, err = f.Note(f.ctx, task.NoteRequest{Remove: notes[0].ID})
	require.ErrorIs(t, err, task.ErrForbidden)
	after, err := f.Note(f.ctx, task.NoteRequest{Remove: notes[0].ID, Actor: person})
	require.NoError(t, err)
	assert.Equal(t, notes[1:], after.Task.Notes)
}

func TestNotesAreBoundedAndAnAgentCannotCrowdOutAPerson(t *testing.T) {
	f := start(t, gated("a"))
	var err error
	for i := 0; err == nil; i++ {
		_, err = f.Note(f.ctx, task.NoteRequest{Text: fmt.Sprint("Finding ", i)})
	}
	require.ErrorContains(t, err, "over the limit of 30")
	_, err = f.Note(f.ctx, task.NoteRequest{Text: strings.Repeat("x", 1001), Actor: person})
	require.ErrorIs(t, err, task.ErrInvalid)
	_, err = f.Note(f.ctx, task.NoteRequest{Text: "Keep the API", Actor: person})
	require.NoError(t, err)

	for i := range 40 {
		_, err = f.Decide(f.ctx, task.DecideRequest{GateID: "g-a", Verdict: task.Reject, Comment: fmt.Sprint("Again ", i), Actor: person})
		require.NoError(t, err)
	}
	notes := f.status().Task.NotesByRank()
	assert.Len(t, notes, 60)
	assert.Equal(t, "Keep the API", notes[0].Text)
	assert.Equal(t, "Reject on g-a: Again 39", notes[29].Text)
}
