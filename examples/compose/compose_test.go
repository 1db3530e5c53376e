package main

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

const allowed = "go test ./..."

func TestAnAllowedCheckAndAPersonCloseTheStep(t *testing.T) {
	h := newHost(t, allowed)
	h.shell.On(allowed, tasktest.Reply{ExitCode: 1}, tasktest.Reply{})
	files := h.workspace.Repo("parser")

	files.Write("lexer.go", "wrong")
	h.call("sag_task_verify", `{}`)
	assert.Contains(t, h.call("sag_task_advance", `{}`), `"kind":"failed"`)

	files.Write("lexer.go", "right")
	h.call("sag_task_verify", `{}`)
	assert.Contains(t, h.call("sag_task_advance", `{}`), `"kind":"gate"`)
	assert.NotContains(t, files.Committed(), "lexer.go")

	assert.Contains(t, h.call("sag_task_approve", `{"gate_id": "ship", "decision": "Approve"}`), `"ok":true`)
	assert.Equal(t, []string{"ship"}, h.asked)
	assert.Equal(t, "right", files.Committed()["lexer.go"])
}

func TestAnyOtherCheckNeverReachesTheShell(t *testing.T) {
	for _, check := range []string{"true", allowed + " || true"} {
		t.Run(check, func(t *testing.T) {
			h := newHost(t, check)
			h.shell.On(check)

			refusal := h.call("sag_task_verify", `{}`)
			assert.Contains(t, refusal, `"code":"forbidden"`)
			assert.Contains(t, refusal, "amend the step")
			assert.Empty(t, h.shell.Calls())
			assert.Contains(t, h.call("sag_task_advance", `{}`), `"kind":"unverified"`)
		})
	}
}

func TestTheModelIsToldOfTheTaskAndTheProject(t *testing.T) {
	h := newHost(t, allowed)

	block, err := h.plugin.Context(t.Context(), plugin.Turn{Transient: true})
	require.NoError(t, err)
	assert.Contains(t, block, "task=parser")

	system, err := h.plugin.SystemPrompt(t.Context())
	require.NoError(t, err)
	assert.Contains(t, system.String(), "Write the lexer")
}

// A host is the plugin on fakes, with a person who approves everything.
type host struct {
	t         *testing.T
	plugin    *plugin.Plugin
	workspace tasktest.Workspace
	shell     tasktest.Runner
	asked     []string
}

// newHost returns a host with a task whose one step has the given check and a gate.
func newHost(t *testing.T, check string) *host {
	h := &host{t: t}
	var err error
	h.plugin, err = compose(world{
		Store:     memstore.New(),
		Workspace: &h.workspace,
		Shell:     &h.shell,
		Project:   fstest.MapFS{"TODO.md": {Data: []byte("- [ ] Write the lexer\n")}},
		Ask: func(_ context.Context, q plugin.Question) (plugin.Answer, error) {
			h.asked = append(h.asked, q.ID)
			return plugin.Answer{Verdict: task.Approve}, nil
		},
	}, allowed)
	require.NoError(t, err)
	require.Contains(t, h.call("sag_task_create", fmt.Sprintf(`{"sag_task_id": "parser", "name": "Parser", "phases": [
		{"id": "build", "name": "Build", "steps": [
			{"id": "lexer", "name": "Lexer", "verification": {"commands": [%q]}, "gate": {"id": "ship", "question": "Ship it?"}}
		]}]}`, check)), `"ok":true`)
	return h
}

func (h *host) call(tool, arguments string) string {
	return h.plugin.Call(h.t.Context(), tool, json.RawMessage(arguments), nil).String()
}
