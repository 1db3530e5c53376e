//go:build unix

package board_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
)

const (
	questionPage = "/decision?task=t&request=question:1"
	pageOfTask   = "/task?task=t"
)

func (f *fixture) askQuestion(question string, choices ...string) {
	_, err := f.tasks.Ask(f.t.Context(), task.AskRequest{TaskID: "t", Question: question, Choices: choices})
	require.NoError(f.t, err)
}

func TestAQuestionIsAnsweredBesideTheWork(t *testing.T) {
	f := start(t, gated("true"))
	f.tree.Write("code", "half of it\n")
	reply := task.Reply{Remaining: "The <i>rest", Account: "Did <i>half", FollowUps: []string{"Tidy <i>up"}}
	_, err := f.tasks.Coordinator().RecordReply(t.Context(), "t", "a", reply)
	require.NoError(t, err)
	f.askQuestion(strings.Repeat("Background. ", 500)+"Accept <i>bad input?", "Keep <i>it", "Reject")
	assert.Contains(t, f.get("/"), `<span class="tag question">Question</span>`)
	assert.Regexp(t, `(?s)Did &lt;i&gt;half.*The &lt;i&gt;rest.*Tidy &lt;i&gt;up`, f.get(pageOfTask))
	page := f.get(questionPage)
	assert.Regexp(t, `(?s)&lt;i&gt;bad input.*Did &lt;i&gt;half.*The &lt;i&gt;rest.*half of it.*1\. Keep &lt;i&gt;it.*2\. Reject`, page)
	assert.NotContains(t, page, `name="verdict"`)

	f.refused(http.StatusBadRequest, questionPage, f.form(questionPage, "decide", "verdict", "Approve"))
	f.refused(http.StatusBadRequest, questionPage, f.form(questionPage, "decide", "choice", "3"))
	form := f.form(questionPage, "decide", "choice", "2", "comment", "With <i>care", "place", "code:1", "remark", "Here")
	foreign := newPost(questionPage, form)
	foreign.Header.Set("Sec-Fetch-Site", "cross-site")
	assert.Equal(t, http.StatusForbidden, serve(f.board, foreign).Code)

	assert.Contains(t, f.post(questionPage, form), "Answered.")
	f.post(questionPage, form)
	require.Len(t, f.task().Work.Answers, 1)
	assert.Equal(t, "Reject\nWith <i>care\ncode:1: Here", f.task().Work.Answers[0].Text)
	assert.Empty(t, f.task().Decisions)
	assert.NotContains(t, f.get(pageOfTask), "<i>")
}

func TestAnAnswerIsForTheQuestionThatWasShown(t *testing.T) {
	f := start(t, gated("true"))
	f.askQuestion("Which way?", "Up", "Down")
	form := f.form(questionPage, "decide", "choice", "1", "comment", "My words")
	assert.Contains(t, f.post(pageOfTask, f.form(pageOfTask, "note", "do", "note", "text", "Down")), "Your note answered question:1")
	f.askQuestion("Delete it?", "Yes", "No")
	assert.Contains(t, f.refused(http.StatusConflict, questionPage, form), "My words")
	assert.Len(t, f.task().Work.Answers, 1)
}

func TestACommentOnTheLastApprovalCanBecomeAFollowUp(t *testing.T) {
	const doubtPage, comment = "/decision?task=t&request=doubt:1", "Round \"up\"\nas well"
	for page, step := range map[string]task.Step{gatePage: gated("true"), doubtPage: {ID: "a", Name: "A"}} {
		for _, verdict := range []string{"Approve", "Approve with follow-up"} {
			t.Run(verdict, func(t *testing.T) {
				f := start(t, step)
				f.tree.Write(".env", "TOKEN=1\n")
				f.ask("")
				assert.Contains(t, f.get(page), "no agent reads it")
				assert.Contains(t, f.get(page), `value="`+verdict+`"`)
				f.refused(http.StatusBadRequest, page, f.form(page, "decide", "verdict", "Approve with follow-up"))
				next := f.post(page, f.form(page, "decide", "verdict", verdict, "comment", comment))
				if verdict == "Approve" {
					assert.Contains(t, next, "no agent will read it")
					require.Equal(t, task.Completed, f.task().Status)
					f.post(pageOfTask, f.form(pageOfTask, "follow-up", "do", "reopen"))
				}
				assert.Len(t, f.task().Closures, 1)
				assert.Equal(t, "follow-up-1", f.task().StepID)
				assert.Equal(t, comment, f.task().Work.Feedback.Comment)
			})
		}
	}
}

func TestACommentOnAnyOtherApprovalGoesToAnAgent(t *testing.T) {
	const protectPage = "/decision?task=t&request=protect:1"
	f := start(t, gated("true"), task.Step{ID: "b", Name: "B", Verification: task.Verification{Protect: []string{"z.txt"}}})
	f.ask("")
	assert.NotContains(t, f.get(gatePage), "no agent")
	assert.NotContains(t, f.post(gatePage, f.form(gatePage, "decide", "verdict", "Approve", "comment", "Next, be brief")), "no agent")
	assert.False(t, f.task().Unread())

	f.tree.Write("z.txt", "changed\n")
	f.ask("")
	assert.NotContains(t, f.post(protectPage, f.form(protectPage, "decide", "verdict", "Approve", "comment", "Say why")), "no agent")
	assert.True(t, f.task().Unread(), "a driver must call an agent before it closes the last step")
}
