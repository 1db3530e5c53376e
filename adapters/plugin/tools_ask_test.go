package plugin_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
)

const (
	whichColour     = `{"question":"Which colour?","choices":["red","blue"]}`
	approveQuestion = `{"gate_id":"question:1","decision":"Approve","comment":"blue"}`
)

func (f *fixture) answers() []task.Answer {
	res, err := f.tasks.Get(f.t.Context(), "")
	require.NoError(f.t, err)
	return res.Task.Work.Answers
}

func (f *fixture) answerOutside(text string) {
	_, err := f.tasks.Answer(f.t.Context(), task.AnswerRequest{Text: text, Actor: task.Actor{By: "ada", Via: "cli"}})
	require.NoError(f.t, err)
}

func TestAQuestionWaitsForAPersonAndNoToolAnswersIt(t *testing.T) {
	f := newFixture(t, plugin.Options{})
	f.call("create", gatedTask)
	assert.Contains(t, f.call("ask", `{"question":" "}`), `"code":"invalid"`)
	assert.Contains(t, f.call("ask", whichColour), `"ok":true,"sag_task_id":"t","question_id":"question:1","answered":false,"message":"Stop`)
	assert.Contains(t, f.call("approve", approveQuestion), `"code":"forbidden"`)
	f.call("note", `{"text":"blue"}`)
	assert.Contains(t, f.call("advance", `{}`), `"kind":"question"`)
	assert.Contains(t, f.call("resume", `{}`), "Which colour?")
	status := f.call("status", `{}`)
	assert.Contains(t, status, `"question":{"id":"question:1","question":"Which colour?","choices":["red","blue"]}`)
	assert.Contains(t, status, `"pending_gates":[]`)

	f.answerOutside("2")
	assert.Contains(t, f.call("status", `{}`), `"answers":[{"id":"question:1","question":"Which colour? (red / blue)","answer":"blue"}]`)
	assert.Contains(t, f.block(plugin.Turn{Session: "s"}), "blue")
	assert.NotContains(t, f.block(plugin.Turn{Session: "s"}), "\n", "a steady turn is one line")
}

func TestOnlyAnApproversTextAnswersAQuestion(t *testing.T) {
	var reply plugin.Answer
	var failure error
	f := newFixture(t, plugin.Options{Approver: func(_ context.Context, q plugin.Question) (plugin.Answer, error) {
		assert.Equal(t, task.RequestQuestion, q.Kind)
		assert.Equal(t, []string{"red", "blue"}, q.Choices)
		return reply, failure
	}})
	f.call("create", gatedTask)
	reply = plugin.Answer{Verdict: task.Approve, Comment: "fine", Choice: "red"}
	assert.Contains(t, f.call("ask", whichColour), `"answered":false`)
	assert.Contains(t, f.call("approve", approveQuestion), `"answered":false`)
	assert.NotContains(t, f.call("advance", `{}`), "sag_task_approve")
	reply, failure = plugin.Answer{Text: "red"}, errors.New("dismissed")
	assert.Contains(t, f.call("ask", whichColour), "question:1 got no answer: dismissed")
	require.Empty(t, f.answers())

	reply, failure = plugin.Answer{Text: "1", By: "ada"}, nil
	assert.Contains(t, f.call("ask", whichColour), `"question_id":"question:1","answered":true,"answer":"red"`)
	require.Len(t, f.answers(), 1)
	assert.Equal(t, "ada via approver", f.answers()[0].Who())
}

func TestAReplyThatComesSecondIsReportedAsNotRecorded(t *testing.T) {
	var f *fixture
	f = newFixture(t, plugin.Options{Approver: func(context.Context, plugin.Question) (plugin.Answer, error) {
		f.answerOutside("red")
		return plugin.Answer{Text: "green"}, nil
	}})
	f.call("create", gatedTask)
	assert.Contains(t, f.call("ask", whichColour), `was not recorded: \"green\"`)
	assert.Len(t, f.answers(), 1)
}

func TestRelayRecordsAReplyAsTheModelsWord(t *testing.T) {
	f := newFixture(t, plugin.Options{Relay: true, Lean: true})
	f.call("create", gatedTask)
	assert.Contains(t, f.call("approve", approveQuestion), `"code":"not_found"`)
	assert.Contains(t, f.call("ask", whichColour), "their words as the comment")
	assert.Contains(t, f.call("approve", `{"gate_id":"question:1","decision":"Approve"}`), `"code":"invalid"`)
	assert.Contains(t, f.call("approve", approveQuestion), `"answered":true,"answer":"blue"`)
	require.Len(t, f.answers(), 1)
	assert.Equal(t, "model via relay", f.answers()[0].Who())
	assert.Contains(t, f.call("status", `{"verbose":true}`), `"decisions":[]`)
}

func TestAModelThatHasAskedMayStop(t *testing.T) {
	f := newFixture(t, plugin.Options{})
	round := func() string {
		message, err := f.Unfinished(t.Context(), "s")
		require.NoError(t, err)
		return message
	}
	f.call("create", gatedTask)
	require.NoError(t, f.Observe(t.Context(), "s", plugin.ToolUse{WorkedOnTask: true}))
	assert.Contains(t, round(), "sag_task_ask")
	f.call("ask", whichColour)
	assert.Empty(t, round())
	f.answerOutside("red")
	assert.NotEmpty(t, round(), "the answer lets the work go on")
}

func TestStatusShowsRemainingWorkAndFollowUps(t *testing.T) {
	f := newFixture(t, plugin.Options{})
	f.call("create", gatedTask)
	reply := task.Reply{Remaining: "the roof", Account: "the walls", FollowUps: []string{"a porch"}}
	_, err := f.tasks.Coordinator().RecordReply(t.Context(), "t", "a", reply)
	require.NoError(t, err)
	assert.Contains(t, f.call("status", `{}`), `"remaining":"the roof","done_so_far":"the walls","follow_ups":["a porch"]`)
}
