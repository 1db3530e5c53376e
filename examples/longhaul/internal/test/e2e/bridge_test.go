package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/standin"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

// withHermes returns a pool whose Hermes is the stand-in. before is shell that runs first.
func withHermes(t *testing.T, release, before string) (pool, testenv.Dir) {
	p, home := newPool(t), testenv.NewDir(t)
	self, err := os.Executable()
	require.NoError(t, err)
	home.Script("hermes", before+"\n"+standin.HermesVar+"="+release+` exec '`+self+`' "$@"`)
	return p.inProcesses("HERMES_BIN="+home.Join("hermes"), "HERMES_HOME="+home.Path), home
}

func (p pool) callHermes(arguments string) string {
	return p.runWithInput(arguments, "call", "call_hermes", "-").stdout
}

func TestNamedSessionOutlivesTheHost(t *testing.T) {
	p, _ := withHermes(t, standin.Older, "")
	assert.Contains(t, p.do("tools"), "doubles the token cost")
	assert.NotContains(t, p.inProcesses("HERMES_BIN=", "PATH="+t.TempDir()).do("tools"), "call_hermes")

	p.callHermes(`{"task":"remember 8644","session":"ops"}`)
	assert.JSONEq(t, `{"ok":true,"output":"I recall: 8644.","truncated":false}`, p.callHermes(`{"task":"recall","session":"ops"}`))
	assert.Contains(t, p.callHermes(`{"task":"recall"}`), "I recall: .")
	assert.Contains(t, p.callHermes(`{"task":"recall","session":"ops","reset_session":"true"}`), "I recall: .")
	assert.Contains(t, p.callHermes("{"+member("task", strings.Repeat("x", 9000))+"}"), `"truncated":true`)
	for arguments, code := range map[string]string{
		`{"task":""}`: "invalid", `{"task":"x","reset_session":true}`: "invalid", `{"task":"fail"}`: "failed",
		"{" + member("task", strings.Repeat("x", 500_000)) + "}": "invalid",
	} {
		assert.Contains(t, p.callHermes(arguments), `"code":"`+code+`"`)
	}
	logs, err := filepath.Glob(p.Join(".longhaul/agents/*/calls.jsonl"))
	require.NoError(t, err)
	log, err := os.ReadFile(logs[0])
	require.NoError(t, err)
	assert.Equal(t, 5, strings.Count(string(log), `"outcome":"ok"`))
}

func TestHermesTimeoutReturnsThePartialAnswer(t *testing.T) {
	p, _ := withHermes(t, standin.Newer, "")
	result := p.inProcesses("HERMES_TIMEOUT=4000").callHermes(`{"task":"hang"}`)
	assert.Contains(t, result, "ran out of time after 4s")
	assert.Contains(t, result, `"output":"partial"`)
}

func TestOneSessionNeverRunsInTwoProcesses(t *testing.T) {
	p, home := withHermes(t, standin.Newer, `cd "$HERMES_HOME"; mkdir busy || touch overlapped; sleep 0.05; rmdir busy`)
	together(4, func(int) { assert.Contains(t, p.callHermes(`{"task":"hello","session":"ops"}`), `"total_tokens":120`) })
	assert.False(t, home.Exists("overlapped"))
	assert.Len(t, standin.Sessions(home.Path), 1)
}

// listen returns a pool that notifies a receiver, and what that receives.
func listen(t *testing.T, p pool) (pool, <-chan string) {
	notices := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		var notice struct{ Event, Detail string }
		assert.NoError(t, json.NewDecoder(req.Body).Decode(&notice))
		notices <- notice.Event + " " + notice.Detail
	}))
	t.Cleanup(server.Close)
	return p.inProcesses("HD_EVENT_URL="+server.URL, "HD_EVENT_SECRET=secret"), notices
}

func TestWatchReportsTheStuckSessionAlone(t *testing.T) {
	p, dsh := newPool(t), testenv.NewDir(t)
	assert.Contains(t, p.fails("watch"), "HD_EVENT_SECRET")
	p, notices := listen(t, p.inProcesses("DSH_HOME="+dsh.Path, "HD_STALL_MIN=5"))
	write := func(session, last string, ago time.Duration) {
		file := "sessions/--p--/" + session + "/session.jsonl"
		dsh.Write(file, `{"type":"session"}`+"\n"+`{"type":"`+last+`"}`+"\n")
		require.NoError(t, os.Chtimes(dsh.Join(file), time.Time{}, time.Now().Add(-ago)))
	}
	for session, last := range map[string]string{
		"idle": "permission/preset", "finished": "turn/end", "waiting": "approval/asked", "stuck": "turn/start",
	} {
		write(session, last, 10*time.Minute)
	}
	write("busy", "step/start", 0)

	watch := p.command("watch", "--scan", "20ms")
	require.NoError(t, watch.Start())
	defer func() { _ = watch.Process.Kill() }()
	assert.Equal(t, "hd_stall Session --p--/stuck has been silent for 10 min, in the middle of a turn.", <-notices)
	assert.Contains(t, p.fails("watch"), "already watching")
	write("stuck", "step/end", 0)
	assert.Contains(t, <-notices, "hd_resumed Session --p--/stuck")
	require.NoError(t, watch.Process.Signal(os.Interrupt))
	require.NoError(t, watch.Wait())
	assert.Empty(t, notices)
}

func TestTaskEventsReachTheWebhook(t *testing.T) {
	p, notices := listen(t, newPool(t, "--notify"))
	p.create(step("a", gate("g")))
	p.blocked(task.BlockGate)
	assert.Equal(t, "gate_pending Task t waits for you at g: Go ahead?", <-notices)
	p.do("approve", "t", "g")
	assert.Equal(t, "task_completed Task t is completed.", <-notices)
}

func TestDeadReceiverDoesNotStallATask(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		<-req.Context().Done()
	}))
	t.Cleanup(server.Close)
	p := newPool(t, "--notify").inProcesses("HD_EVENT_URL="+server.URL, "HD_EVENT_SECRET=secret")
	p.create(step("a"))
	out := p.run("call", "sag_task_advance")
	assert.Contains(t, out.stdout, `"status":"completed"`)
	assert.Contains(t, out.stderr, "task_completed was not delivered")
}
