// Package scenario holds the conversations that every framework example must get through.
package scenario

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/workflow"
)

// Definition is a task whose first step has a check and a gate.
const Definition = `{"sag_task_id": "release", "name": "Release", "phases": [{"id": "work", "name": "Work", "steps": [
	{"id": "build", "name": "Build", "verification": {"commands": ["expr 6 + 36"]}, "gate": {"id": "ship", "question": "Ship it?"}},
	{"id": "announce", "name": "Announce"}
]}]}`

// A Move is a tool call that the model will make.
type Move struct{ Tool, Arguments string }

// Call returns a Move.
func Call(tool, arguments string) Move { return Move{tool, arguments} }

// A Prompt is what the model saw in one call.
type Prompt struct {
	Text   string // of the user's messages, the block among them
	Result string // of the latest tool call
}

// Say runs one turn of the user's, and returns the prompt of each model call in it.
type Say func(text string, moves ...Move) []Prompt

// GatedStep goes through a refusal, a verification and a gate, with one block in each prompt.
func GatedStep(t *testing.T, tasks *task.Service, say Say) {
	seen := say("Make the release.",
		Call("sag_task_create", Definition),
		Call("sag_task_advance", `{}`),
		Call("sag_task_verify", `{}`),
		Call("sag_task_advance", `{}`),
		Call("sag_task_approve", `{"gate_id": "ship", "decision": "Approve"}`),
	)
	assert.Contains(t, seen[2].Result, `"kind":"unverified"`)
	assert.Contains(t, seen[3].Result, `"stdout":"42`)
	assert.Contains(t, seen[4].Result, `"kind":"gate"`)
	assert.Contains(t, seen[5].Result, `"code":"forbidden"`)

	_, err := tasks.Decide(t.Context(), task.DecideRequest{
		GateID: "ship", Verdict: task.Approve, Actor: task.Actor{By: "user", Via: "test"},
	})
	require.NoError(t, err)
	seen = append(seen, say("I approved it.")...)

	assert.NotContains(t, seen[0].Text, "[SagTask]", "there is no task yet")
	for i, want := range []string{"verify=pending", "verify=pending", "verify=passed", "Ship it?", "Ship it?", "step=announce"} {
		text := seen[i+1].Text
		assert.Equal(t, 1, strings.Count(text, "[SagTask]"), "blocks in:\n%s", text)
		assert.Contains(t, text, want)
		assert.Contains(t, text, "Make the release.", "the history is kept")
	}
	assert.Equal(t, seen[1].Text, seen[2].Text, "a block stands alone, even if nothing has changed")
}

// Reminder checks that the reminder lasts for one turn of the user's. The chat
// that open starts must have a tool, edit, that reports the file it writes.
func Reminder(t *testing.T, open func(*local.Options) Say) {
	project, err := workflow.New(fstest.MapFS{"TODO.md": {Data: []byte("- [ ] Release\n")}}, nil)
	require.NoError(t, err)
	say := open(&local.Options{Plugin: plugin.Options{Workflow: project}})
	say("Hello.")
	say("Edit main.go.", Call("edit", `{"file": "main.go"}`))

	for _, seen := range say("Go on.", Call("sag_task_list", `{}`)) {
		assert.Equal(t, 1, strings.Count(seen.Text, "Reminder:"), seen.Text)
	}
	assert.NotContains(t, say("Thanks.")[0].Text, "Reminder:")
}
