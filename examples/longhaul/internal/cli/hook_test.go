package cli

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func FuzzHook(f *testing.F) {
	root := filepath.Join(f.TempDir(), "pool")
	const definition = "{sag_task_id: t, name: T, phases: [{id: p, name: P, steps: [{id: a, name: A}]}]}"
	require.Zero(f, Main([]string{"--root", root, "create", "-"}, strings.NewReader(definition), &bytes.Buffer{}, &bytes.Buffer{}))
	hosts := []string{"hermes", "claude", "codex", "gemini"}
	for i := range hosts {
		f.Add(uint8(i), []byte(`{"hook_event_name":"UserPromptSubmit","session_id":7,"prompt":["x"]}`))
		f.Add(uint8(i), []byte(`{"hook_event_name":"pre_llm_call","session_id":"../s","extra":{"conversation_history":[{"api_content":"longhaul:0123456789ab"}]}}`))
		f.Add(uint8(i), []byte(`{"hook_event_name":"PostToolUse","tool_name":"apply_patch","tool_input":{"command":"*** Add File: a.go\n"}}`))
	}
	f.Fuzz(func(t *testing.T, host uint8, input []byte) {
		var stdout, stderr bytes.Buffer
		assert.Zero(t, Main([]string{
			"--root", root, "--workflow=false", "hook", hosts[int(host)%len(hosts)],
		}, bytes.NewReader(input), &stdout, &stderr))
		assert.True(t, stdout.Len() == 0 || json.Valid(stdout.Bytes()), "%s", &stdout)
		assert.NotContains(t, stderr.String(), "runtime error")
	})
}
