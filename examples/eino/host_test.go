package einohost

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/schema"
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
	t.Run("whole", func(t *testing.T) { goThroughAStep(t, newChat(t, nil, false)) })
	t.Run("streamed", func(t *testing.T) { goThroughAStep(t, newChat(t, nil, true)) })
}

func goThroughAStep(t *testing.T, c *chat) {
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
	c := newChat(t, &local.Options{Plugin: plugin.Options{Workflow: project}}, false)
	c.say("Hello.")
	c.say("Edit main.go.", move{"edit", `{"file": "main.go"}`})

	for _, seen := range c.say("Go on.", move{"sag_task_list", `{}`}) {
		assert.Equal(t, 1, strings.Count(seen.text, "Reminder:"), seen.text)
	}
	assert.NotContains(t, c.say("Thanks.")[0].text, "Reminder:")
}

func TestMistakesDoNotEndTheRun(t *testing.T) {
	seen := newChat(t, nil, false).say("Go.", move{"sag_task_finish", `{}`}, move{"sag_task_create", `{"name": `})
	assert.Contains(t, seen[1].result, `"code":"not_found"`)
	assert.Contains(t, seen[2].result, `"code":"invalid"`)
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

// A move is a tool call that the model will make.
type move struct{ tool, arguments string }

// A prompt is what the model saw in one call.
type prompt struct {
	text   string // of the user's messages, the block among them
	result string // of the latest tool call
}

// A chat is a conversation with a model that makes its moves and then stops.
type chat struct {
	t       *testing.T
	host    *local.Host
	runner  *adk.Runner
	history []*schema.Message
	moves   []move
	seen    []prompt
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
	return "done", c.host.Observe(ctx, session, plugin.Activity{Wrote: []string{in.File}})
}

// say runs one turn of the user's, and returns the prompt of each model call in it.
func (c *chat) say(text string, moves ...move) []prompt {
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
	var p prompt
	for _, m := range messages {
		if m.Role == schema.User {
			p.text += m.Content + "\n"
		}
		if m.Role == schema.Tool {
			p.result = m.Content
		}
	}
	c.seen, c.tools = append(c.seen, p), model.GetCommonOptions(nil, opts...).Tools
	if len(c.moves) == 0 {
		return schema.AssistantMessage("Over to you.", nil), nil
	}
	next := c.moves[0]
	c.moves = c.moves[1:]
	return schema.AssistantMessage("", []schema.ToolCall{{
		ID: fmt.Sprint("call-", len(messages)), Function: schema.FunctionCall{Name: next.tool, Arguments: next.arguments},
	}}), nil
}

func (c *chat) Stream(ctx context.Context, messages []*schema.Message, opts ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	reply, err := c.Generate(ctx, messages, opts...)
	return schema.StreamReaderFromArray([]*schema.Message{reply}), err
}
