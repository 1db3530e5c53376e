package fantasyhost

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"charm.land/fantasy"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/testrig/scenario"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestAStepGoesThroughARefusalAVerificationAndAGate(t *testing.T) {
	c := newChat(t, nil)
	scenario.GatedStep(t, c.host.Tasks, c.say)
}

func TestTheReminderLastsForOneTurnOfTheUsers(t *testing.T) {
	scenario.Reminder(t, func(opts *local.Options) scenario.Say { return newChat(t, opts).say })
}

func TestMistakesDoNotEndTheRun(t *testing.T) {
	seen := newChat(t, nil).say("Go.", scenario.Call("sag_task_finish", `{}`), scenario.Call("sag_task_create", `{}`))
	assert.Contains(t, seen[1].Result, "tool not found")
	assert.Contains(t, seen[2].Result, "missing required parameter")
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

// A chat is a conversation with a model that makes its moves and then stops.
type chat struct {
	fantasy.LanguageModel // of which an agent's Generate needs only Generate

	t       *testing.T
	host    *local.Host
	agent   fantasy.Agent
	history []fantasy.Message
	moves   []scenario.Move
	seen    []scenario.Prompt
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
	return fantasy.NewTextResponse("done"), c.host.Observe(ctx, session, plugin.ToolUse{Wrote: []string{in.File}})
}

func (c *chat) say(text string, moves ...scenario.Move) []scenario.Prompt {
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
	var p scenario.Prompt
	for _, m := range call.Prompt {
		if m.Role == fantasy.MessageRoleUser {
			p.Text += textOf(m) + "\n"
		}
		if m.Role == fantasy.MessageRoleTool {
			switch output := m.Content[0].(fantasy.ToolResultPart).Output.(type) {
			case fantasy.ToolResultOutputContentText:
				p.Result = output.Text
			case fantasy.ToolResultOutputContentError:
				p.Result = output.Error.Error()
			}
		}
	}
	c.seen, c.tools = append(c.seen, p), call.Tools
	if len(c.moves) == 0 {
		reply := fantasy.TextContent{Text: "Over to you."}
		return &fantasy.Response{Content: fantasy.ResponseContent{reply}, FinishReason: fantasy.FinishReasonStop}, nil
	}
	reply := fantasy.ToolCallContent{ToolCallID: fmt.Sprint("call-", len(call.Prompt)), ToolName: c.moves[0].Tool, Input: c.moves[0].Arguments}
	c.moves = c.moves[1:]
	return &fantasy.Response{Content: fantasy.ResponseContent{reply}, FinishReason: fantasy.FinishReasonToolCalls}, nil
}
