package genkithost

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/genkit"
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

func TestArgumentsThatMissTheSchemaDoNotEndTheRun(t *testing.T) {
	seen := newChat(t, nil).say("Go.",
		scenario.Call("sag_task_create", `{"phases": 3}`),
		scenario.Call("sag_task_create", strings.Replace(scenario.Definition, "sag_task_id", "task_id", 1)),
		scenario.Call("sag_task_status", `null`),
	)
	assert.Contains(t, seen[1].Result, `"code":"invalid"`)
	assert.Contains(t, seen[2].Result, `"ok":true`)
	assert.Contains(t, seen[3].Result, `"ok":true`)
}

func TestTheModelSeesEverySchemaInOrderOfName(t *testing.T) {
	c := newChat(t, nil)
	c.say("Hello.")
	want, err := c.host.Tools(plugin.Gemini)
	require.NoError(t, err)
	slices.SortFunc(want, func(a, b plugin.Tool) int { return cmp.Compare(a.Name, b.Name) })
	require.Len(t, c.tools, 1+len(want))
	assert.Contains(t, c.tools[0].InputSchema["properties"], "file", "edit keeps its own schema")
	for i, tool := range c.tools[1:] {
		got, err := json.Marshal(tool.InputSchema)
		require.NoError(t, err)
		assert.Equal(t, want[i].Name, tool.Name)
		assert.JSONEq(t, string(want[i].Schema), string(got), tool.Name)
	}
}

const session = "chat"

// A chat is a conversation with a model that makes its moves and then stops.
type chat struct {
	t       *testing.T
	host    *local.Host
	genkit  *genkit.Genkit
	options []ai.GenerateOption
	history []*ai.Message
	moves   []scenario.Move
	seen    []scenario.Prompt
	tools   []*ai.ToolDefinition
}

func newChat(t *testing.T, opts *local.Options) *chat {
	t.Setenv("GENKIT_ENV", "prod") // under dev, Init starts a server
	host, err := local.Open(t.TempDir(), opts)
	require.NoError(t, err)
	c := &chat{t: t, host: host, genkit: genkit.Init(t.Context())}
	c.options, err = Options(host.Plugin, session, ai.NewTool("edit", "Edit a file.", c.edit))
	require.NoError(t, err)
	supports := &ai.ModelSupports{Tools: true, Multiturn: true}
	model := genkit.DefineModel(c.genkit, "test/scripted", &ai.ModelOptions{Supports: supports}, c.generate)
	c.options = append(c.options, ai.WithModel(model))
	return c
}

type editInput struct {
	File string `json:"file"`
}

// edit is a tool of the host's own, which reports what it does to the workflow.
func (c *chat) edit(ctx *ai.ToolContext, in editInput) (string, error) {
	return "done", c.host.Observe(ctx, session, plugin.ToolUse{Wrote: []string{in.File}})
}

func (c *chat) say(text string, moves ...scenario.Move) []scenario.Prompt {
	c.moves, c.seen = moves, nil
	c.history = append(c.history, ai.NewUserTextMessage(text))
	resp, err := genkit.Generate(c.t.Context(), c.genkit, append(c.options, ai.WithMessages(c.history...))...)
	require.NoError(c.t, err)
	c.history = resp.History()
	require.Len(c.t, c.seen, len(moves)+1)
	return c.seen
}

func (c *chat) generate(_ context.Context, req *ai.ModelRequest, _ ai.ModelStreamCallback) (*ai.ModelResponse, error) {
	var p scenario.Prompt
	for _, m := range req.Messages {
		if m.Role == ai.RoleUser {
			p.Text += m.Text() + "\n"
		}
		if m.Role == ai.RoleTool {
			result, err := json.Marshal(m.Content[0].ToolResponse.Output)
			require.NoError(c.t, err)
			p.Result = string(result)
		}
	}
	c.seen, c.tools = append(c.seen, p), req.Tools
	reply := ai.NewTextPart("Over to you.")
	if len(c.moves) > 0 {
		call := &ai.ToolRequest{Name: c.moves[0].Tool}
		require.NoError(c.t, json.Unmarshal([]byte(c.moves[0].Arguments), &call.Input))
		reply, c.moves = ai.NewToolRequestPart(call), c.moves[1:]
	}
	return &ai.ModelResponse{Request: req, Message: ai.NewModelMessage(reply), FinishReason: ai.FinishReasonStop}, nil
}
