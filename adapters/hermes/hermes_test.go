package hermes

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
	"github.com/longhaul/longhaul/internal/testrig/standin"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) {
	standin.RunIfHermes()
	testenv.ShadowPrograms("testdata/bin")
	testenv.Main(m)
}

func open(t *testing.T, release, profile string) (*Agent, testenv.Dir) {
	self, err := os.Executable()
	require.NoError(t, err)
	t.Setenv(standin.HermesVar, release)
	t.Setenv("HERMES_BIN", self)
	home := testenv.NewDir(t)
	agent, err := New(&Options{Home: home.Path, Profile: profile})
	require.NoError(t, err)
	return agent, home
}

func caller(t *testing.T, agent *Agent) func(bridge.Request) bridge.Result {
	b, err := bridge.New(agent, nil)
	require.NoError(t, err)
	return func(req bridge.Request) bridge.Result {
		res, err := b.Call(t.Context(), req)
		require.NoError(t, err)
		return res
	}
}

func TestConformance(t *testing.T) {
	defer goleak.VerifyNone(t)
	for _, release := range []string{standin.Older, standin.Newer} {
		t.Run(release, func(t *testing.T) {
			bridgetest.TestAgent(t, func(t *testing.T) bridge.AgentCaller { agent, _ := open(t, release, ""); return agent })
		})
	}
}

func TestResetDeletesAllThatWeMadeAndNothingElse(t *testing.T) {
	for _, release := range []string{standin.Older, standin.Newer} {
		agent, home := open(t, release, "")
		standin.Session{ID: "theirs", Title: "server-triage"}.Save(home.Path)
		call := caller(t, agent)
		call(bridge.Request{Task: "remember 7", Session: "server"})
		call(bridge.Request{Task: "compress", Session: "server"})
		assert.Equal(t, "I recall: 7.", call(bridge.Request{Task: "recall", Session: " server "}).Output)
		require.Len(t, standin.Sessions(home.Path), 3)

		call(bridge.Request{Task: "hello", Session: "server", Reset: true})
		left := standin.Sessions(home.Path)
		require.Len(t, left, 2, release)
		assert.Equal(t, [2]string{"", "theirs"}, [2]string{left[0].Memory, left[1].ID})
	}
}

func TestNewNameJoinsASessionOfThatTitleButNeverDeletesIt(t *testing.T) {
	for release, joins := range map[string]string{standin.Newer: "I recall: theirs.", standin.Older: "I recall: ."} {
		agent, home := open(t, release, "")
		standin.Session{ID: "theirs", Title: "ops", Memory: "theirs"}.Save(home.Path)
		call := caller(t, agent)
		assert.Equal(t, joins, call(bridge.Request{Task: "recall", Session: "ops"}).Output)
		assert.Equal(t, "I recall: .", call(bridge.Request{Task: "recall", Session: "ops", Reset: true}).Output)
		assert.True(t, home.Exists("theirs.session"))
		call(bridge.Request{Task: "hello", Session: "bug #12"})
		assert.NotContains(t, home.Read("argv"), "#12", "Hermes would find it under the title bug")
	}
}

func TestOneShotCallUsesTheProfileAndReportsTokens(t *testing.T) {
	agent, home := open(t, standin.Newer, "work")
	res := caller(t, agent)(bridge.Request{Task: "a secret plan"})
	assert.Equal(t, &bridge.Usage{Input: 100, Output: 20, Total: 120}, res.Usage)
	assert.Equal(t, "tool", standin.Sessions(home.Join("profiles/work"))[0].Source)
	assert.NotContains(t, home.Read("argv"), "secret", "the task stays out of the process list")
}

func TestSettings(t *testing.T) {
	t.Setenv("HERMES_TIMEOUT", "1500")
	agent, _ := open(t, standin.Older, "")
	var limit time.Duration
	_, err := agent.Call(t.Context(), bridge.Call{Task: "Go", Output: io.Discard, SetTimeout: func(d time.Duration) { limit = d }})
	require.NoError(t, err)
	assert.Equal(t, 1500*time.Millisecond, limit)
	_, err = New(&Options{Profile: "--yolo"})
	require.ErrorContains(t, err, "profile")
	_, err = New(&Options{Bin: "/no/such/hermes"})
	require.ErrorContains(t, err, "HERMES_BIN")
	t.Setenv("HERMES_TIMEOUT", "10m")
	_, err = New(nil)
	require.ErrorContains(t, err, "milliseconds")
}

func TestWithoutNotices(t *testing.T) {
	const answer = "- a list\n+ that looks like a diff\n\n⚠ and a warning\n"
	for _, leak := range []string{
		"",
		"  ┊ review diff\na/x → b/x\n@@ -1,2 +1,2 @@\n same\n-old\n+new\n  ┊ review diff\na/y → b/y\n@@ -0,0 +1 @@\n+hi\n",
		"\n┌─ Reasoning ───┐\n↪ restored workspace dir: /x\n",
		"⚠️  Reached maximum iterations (3). Requesting summary...\n⏱ Timeout — denying command\n⚠ Approval: rm x → timed out (no response)\n",
	} {
		assert.Equal(t, answer, withoutNotices(leak+answer))
		assert.Len(t, warnings(leak), 2*strings.Count(leak, "maximum"))
	}
}

func TestAnExportGivesTheUsageOfItsLatestTurn(t *testing.T) {
	read := func(id string, input int) export {
		return readExport(id, fmt.Sprintf(`{"messages":[{"role":"assistant","content":"x"}],"input_tokens":%d,"output_tokens":%d}`, input, input/10))
	}
	assert.Equal(t, &bridge.Usage{Input: 200, Output: 20, Total: 220}, read("a", 300).usageSince(read("a", 100)))
	assert.Equal(t, &bridge.Usage{Input: 300, Output: 30, Total: 330}, read("b", 300).usageSince(read("a", 100)))
	assert.Nil(t, read("a", 0).usageSince(export{}))
}
