package bridgetest

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/pure/expect"
)

// TestAgent checks the contract of [bridge.AgentCaller]. open returns the
// adapter over a stand-in agent that follows this script:
//
//	remember X   answer "noted", and keep X for the session
//	recall       answer "I recall: X."
//	where        answer its directory, a space, and $PROBE
//	fail         fail the turn, saying "the model is down"
//	hang         answer "partial" at once, and never finish
//	all else     answer with the task itself
//
// Tests of sessions are skipped for an adapter that refuses them.
func TestAgent(t *testing.T, open func(*testing.T) bridge.AgentCaller) {
	for name, test := range map[string]func(agentSuite){
		"TextStaysText": agentSuite.textStaysText,
		"DirAndEnv":     agentSuite.dirAndEnv,
		"Failure":       agentSuite.failure,
		"Stop":          agentSuite.stop,
		"Sessions":      agentSuite.sessions,
	} {
		t.Run(name, func(t *testing.T) {
			agent := open(t)
			b, err := bridge.New(agent, &bridge.Options{MaxOutput: 1 << 20})
			expect.NoError(t, err)
			test(agentSuite{t, agent, b})
		})
	}
}

type agentSuite struct {
	t      *testing.T
	agent  bridge.AgentCaller
	bridge *bridge.Bridge
}

func (s agentSuite) answer(req bridge.Request) string {
	s.t.Helper()
	res, err := s.bridge.Call(s.t.Context(), req)
	if req.Session != "" && errors.Is(err, bridge.ErrUnsupported) {
		s.t.Skip(err)
	}
	expect.NoError(s.t, err)
	return res.Output
}

func (s agentSuite) textStaysText() {
	for _, task := range []string{"--help", "-v is broken", "$(exit 1) `id` ; \"a\" 'b' %PATH% *", "two\nlines: 账本 🧾"} {
		expect.Equal(s.t, s.answer(bridge.Request{Task: task}), task, "a task arrives as it is, and the answer alone comes back")
	}
	long := strings.Repeat("long text ", 50_000) + "end"
	if res, err := s.bridge.Call(s.t.Context(), bridge.Request{Task: long}); err != nil {
		expect.Error(s.t, err, bridge.ErrInvalid, "a long task that cannot be passed on")
	} else {
		expect.Equal(s.t, res.Output == long, true, "a long task arrives whole")
	}
}

func (s agentSuite) dirAndEnv() {
	dir, err := filepath.EvalSymlinks(s.t.TempDir())
	expect.NoError(s.t, err)
	expect.Equal(s.t, s.answer(bridge.Request{Task: "where", Dir: dir, Env: []string{"PROBE=set"}}), dir+" set",
		"a call carries its directory and environment")
}

func (s agentSuite) failure() {
	_, err := s.bridge.Call(s.t.Context(), bridge.Request{Task: "fail"})
	expect.Equal(s.t, err != nil && strings.Contains(err.Error(), "the model is down"), true,
		"a failed turn is an error that gives the agent's reason")
}

// stop repeats the call with a longer timeout until the agent has had time to start its answer.
func (s agentSuite) stop() {
	var output strings.Builder
	for limit := 200 * time.Millisecond; output.Len() == 0 && limit < time.Minute; limit *= 2 {
		ctx, cancel := context.WithTimeout(s.t.Context(), limit)
		_, err := s.agent.Call(ctx, bridge.Call{Task: "hang", Output: &output})
		cancel()
		expect.Error(s.t, err, context.DeadlineExceeded, "a call whose context ends")
	}
	expect.Equal(s.t, strings.TrimSpace(output.String()), "partial", "a call that is stopped keeps what there is of its answer")
}

func (s agentSuite) sessions() {
	recall := func(session string, reset bool) string {
		return s.answer(bridge.Request{Task: "recall", Session: session, Reset: reset})
	}
	for _, name := range []string{"server-triage", "server", "--yolo"} {
		s.answer(bridge.Request{Task: "remember " + name, Session: name})
	}
	expect.Equal(s.t, recall("--yolo", false), "I recall: --yolo.", "a named session keeps its context")
	expect.Equal(s.t, recall("", false), "I recall: .", "a one-shot call has none")
	expect.Equal(s.t, recall("server", true), "I recall: .", "a reset starts clean")
	expect.Equal(s.t, recall("server", false), "I recall: .", "and stays so")
	expect.Equal(s.t, recall("server-triage", false), "I recall: server-triage.", "a reset leaves other names alone")

	_, err := s.agent.Call(s.t.Context(), bridge.Call{Task: "recall", Session: "s", SessionID: "unknown", Output: &strings.Builder{}})
	expect.Error(s.t, err, bridge.ErrSessionLost, "a call in a session that the agent does not have")
}

// TestSessions checks the contract of [bridge.Sessions]. open returns a new, empty one.
func TestSessions(t *testing.T, open func(*testing.T) bridge.Sessions) {
	ctx, sessions := t.Context(), open(t)
	names := []string{"a", "A", "../a", "--yolo", "con", strings.Repeat("账", 100)}
	for _, name := range names {
		unlock, err := sessions.Lock(ctx, name)
		expect.NoError(t, err)
		defer unlock()
		s, err := sessions.Load(ctx, name)
		expect.NoError(t, err)
		expect.Equal(t, s, bridge.Session{}, "each new name has the zero Session, and a lock of its own")
		expect.NoError(t, sessions.Save(ctx, name, bridge.Session{ID: name, Dir: "/d", Made: []string{"1", "2"}, Joined: true, Used: true}))
	}
	for _, name := range names {
		s, err := sessions.Load(ctx, name)
		expect.NoError(t, err)
		expect.Equal(t, s, bridge.Session{
			ID: name, Dir: "/d", Made: []string{"1", "2"}, Joined: true, Used: true,
		}, "Load returns what was saved")
	}
	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	_, err := sessions.Lock(brief, "a")
	expect.Error(t, err, context.DeadlineExceeded, "Lock of a name that is held")
}
