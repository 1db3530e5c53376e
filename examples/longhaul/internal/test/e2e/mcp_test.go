package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

// An mcpClient steers the TypeScript SDK's client, which runs longhaul mcp.
type mcpClient struct {
	t            *testing.T
	orders       io.Writer
	events       *json.Decoder
	instructions string
}

type mcpEvent struct {
	Instructions, Question, Error string

	Progress float64
	Message  string

	Tools     []mcp.Tool
	Resources []mcp.Resource
	Contents  []mcp.ResourceContents

	Content           []struct{ Text string }
	StructuredContent json.RawMessage
	IsError           bool
}

// connectMCP starts a client that "asks" its user or is "mute". When the test
// ends, every line that the server wrote must be a JSON-RPC message.
func connectMCP(t *testing.T, p pool, mode string, flags ...string) *mcpClient {
	script := testenv.Peer(t, "testdata/mcpclient/dist/client.js")
	wire := testenv.NewDir(t)
	server := p.command(append([]string{"mcp"}, flags...)...)
	cmd := exec.Command("node", slices.Concat([]string{script, mode, "sh", "-c", `"$@" | tee "$0"`, wire.Join("stdout")}, server.Args)...)
	cmd.Env, cmd.Dir, cmd.Stderr = server.Env, wire.Path, os.Stderr
	orders, err := cmd.StdinPipe()
	require.NoError(t, err)
	events, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		require.NoError(t, orders.Close())
		require.NoError(t, cmd.Wait())
		require.NotEmpty(t, wire.Read("stdout"))
		for line := range strings.Lines(wire.Read("stdout")) {
			_, err := jsonrpc.DecodeMessage([]byte(line))
			require.NoError(t, err, "stdout has %q", line)
		}
	})
	c := &mcpClient{t: t, orders: orders, events: json.NewDecoder(events)}
	c.instructions = c.next().Instructions
	return c
}

func (c *mcpClient) order(op string, members ...string) *mcpClient {
	c.t.Helper()
	_, err := fmt.Fprintf(c.orders, "{%s}\n", strings.Join(append(members, member("op", op)), ","))
	require.NoError(c.t, err)
	return c
}

func (c *mcpClient) next() (e mcpEvent) {
	c.t.Helper()
	require.NoError(c.t, c.events.Decode(&e))
	return e
}

func (c *mcpClient) start(tool string, members ...string) *mcpClient {
	c.t.Helper()
	return c.order("call", `"params":{"name":"sag_task_`+tool+`","arguments":{`+strings.Join(members, ",")+"}}")
}

// result skips progress, and returns the reply with the context that follows it.
func (c *mcpClient) result() (r reply, block string) {
	c.t.Helper()
	e := c.next()
	for e.Progress > 0 {
		e = c.next()
	}
	require.NotEmpty(c.t, e.Content, "not a result: %+v", e)
	r.raw = e.Content[0].Text
	require.NoError(c.t, json.Unmarshal(e.StructuredContent, &r))
	require.Equal(c.t, r.OK, !e.IsError, r.raw)
	for _, part := range e.Content[1:] {
		block += part.Text
	}
	return r, block
}

func (c *mcpClient) call(tool string, members ...string) reply {
	c.t.Helper()
	r, _ := c.start(tool, members...).result()
	return r
}

// ask has the model claim that gate g is approved, and returns what the user is shown.
func (c *mcpClient) ask() string {
	c.t.Helper()
	e := c.start("approve", `"gate_id":"g","decision":"Approve"`).next()
	require.NotEmpty(c.t, e.Question, "not a question: %+v", e)
	return e.Question
}

func (c *mcpClient) answer(result string) reply {
	c.t.Helper()
	r, _ := c.order("answer", `"params":`+result).result()
	return r
}

const mcpApproval = `{"action":"accept","content":{"decision":"Approve"}}`

func TestMCPListing(t *testing.T) {
	p := newPool(t)
	c := connectMCP(t, p, "mute")
	assert.Contains(t, c.instructions, "sag_task_status")
	listing := c.order("list").next()
	require.Len(t, listing.Tools, 24)
	var reads, destroys []string
	for _, tool := range listing.Tools {
		name := strings.TrimPrefix(tool.Name, "sag_task_")
		if tool.Annotations.ReadOnlyHint {
			reads = append(reads, name)
		}
		require.NotNil(t, tool.Annotations.DestructiveHint, "a missing hint means destructive")
		if *tool.Annotations.DestructiveHint {
			destroys = append(destroys, name)
		}
	}
	assert.ElementsMatch(t, []string{"status", "list", "git_log", "metrics"}, reads)
	assert.ElementsMatch(t, []string{
		"verify", "plan_update", "dispatch", "create", "advance", "commit", "sync", "rules", "amend", "relate", "note",
	}, destroys)
	require.Len(t, listing.Resources, 1)
	p.create(step("a"))
	assert.Contains(t, c.order("read", member("uri", listing.Resources[0].URI)).next().Contents[0].Text, "Step a")

	assert.Len(t, connectMCP(t, p, "mute", "--set", "lean").order("list").next().Tools, 8)
}

func TestMCPWholeTask(t *testing.T) {
	p := newPool(t)
	c := connectMCP(t, p, "asks")
	created, block := c.start("create", id("t"), `"name":"T"`, phases(step("a", check("echo noise; echo noise >&2; test -f f"), gate("g")), step("b"))).result()
	require.Equal(t, p.tree().Path, created.Root, created.raw)
	assert.Contains(t, block, "Step a")

	assert.Equal(t, "sag_task_verify", c.call("advance").Next)
	assert.False(t, c.call("verify").Passed)
	p.tree().Write("f", "done\n")
	assert.True(t, c.call("verify").Passed)
	refusal, block := c.start("advance").result()
	assert.Equal(t, "sag_task_approve", refusal.Next)
	assert.Contains(t, block, "sag_task_approve", "the context agrees with the refusal")

	assert.Equal(t, "Task t, g: Go ahead?\n1 file changed, +1 -0\nAsked: T\nf: added, +1 -0", c.ask())
	assert.Equal(t, "b", c.answer(mcpApproval).Step)
	assert.Equal(t, task.Completed, c.call("advance").Status)

	decisions := p.ok("status", id("t"), `"verbose":true`).Decisions
	require.Len(t, decisions, 1)
	assert.Equal(t, "user via mcp elicitation", decisions[0].Who())
	assert.Equal(t, "done", p.tree().Git("show", "HEAD:f"))
}

func TestMCPGateStaysShutUnlessTheUserApproves(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", gate("g")), step("b"))
	c := connectMCP(t, p, "asks")
	for _, action := range []string{"decline", "cancel"} {
		c.ask()
		assert.Equal(t, task.ErrBlocked, c.answer(`{"action":"`+action+`"}`).Code)
	}
	c.ask()
	tree.Write("f", "written while the dialog was open")
	assert.Contains(t, c.answer(mcpApproval).Error, "changed")
	assert.Empty(t, p.status().Decisions)

	c.ask()
	c.answer(`{"action":"accept","content":{"decision":"Request Changes","comment":"too short"}}`)
	status := p.status()
	assert.Equal(t, "a", status.StepID)
	require.NotNil(t, status.Feedback)
	assert.Equal(t, "too short", status.Feedback.Comment)
}

func TestMCPAnswerWithoutAQuestionOpensNoGate(t *testing.T) {
	p := newPool(t)
	p.create(step("a", gate("g")), step("b"))
	unasked := `"params":{"name":"sag_task_approve","arguments":{"gate_id":"g","decision":"Approve"},` +
		`"requestState":"made-up","inputResponses":{"decision":` + mcpApproval + `}}`

	c := connectMCP(t, p, "asks")
	assert.Contains(t, c.order("call", unasked).next().Question, "Go ahead?")
	assert.False(t, c.answer(`{"action":"decline"}`).OK)

	r, _ := connectMCP(t, p, "mute").order("call", unasked).result()
	assert.Equal(t, task.ErrForbidden, r.Code)
	assert.Empty(t, p.status().Decisions)
	p.blocked(task.BlockGate)
}

func TestMCPClientWithoutElicitation(t *testing.T) {
	p := newPool(t)
	p.create(step("a", gate("g")), step("b"))
	c := connectMCP(t, p, "mute")
	blocked, block := c.start("advance").result()
	assert.Empty(t, blocked.Next)
	assert.NotContains(t, block, "sag_task_approve")
	refusal := c.call("approve", `"gate_id":"g","decision":"Approve"`)
	assert.Equal(t, task.ErrForbidden, refusal.Code)
	assert.Contains(t, refusal.Error, "longhaul approve t g")

	p.do("approve", "t", "g")
	assert.Equal(t, "b", c.call("status").StepID)
}

func TestMCPServerThatACheckStartsOpensNoGate(t *testing.T) {
	p := newPool(t)
	p.create(step("a", gate("g")), step("b"))
	c := connectMCP(t, p.inProcesses("LONGHAUL_CHILD=1"), "asks")
	c.call("advance")
	assert.Equal(t, task.ErrForbidden, c.call("approve", `"gate_id":"g","decision":"Approve"`).Code)
}

func TestMCPProgressArrivesWhileChecksRun(t *testing.T) {
	p := newPool(t)
	signals := testenv.NewDir(t)
	await := func(name string) string { return "until test -f " + signals.Join(name) + "; do sleep 0.01; done" }
	p.create(step("a", check(await("first"), await("second"))))
	c := connectMCP(t, p, "mute").start("verify")
	var last float64
	for _, name := range []string{"first", "second"} {
		for message := ""; message != await(name); {
			e := c.next()
			require.Greater(t, e.Progress, last, "%+v", e)
			last, message = e.Progress, e.Message
		}
		signals.Write(name, "")
	}
	r, _ := c.result()
	assert.True(t, r.Passed, r.raw)
}

// endlessCheck makes a task whose check writes its process id to pid, and waits.
func endlessCheck(p pool) testenv.Dir {
	d := testenv.NewDir(p.T)
	p.create(step("a", check(fmt.Sprintf("cd %s; echo $$ > new; mv new pid; exec sleep 120", d.Path))))
	return d
}

func TestMCPCancellationEndsTheCheck(t *testing.T) {
	p := newPool(t)
	d := endlessCheck(p)
	c := connectMCP(t, p, "mute")
	require.Positive(t, c.start("verify").next().Progress)
	d.Await("pid")
	e := c.order("cancel").next()
	for e.Progress > 0 {
		e = c.next()
	}
	assert.Contains(t, e.Error, "cancelled by the user")
	require.Eventually(t, func() bool { return !d.Alive("pid") }, time.Minute, 5*time.Millisecond)
	assert.Equal(t, "sag_task_verify", c.call("advance").Next, "the server goes on, and nothing was proved")
}

func TestMCPServerEndsItsChecksWhenItStops(t *testing.T) {
	for name, stop := range map[string]func(*exec.Cmd, io.Closer) error{
		"end of input": func(_ *exec.Cmd, stdin io.Closer) error { return stdin.Close() },
		"SIGTERM":      func(cmd *exec.Cmd, _ io.Closer) error { return cmd.Process.Signal(syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			d := endlessCheck(p)
			cmd := p.command("mcp")
			stdin, err := cmd.StdinPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			_, err = io.WriteString(stdin, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"sag_task_verify"}}
`)
			require.NoError(t, err)
			d.Await("pid")
			require.NoError(t, stop(cmd, stdin))
			assert.Eventually(t, func() bool { return !d.Alive("pid") }, time.Minute, 5*time.Millisecond)
			require.NoError(t, cmd.Wait())
		})
	}
}
