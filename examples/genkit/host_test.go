package genkithost

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/genkit"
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

func TestArgumentsThatMissTheSchemaDoNotEndTheRun(t *testing.T) {
	seen := newChat(t, nil).say("Go.",
		move{"sag_task_create", `{"phases": 3}`},
		move{"sag_task_create", strings.Replace(definition, "sag_task_id", "task_id", 1)},
		move{"sag_task_status", `null`},
	)
	assert.Contains(t, seen[1].result, `"code":"invalid"`)
	assert.Contains(t, seen[2].result, `"ok":true`)
	assert.Contains(t, seen[3].result, `"ok":true`)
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
	genkit  *genkit.Genkit
	options []ai.GenerateOption
	history []*ai.Message
	moves   []move
	seen    []prompt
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
	return "done", c.host.Observe(ctx, session, plugin.Activity{Wrote: []string{in.File}})
}

// say runs one turn of the user's, and returns the prompt of each model call in it.
func (c *chat) say(text string, moves ...move) []prompt {
	c.moves, c.seen = moves, nil
	c.history = append(c.history, ai.NewUserTextMessage(text))
	resp, err := genkit.Generate(c.t.Context(), c.genkit, append(c.options, ai.WithMessages(c.history...))...)
	require.NoError(c.t, err)
	c.history = resp.History()
	require.Len(c.t, c.seen, len(moves)+1)
	return c.seen
}

func (c *chat) generate(_ context.Context, req *ai.ModelRequest, _ ai.ModelStreamCallback) (*ai.ModelResponse, error) {
	var p prompt
	for _, m := range req.Messages {
		if m.Role == ai.RoleUser {
			p.text += m.Text() + "\n"
		}
		if m.Role == ai.RoleTool {
			result, err := json.Marshal(m.Content[0].ToolResponse.Output)
			require.NoError(c.t, err)
			p.result = string(result)
		}
	}
	c.seen, c.tools = append(c.seen, p), req.Tools
	reply := ai.NewTextPart("Over to you.")
	if len(c.moves) > 0 {
		call := &ai.ToolRequest{Name: c.moves[0].tool}
		require.NoError(c.t, json.Unmarshal([]byte(c.moves[0].arguments), &call.Input))
		reply, c.moves = ai.NewToolRequestPart(call), c.moves[1:]
	}
	return &ai.ModelResponse{Request: req, Message: ai.NewModelMessage(reply), FinishReason: ai.FinishReasonStop}, nil
}
