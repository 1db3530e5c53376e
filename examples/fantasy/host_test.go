package fantasyhost

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"charm.land/fantasy"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/workflow"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const definition = `{"sag_task_id": "release", "name": "Release", "phases": [{"id": "work", "name": "Work", "steps": [
	{"id": "build", "name": "Build", "verification": {"commands": ["expr 6 + 36"]}, "gate": {"id": "ship", "question": "Ship it?"}},
	{"id": "announce", "name": "Announce"}
]}]}`

func TestAStepGoesThroughARefusalAVerificationAndAGate(t *testing.T) {
	c := newChat(t, nil)
	seen := c.say("Make the release.",
		move{"sag_task_create", definition},
		move{"sag_task_advance", `{}`},
		move{"sag_task_verify", `{}`},
		move{"sag_task_advance", `{}`},
		move{"sag_task_approve", `{"gate_id": "ship", "decision": "Approve"}`},
	)
	assert.Contains(t, seen[2].result, `"kind":"unverified"`)
	assert.Contains(t, seen[3].result, `"stdout":"42`)
	assert.Contains(t, seen[4].result, `"kind":"gate"`)
	assert.Contains(t, seen[5].result, `"code":"forbidden"`)

	_, err := c.host.Tasks.Decide(t.Context(), task.DecideRequest{
		GateID: "ship", Verdict: task.Approve, Actor: task.Actor{By: "Ada", Via: "test"},
	})
	require.NoError(t, err)
	seen = append(seen, c.say("I approved it.")...)

	assert.NotContains(t, seen[0].text, "[SagTask]", "there is no task yet")
	for i, want := range []string{"verify=pending", "verify=pending", "verify=passed", "Ship it?", "Ship it?", "step=announce"} {
		text := seen[i+1].text
		assert.Equal(t, 1, strings.Count(text, "[SagTask]"), "blocks in:\n%s", text)
		assert.Contains(t, text, want)
		assert.Contains(t, text, "Make the release.", "the history is kept")
	}
	assert.Equal(t, seen[1].text, seen[2].text, "a block stands alone, even if nothing has changed")
}

func TestTheReminderLastsForOneTurnOfTheUsers(t *testing.T) {
	project, err := workflow.New(fstest.MapFS{"TODO.md": {Data: []byte("- [ ] Release\n")}}, nil)
	require.NoError(t, err)
	c := newChat(t, &local.Options{Plugin: plugin.Options{Workflow: project}})
	c.say("Hello.")
	c.say("Edit main.go.", move{"edit", `{"file": "main.go"}`})

	for _, seen := range c.say("Go on.", move{"sag_task_list", `{}`}) {
		assert.Equal(t, 1, strings.Count(seen.text, "Reminder:"), seen.text)
	}
	assert.NotContains(t, c.say("Thanks.")[0].text, "Reminder:")
}

func TestMistakesDoNotEndTheRun(t *testing.T) {
	seen := newChat(t, nil).say("Go.", move{"sag_task_finish", `{}`}, move{"sag_task_create", `{}`})
	assert.Contains(t, seen[1].result, "tool not found")
	assert.Contains(t, seen[2].result, "missing required parameter")
}

func TestTheModelSeesEverySchema(t *testing.T) {
	type parameters struct {
		Properties map[string]any
		Required   []string
	}
	c := newChat(t, nil)
	c.say("Hello.")
	definitions, err := c.host.Tools(plugin.Anthropic)
	require.NoError(t, err)
	require.Len(t, c.tools, 1+len(definitions))
	for i, d := range definitions {
		tool := c.tools[1+i].(fantasy.FunctionTool) // after edit
		sent, err := json.Marshal(tool.InputSchema)
		require.NoError(t, err)
		var want, got parameters
		require.NoError(t, json.Unmarshal(d.Schema, &want))
		require.NoError(t, json.Unmarshal(sent, &got))
		assert.Equal(t, d.Name, tool.Name)
		assert.Empty(t, cmp.Diff(want, got, cmpopts.EquateEmpty()), d.Name)
		assert.NotContains(t, string(sent), ":null", d.Name)
	}
}

const session = "chat"

// A move is a tool call that the model will make.
type move struct{ tool, arguments string }

// A prompt is what the model saw in one call.
type prompt struct {
	text   string // of the user's messages, the block among them
	result string // of the latest tool call
}

// A chat is a conversation with a model that makes its moves and then stops.
type chat struct {
	fantasy.LanguageModel // of which an agent's Generate needs only Generate

	t       *testing.T
	host    *local.Host
	agent   fantasy.Agent
	history []fantasy.Message
	moves   []move
	seen    []prompt
	tools   []fantasy.Tool
}

func newChat(t *testing.T, opts *local.Options) *chat {
	host, err := local.Open(t.TempDir(), opts)
	require.NoError(t, err)
	c := &chat{t: t, host: host}
	c.agent, err = NewAgent(c, host.Plugin, session, fantasy.NewAgentTool("edit", "Edit a file.", c.edit))
	require.NoError(t, err)
	return c
}

type editInput struct {
	File string `json:"file"`
}

// edit is a tool of the host's own, which reports what it does to the workflow.
func (c *chat) edit(ctx context.Context, in editInput, _ fantasy.ToolCall) (fantasy.ToolResponse, error) {
	return fantasy.NewTextResponse("done"), c.host.Observe(ctx, session, plugin.Activity{Wrote: []string{in.File}})
}

// say runs one turn of the user's, and returns the prompt of each model call in it.
func (c *chat) say(text string, moves ...move) []prompt {
	c.moves, c.seen = moves, nil
	result, err := c.agent.Generate(c.t.Context(), fantasy.AgentCall{Messages: c.history, Prompt: text})
	require.NoError(c.t, err)
	c.history = append(c.history, fantasy.NewUserMessage(text))
	for _, step := range result.Steps {
		c.history = append(c.history, step.Messages...)
	}
	require.Len(c.t, c.seen, len(moves)+1)
	return c.seen
}

func (c *chat) Generate(_ context.Context, call fantasy.Call) (*fantasy.Response, error) {
	var p prompt
	for _, m := range call.Prompt {
		if m.Role == fantasy.MessageRoleUser {
			p.text += textOf(m) + "\n"
		}
		if m.Role == fantasy.MessageRoleTool {
			switch output := m.Content[0].(fantasy.ToolResultPart).Output.(type) {
			case fantasy.ToolResultOutputContentText:
				p.result = output.Text
			case fantasy.ToolResultOutputContentError:
				p.result = output.Error.Error()
			}
		}
	}
	c.seen, c.tools = append(c.seen, p), call.Tools
	if len(c.moves) == 0 {
		reply := fantasy.TextContent{Text: "Over to you."}
		return &fantasy.Response{Content: fantasy.ResponseContent{reply}, FinishReason: fantasy.FinishReasonStop}, nil
	}
	reply := fantasy.ToolCallContent{ToolCallID: fmt.Sprint("call-", len(call.Prompt)), ToolName: c.moves[0].tool, Input: c.moves[0].arguments}
	c.moves = c.moves[1:]
	return &fantasy.Response{Content: fantasy.ResponseContent{reply}, FinishReason: fantasy.FinishReasonToolCalls}, nil
}
