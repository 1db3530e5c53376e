//go:build unix

package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/internal/system/proc"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

// A desk is a person's terminal on a real pool. The pool has the task t, whose only step has the gate g.
type desk struct {
	t     *testing.T
	pool  testenv.Dir
	tasks *task.Service
}

func newDesk(t *testing.T) desk {
	pool := testenv.NewDir(t)
	host, err := local.Open(pool.Path, nil)
	require.NoError(t, err)
	step := task.Step{ID: "a", Name: "A", Gate: &task.Gate{ID: "g", Question: "Ship it?"}}
	_, err = host.Tasks.Create(t.Context(), task.CreateRequest{
		ID: "t", Name: "T", Phases: []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{step}}},
	})
	require.NoError(t, err)
	pool.Write("t/code", "work\n")
	return desk{t, pool, host.Tasks}
}

// run returns all that a command prints, and requires the given exit status.
func (d desk) run(status int, args ...string) string {
	d.t.Helper()
	var out strings.Builder
	require.Equal(d.t, status, Main(append([]string{"--root", d.pool.Path}, args...), nil, &out, &out), out.String())
	return out.String()
}

// follow runs the command with which a message ends, with the given words in place of TEXT.
func (d desk) follow(message, words string) string {
	d.t.Helper()
	args, err := shlex.Split(strings.Replace(message[strings.LastIndex(message, "longhaul "):], "TEXT", words, 1))
	require.NoError(d.t, err)
	return d.run(0, args[1:]...)
}

func (d desk) ask(question string, choices ...string) {
	_, err := d.tasks.Ask(d.t.Context(), task.AskRequest{TaskID: "t", Question: question, Choices: choices})
	require.NoError(d.t, err)
}

func (d desk) task() task.Task {
	res, err := d.tasks.Get(d.t.Context(), "t")
	require.NoError(d.t, err)
	return res.Task
}

func TestAQuestionIsShownWholeAndTakesOnlyAnAnswer(t *testing.T) {
	d := newDesk(t)
	question := strings.Repeat("Some background. ", 200) + "\nWhich way \x1b[31mto round?"
	d.ask(question, "Up", "Down")
	for _, command := range []string{"inbox", "status"} {
		out := d.run(0, command)
		assert.Contains(t, out, strings.Repeat("Some background. ", 199))
		assert.Contains(t, out, "\n  | Which way to round?\n  1. Up\n  2. Down\n  Answer:    longhaul answer t TEXT")
		assert.NotContains(t, out, "longhaul approve")
	}
	var entries []inboxEntry
	require.NoError(t, json.Unmarshal([]byte(d.run(0, "inbox", "--json")), &entries))
	require.Len(t, entries, 1)
	assert.Equal(t, question, entries[0].Question)
	assert.Equal(t, []string{"Up", "Down"}, entries[0].Choices)

	for _, args := range [][]string{{"question:1"}, {"question:1", "--decision", "reject"}, {"g"}} {
		assert.Contains(t, d.run(1, append([]string{"approve", "t"}, args...)...), entries[0].Command)
	}
	assert.Contains(t, d.run(1, "reject", "t", "question:1"), "longhaul answer")
	t.Setenv(proc.ChildVar, "1")
	assert.Contains(t, d.run(1, "answer", "t", "1"), "a person's decision")
	t.Setenv(proc.ChildVar, "")

	assert.Contains(t, d.follow(entries[0].Command, "2"), "Answered question:1 of task t: Down")
	assert.Contains(t, d.run(0, "status"), "via cli answered\n  | Down\n")
	assert.Empty(t, d.task().Decisions)

	d.ask("And the currency?")
	d.run(1, "answer", "t", "1", "--request", "question:1")
	assert.Contains(t, d.run(0, "note", "t", "Euros"), "Answered question:2")
	assert.NotContains(t, d.run(0, "note", "t", "Be brief"), "Answered")
}

func TestStatusShowsWhatTheAgentHasSaid(t *testing.T) {
	d := newDesk(t)
	reply := task.Reply{Remaining: "The parser", Account: "Wrote the lexer", FollowUps: []string{"Cache the tokens"}}
	_, err := d.tasks.Coordinator().RecordReply(t.Context(), "t", "a", reply)
	require.NoError(t, err)
	assert.Regexp(t, `(?s)Wrote the lexer.*Still to do.*The parser.*Follow-ups.*Cache the tokens`, d.run(0, "status"))
}

func TestWordsThatNoAgentWillReadComeWithTheCommandThatReopens(t *testing.T) {
	const words = "- it's  wrong\n- and slow"
	for name, say := range map[string]func(d desk) string{
		"a comment on the last approval": func(d desk) string {
			out := d.run(0, "approve", "t", "g", "--comment="+words)
			assert.Contains(d.t, out, "no agent will read it")
			return out
		},
		"a late note": func(d desk) string {
			assert.NotContains(d.t, d.run(0, "approve", "t", "g"), "reopen")
			out := d.run(1, "note", "t", "--", words)
			assert.Contains(d.t, out, "too late")
			return out
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.follow(say(d), "")
			assert.Equal(t, "follow-up-1", d.task().StepID)
			assert.Equal(t, words, d.task().Work.Feedback.Comment)
		})
	}
}

func TestARunStopsForAQuestionAndSendsOneNotice(t *testing.T) {
	notices := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		notices <- string(body)
	}))
	defer receiver.Close()
	t.Setenv("HD_EVENT_URL", receiver.URL)
	t.Setenv("HD_EVENT_SECRET", "test-secret")
	d, bin := newDesk(t), testenv.NewDir(t)
	question := strings.Repeat("Some background. ", 100) + "Which way to round?"
	bin.Script("agent", `cat >/dev/null; echo '{"question": "`+question+`", "choices": ["Up", "Down"]}'`)
	for _, command := range [][]string{{"run", "t"}, {"run", "t"}, {"work", "--until-idle"}} {
		out := d.run(3, append(command, "--notify", "--agent-cmd", bin.Join("agent"))...)
		assert.Contains(t, out, question+"\n  1. Up\n  2. Down\n  Answer:    longhaul answer t TEXT")
	}
	calls, _ := d.task().Calls()
	assert.Equal(t, 1, calls)
	require.Len(t, notices, 1)
	assert.Contains(t, <-notices, question+" (Up / Down)")
}
