package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

const steadyLine = "[SagTask] task=t status=active phase=p step=a"

// promptEvents holds each host's event for a user's turn.
var promptEvents = map[string]string{
	"hermes": "pre_llm_call", "claude": "UserPromptSubmit", "codex": "UserPromptSubmit", "gemini": "BeforeAgent",
}

// A hookHost is one conversation in a project that has a TODO.md and an active task.
type hookHost struct {
	pool
	name    string
	project testenv.Dir
	// history is what Hermes has sent to its model.
	history []string
}

func newHookHost(p pool, name string) *hookHost {
	p.create(step("a"))
	return &hookHost{pool: p, name: name, project: testenv.NewRepo(p.T, "TODO.md", "- [ ] Feed the cat\n", "src/a.go", "")}
}

func forEachHookHost(t *testing.T, test func(*testing.T, *hookHost)) {
	t.Parallel()
	for name := range promptEvents {
		t.Run(name, func(t *testing.T) { test(t, newHookHost(newPool(t), name)) })
	}
}

func (h *hookHost) payload(event string, members ...string) string {
	return "{" + strings.Join(append([]string{
		member("hook_event_name", event), `"session_id":"s","transcript_path":null`, member("cwd", h.project.Join("src")),
	}, members...), ",") + "}"
}

// send returns the context in the hook's answer, which may hold no other key, such as a decision.
func (h *hookHost) send(event string, members ...string) string {
	h.T.Helper()
	out := h.runWithInput(h.payload(event, members...), "hook", h.name)
	require.Equal(h.T, output{stdout: out.stdout}, out)
	if out.stdout == "" {
		return ""
	}
	decoder := json.NewDecoder(strings.NewReader(out.stdout))
	decoder.DisallowUnknownFields()
	if h.name == "hermes" {
		var answer struct{ Context string }
		require.NoError(h.T, decoder.Decode(&answer))
		return answer.Context
	}
	var answer struct {
		HookSpecificOutput struct{ HookEventName, AdditionalContext string }
		SystemMessage      string
	}
	require.NoError(h.T, decoder.Decode(&answer))
	assert.Equal(h.T, strings.Contains(answer.HookSpecificOutput.AdditionalContext, "Reminder: "),
		answer.SystemMessage != "", "the user sees the reminder, and only that")
	require.Equal(h.T, event, answer.HookSpecificOutput.HookEventName)
	return answer.HookSpecificOutput.AdditionalContext
}

func hermesExtra(history ...string) string {
	return `"tool_name":null,"tool_input":null,"extra":{"user_message":"hi","is_first_turn":false,"platform":"cli","conversation_history":[` + strings.Join(history, ",") + "]}"
}

func (h *hookHost) prompt() string {
	h.T.Helper()
	if h.name != "hermes" {
		return h.send(promptEvents[h.name], `"prompt":"hi"`)
	}
	block := h.send("pre_llm_call", hermesExtra(h.history...))
	h.history = append(h.history, `{"role":"user","content":"hi",`+member("api_content", "hi\n\n"+block)+"}")
	return block
}

// writes reports an edit in the host's own terms.
func (h *hookHost) writes(file string) {
	h.T.Helper()
	event, tool, input := "PostToolUse", "Edit", member("file_path", file)
	switch h.name {
	case "codex":
		tool, input = "apply_patch", member("command", "*** Begin Patch\n*** Update File: "+file+"\n@@\n+x\n*** End Patch")
	case "gemini":
		event, tool = "AfterTool", "write_file"
	case "hermes":
		event, tool, input = "post_tool_call", "patch", member("path", file)
	}
	assert.Empty(h.T, h.send(event, member("tool_name", tool), `"tool_input":{`+input+"}"))
}

func assertEverything(t testing.TB, block string) {
	t.Helper()
	assert.Regexp(t, `(?s)^\[SagTask\] task=t .*\[rule-12\].*## Project workflow.*Feed the cat`, block)
}

func TestHookSendsEverythingAndThenOnlyNews(t *testing.T) {
	forEachHookHost(t, func(t *testing.T, h *hookHost) {
		first := h.prompt()
		if h.name == "gemini" {
			assert.Regexp(t, `(?s)^\[SagTask\] task=t .*## Project workflow.*Feed the cat`, first)
			assert.Equal(t, first, h.prompt(), "Gemini keeps nothing")
			assert.Empty(t, h.send("SessionStart", `"source":"startup"`))
			return
		}
		assertEverything(t, first)
		assert.Equal(t, steadyLine, h.prompt())
		h.ok("rules", `"action":"add"`, `"content":"Mind the gap."`)
		news := h.prompt()
		assert.Contains(t, news, "Mind the gap.")
		assert.NotContains(t, news, "Feed the cat")
		assert.Equal(t, steadyLine, h.prompt())
	})
}

func TestHookSendsEverythingAgainAfterCompaction(t *testing.T) {
	claude := newHookHost(newPool(t), "claude")
	for _, source := range []string{"startup", "compact", "clear"} {
		assertEverything(t, claude.send("SessionStart", member("source", source)))
		assert.Equal(t, steadyLine, claude.prompt())
	}
	codex := *claude
	codex.name = "codex"
	assertEverything(t, codex.prompt())
	assert.Empty(t, codex.send("PostCompact", `"trigger":"auto"`))
	assertEverything(t, codex.prompt())
	assert.Equal(t, steadyLine, codex.prompt())
}

func TestHermesGetsAShortBlockOnlyWhileItHasTheLongOne(t *testing.T) {
	h := newHookHost(newPool(t), "hermes")
	first := h.prompt()
	h.history = []string{`{"role":"user",` + member("content", "[CONTEXT COMPACTION] "+first) + "}"}
	assertEverything(t, h.prompt())
	assert.Equal(t, steadyLine, h.prompt())

	h.ok("rules", `"action":"add"`, `"content":"Mind the gap."`)
	h.prompt()
	h.history = h.history[len(h.history)-1:] // the news, without the block that it builds on
	assertEverything(t, h.prompt())

	h.history = nil // as in a release that stores no context
	assertEverything(t, h.prompt())
}

func TestHookRemindsOnceAndNeverForcesARound(t *testing.T) {
	forEachHookHost(t, func(t *testing.T, h *hookHost) {
		h.prompt()
		steady := h.prompt()
		h.writes(h.Join("outside.txt"))
		h.writes("")
		assert.Equal(t, steady, h.prompt(), "nothing in the project was written")

		h.writes("a.go")
		assert.Empty(t, h.send("PostToolUse", `"tool_name":"TodoWrite"`))
		assert.Equal(t, steady, h.prompt(), "the host's own list counts")

		h.writes("a.go")
		for _, end := range []string{"Stop", "AfterAgent", "pre_verify"} {
			assert.Empty(t, h.send(end))
		}
		assert.Greater(t, strings.Count(h.prompt(), "TODO.md"), strings.Count(steady, "TODO.md"), "the reminder")
		h.writes(h.project.Join("src/a.go"))
		assert.Equal(t, steady, h.prompt())
	})
}

func TestHookStaysWithinTheHostsCap(t *testing.T) {
	forEachHookHost(t, func(t *testing.T, h *hookHost) {
		items := strings.Repeat("- [ ] Feed the cat, and then the other cat\n", 2000)
		h.project.Write("TODO.md", items)
		h.project.Write("ROADMAP.md", items)
		for i := range 10 {
			h.ok("rules", `"action":"add"`, member("content", fmt.Sprint(i, strings.Repeat(" Mind the gap.", 30))))
		}
		limit := 10_000
		if h.name == "codex" {
			limit = 7500
		}
		block := h.prompt()
		assert.LessOrEqual(t, len(block), limit)
		assert.Greater(t, len(block), limit*3/4, "the room is used")
		assert.Regexp(t, `(?s)^\[SagTask\] task=t .*tracker: TODO.md.*Feed the cat.*tracker: ROADMAP.md.*Feed the cat`, block)
	})
}

func TestHookNeverBreaksATurn(t *testing.T) {
	forEachHookHost(t, func(t *testing.T, h *hookHost) {
		event := promptEvents[h.name]
		good := h.payload(event)
		for _, input := range []string{
			"", "null", "[]", "7", "{}", "hello", "\x00\xff\xfe", good[:len(good)-1], strings.Repeat("[", 100_000),
			`{"hook_event_name":7}`, h.payload("NewEvent"), h.payload("PostToolUse", `"tool_name":"Write","tool_input":"x","cwd":"\u0000"`),
		} {
			out := h.runWithInput(input, "hook", h.name)
			assert.Equal(t, output{stderr: out.stderr}, out, "%.80q", input)
		}
		for _, input := range []string{
			"\uFEFF" + good + "\r\n",
			h.payload(event, `"session_id":{"a":1},"prompt":[{"type":"image"}],"tool_input":[],"new":1`),
			h.payload(event, `"session_id":"../../x","cwd":"/no/such/place"`),
			h.payload(event, `"session_id":null,"cwd":7,"extra":{"user_message":[1],"conversation_history":[1,null,{"api_content":[]}]}`),
		} {
			out := h.runWithInput(input, "hook", h.name)
			assert.Equal(t, output{stdout: out.stdout}, out, input)
			assert.Contains(t, out.stdout, steadyLine, input)
		}

		h.Remove(".longhaul/sessions")
		h.Write(".longhaul/sessions", "")
		out := h.runWithInput(good, "hook", h.name)
		assert.Zero(t, out.status)
		assert.Contains(t, out.stdout, steadyLine, "a session that cannot be saved still gets its context")
		assert.Contains(t, out.stderr, "the hook failed")

		h.Write("file", "")
		assert.Zero(t, h.with("--root", h.Join("file")).runWithInput(good, "hook", h.name).status)
		h.fails("hook", h.name, "--no-such-flag")
	})
}

func TestHookIsSilentForTheDriversAgents(t *testing.T) {
	h := newHookHost(newPool(t), "claude")
	h.pool = h.inProcesses("LONGHAUL_TASK=t")
	assert.Empty(t, h.prompt())
}

func TestHookEndsOnASignalThoughItsInputStaysOpen(t *testing.T) {
	cmd := newPool(t).command("hook", "claude")
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = stdin.Write(make([]byte, 2<<20)) // more than a pipe holds, so the hook is reading
	require.NoError(t, err)
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, cmd.Wait())
}

// longHistory returns about size bytes of messages, and then the host's own.
func (h *hookHost) longHistory(size int) []string {
	text := strings.Repeat("Is the build \"green\", longhaul:x?\n", 30)
	message := `{"role":"user",` + member("content", text) + "," + member("api_content", text) + "},"
	return append([]string{strings.Repeat(message, size/len(message)) + "{}"}, h.history...)
}

// It runs alone, since a hook gives up after eight seconds, and the race detector slows its reading tenfold.
func TestHookFindsItsMarkInALongHistory(t *testing.T) {
	h := newHookHost(pool{Dir: testenv.NewDir(t).Sub("pool")}, "hermes")
	h.prompt()
	h.history = h.longHistory(20 << 20)
	assert.Equal(t, steadyLine, h.prompt())
}

// builtHost returns a function that runs the real program, which starts faster than the test binary.
func builtHost(b *testing.B) func(p pool, stdin string, args ...string) string {
	bin := testenv.NewDir(b).Join("longhaul")
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", bin, "../../..").CombinedOutput()
	require.NoError(b, err, "%s", out)
	return func(p pool, stdin string, args ...string) string {
		var stdout bytes.Buffer
		cmd := exec.Command(bin, append([]string{"--root", p.Path}, args...)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, os.Stderr
		require.NoError(p.T, cmd.Run())
		return stdout.String()
	}
}

// BenchmarkHook reports a turn's hook, as a whole process, as a multiple of longhaul version.
func BenchmarkHook(b *testing.B) {
	run := builtHost(b)
	for _, name := range []string{"hermes", "claude", "codex", "gemini"} {
		b.Run(name, func(b *testing.B) {
			h := newHookHost(pool{Dir: testenv.NewDir(b)}, name)
			h.prompt()
			input := h.payload(promptEvents[name], hermesExtra(h.history...))
			var hooks, versions time.Duration
			for b.Loop() {
				hooks += timed(func() { require.Contains(b, run(h.pool, input, "hook", name), steadyLine) })
				versions += timed(func() { run(h.pool, "", "version") })
			}
			b.ReportMetric(float64(hooks)/float64(versions), "x-version")
			b.ReportMetric(float64(hooks.Nanoseconds())/float64(b.N), "ns/op")
		})
	}
}

// BenchmarkHookHistory reports a 20 MB history as a multiple of a 2 MB one. Linear time is at most 10.
func BenchmarkHookHistory(b *testing.B) {
	run := builtHost(b)
	h := newHookHost(pool{Dir: testenv.NewDir(b)}, "hermes")
	h.prompt()
	turn := func(size int) func() {
		input := h.payload("pre_llm_call", hermesExtra(h.longHistory(size)...))
		return func() { require.JSONEq(b, "{"+member("context", steadyLine)+"}", run(h.pool, input, "hook", "hermes")) }
	}
	short, long := turn(2<<20), turn(20<<20)
	var shorts, longs time.Duration
	for b.Loop() {
		shorts += timed(short)
		longs += timed(long)
	}
	b.ReportMetric(float64(longs)/float64(shorts), "x-2MB")
	b.ReportMetric(float64(longs.Nanoseconds())/float64(b.N), "ns/op")
}
