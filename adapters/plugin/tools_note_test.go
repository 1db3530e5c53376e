package plugin_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func pluginOnFakes(t *testing.T, opts plugin.Options) (_ *plugin.Plugin, call func(tool, arguments string) string) {
	var err error
	opts.Tasks, err = task.NewService(memstore.New(), &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	require.NoError(t, err)
	p, err := plugin.New(&opts)
	require.NoError(t, err)
	return p, func(tool, arguments string) string {
		t.Helper()
		result := p.Call(t.Context(), "sag_task_"+tool, json.RawMessage(arguments), nil)
		require.NoError(t, result.Err)
		return result.String()
	}
}

// numbered returns n objects with ids, for a list.
func numbered(n int, key string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(`{"id":"s%d",%q:"Part %[1]d"}`, i, key)
	}
	return strings.Join(items, ",")
}

func TestANoteOutlivesFiftyStepsAndACompaction(t *testing.T) {
	p, call := pluginOnFakes(t, plugin.Options{})
	turn := func(turn plugin.Turn) string {
		turn.Session = "chat"
		block, err := p.Context(t.Context(), turn)
		require.NoError(t, err)
		return block
	}
	call("create", `{"sag_task_id":"t","name":"T","description":"For the shop","phases":[{"id":"p","name":"P","steps":[`+numbered(50, "name")+`]}]}`)
	assert.Contains(t, call("note", `{"text":"Never touch billing"}`), `"notes":[{"id":"n1","text":"Never touch billing"}]`)
	for range 49 {
		block := turn(plugin.Turn{})
		require.Contains(t, block, "Never touch billing")
		require.Contains(t, block, "For the shop")
		require.NotContains(t, turn(plugin.Turn{}), "\n", "a steady turn is one line")
		call("advance", `{}`)
	}
	short := turn(plugin.Turn{Reset: true, Budget: 330})
	assert.Contains(t, short, "Never touch billing")
	assert.Regexp(t, `Omitted for space: \d+ rules`, short, "notes outrank the rules")
	call("plan", `{"subtasks":[{"id":"x","title":"X"}]}`)
	assert.Contains(t, call("dispatch", `{}`), "Never touch billing")

	call("note", `{"remove":"n1"}`)
	assert.Contains(t, turn(plugin.Turn{}), "Note n1 is removed")
	assert.NotContains(t, turn(plugin.Turn{}), "Note")
}

func TestResultsKeepToABudgetAndCountWhatIsLeftOut(t *testing.T) {
	_, call := pluginOnFakes(t, plugin.Options{MaxResult: 4000})
	call("create", `{"sag_task_id":"t","name":"T","description":"`+strings.Repeat("長い", 5000)+`","phases":[{"id":"p","name":"P","steps":[{"id":"a","name":"A"}]}]}`)
	call("plan", `{"subtasks":[`+numbered(1000, "title")+`]}`)
	call("plan_update", `{"subtask_id":"s0","status":"done"}`)
	result := call("status", `{}`)
	var status struct {
		Root     string `json:"task_root"`
		Subtasks []struct{ ID string }
		Omitted  map[string]int
	}
	require.NoError(t, json.Unmarshal([]byte(result), &status))
	assert.LessOrEqual(t, len(result), 4000)
	assert.Equal(t, 1000, len(status.Subtasks)+status.Omitted["subtasks"])
	assert.Positive(t, status.Omitted["description_bytes"])
	assert.Equal(t, "s1", status.Subtasks[0].ID, "open ones come first")
	assert.Equal(t, "/pool/t", status.Root)
}
