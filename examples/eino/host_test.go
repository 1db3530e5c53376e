package einohost

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/testrig/scenario"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestAStepGoesThroughARefusalAVerificationAndAGate(t *testing.T) {
	t.Run("whole", func(t *testing.T) { goThroughAStep(t, newChat(t, nil, false)) })
	t.Run("streamed", func(t *testing.T) { goThroughAStep(t, newChat(t, nil, true)) })
}

func goThroughAStep(t *testing.T, c *chat) {
	scenario.GatedStep(t, c.host.Tasks, c.say)
}

func TestTheReminderLastsForOneTurnOfTheUsers(t *testing.T) {
	scenario.Reminder(t, func(opts *local.Options) scenario.Say { return newChat(t, opts, false).say })
}

func TestMistakesDoNotEndTheRun(t *testing.T) {
	seen := newChat(t, nil, false).say("Go.", scenario.Call("sag_task_finish", `{}`), scenario.Call("sag_task_create", `{"name": `))
	assert.Contains(t, seen[1].Result, `"code":"not_found"`)
	assert.Contains(t, seen[2].Result, `"code":"invalid"`)
}

func TestTheModelSeesEverySchema(t *testing.T) {
	c := newChat(t, nil, false)
	c.say("Hello.")
	want, err := c.host.Tools(plugin.Anthropic)
	require.NoError(t, err)
	require.Len(t, c.tools, 1+len(want))
	for i, tool := range c.tools[1:] { // after edit
		parameters, err := tool.ToJSONSchema()
		require.NoError(t, err)
		got, err := parameters.MarshalJSON()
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
	runner  *adk.Runner
	history []*schema.Message
	moves   []scenario.Move
	seen    []scenario.Prompt
	tools   []*schema.ToolInfo
}

func newChat(t *testing.T, opts *local.Options, streaming bool) *chat {
	host, err := local.Open(t.TempDir(), opts)
	require.NoError(t, err)
	c := &chat{t: t, host: host}
	edit, err := utils.InferTool("edit", "Edit a file.", c.edit)
	require.NoError(t, err)
	agent, err := NewAgent(t.Context(), c, host.Plugin, session, edit)
	require.NoError(t, err)
	c.runner = adk.NewRunner(t.Context(), adk.RunnerConfig{Agent: agent, EnableStreaming: streaming})
	return c
}

type editInput struct {
	File string `json:"file"`
}

// edit is a tool of the host's own, which reports what it does to the workflow.
func (c *chat) edit(ctx context.Context, in editInput) (string, error) {
	return "done", c.host.Observe(ctx, session, plugin.ToolUse{Wrote: []string{in.File}})
}

func (c *chat) say(text string, moves ...scenario.Move) []scenario.Prompt {
	c.moves, c.seen = moves, nil
	c.history = append(c.history, schema.UserMessage(text))
	events := c.runner.Run(c.t.Context(), slices.Clone(c.history))
	for event, ok := events.Next(); ok; event, ok = events.Next() {
		require.NoError(c.t, event.Err)
		message, err := event.Output.MessageOutput.GetMessage()
		require.NoError(c.t, err)
		c.history = append(c.history, message)
	}
	require.Len(c.t, c.seen, len(moves)+1)
	return c.seen
}

func (c *chat) Generate(_ context.Context, messages []*schema.Message, opts ...model.Option) (*schema.Message, error) {
	var p scenario.Prompt
	for _, m := range messages {
		if m.Role == schema.User {
			p.Text += m.Content + "\n"
		}
		if m.Role == schema.Tool {
			p.Result = m.Content
		}
	}
	c.seen, c.tools = append(c.seen, p), model.GetCommonOptions(nil, opts...).Tools
	if len(c.moves) == 0 {
		return schema.AssistantMessage("Over to you.", nil), nil
	}
	next := c.moves[0]
	c.moves = c.moves[1:]
	return schema.AssistantMessage("", []schema.ToolCall{{
		ID: fmt.Sprint("call-", len(messages)), Function: schema.FunctionCall{Name: next.Tool, Arguments: next.Arguments},
	}}), nil
}

func (c *chat) Stream(ctx context.Context, messages []*schema.Message, opts ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	reply, err := c.Generate(ctx, messages, opts...)
	return schema.StreamReaderFromArray([]*schema.Message{reply}), err
}
