package plugin_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/doubt"
)

func TestAModelLearnsWhatHoldsItsStep(t *testing.T) {
	var asked plugin.Question
	f := newFixture(t, plugin.Options{Approver: func(_ context.Context, q plugin.Question) (plugin.Answer, error) {
		asked = q
		return plugin.Answer{Verdict: task.Approve}, nil
	}})
	round := func() string {
		message, err := f.Unfinished(t.Context(), "s")
		require.NoError(t, err)
		return message
	}
	f.call("create", `{"sag_task_id":"t","name":"T","description":"Add tea","phases":[{"id":"p","name":"P","steps":[{"id":"a","name":"A"}]}]}`)
	require.NoError(t, f.Observe(t.Context(), "s", plugin.ToolUse{WorkedOnTask: true}))
	f.repo.Write(".env", "TOKEN=1")
	for _, tool := range []string{"advance", "status"} {
		var result struct {
			Doubts  []doubt.Doubt
			Pending []string `json:"pending_gates"`
		}
		require.NoError(t, json.Unmarshal([]byte(f.call(tool, `{}`)), &result))
		require.Len(t, result.Doubts, 1, tool)
		assert.Equal(t, []string{".env"}, result.Doubts[0].Files)
		assert.NotEmpty(t, result.Doubts[0].Fix)
		assert.Equal(t, []string{"doubt:1"}, result.Pending)
	}
	assert.Empty(t, round(), "the doubt waits for a person")

	f.repo.Write("work", "more")
	assert.NotEmpty(t, round(), "nobody can approve a doubt about other content")

	f.call("advance", `{}`)
	assert.Contains(t, f.call("approve", `{"gate_id":"doubt:2","decision":"Approve"}`), `"ok":true`)
	assert.Equal(t, "Add tea", asked.Grounds.Request)
	require.Len(t, asked.Grounds.Held, 1)
	assert.Empty(t, asked.Grounds.Cautions, "a doubt is shown once")
}
