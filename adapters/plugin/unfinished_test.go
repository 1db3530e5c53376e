package plugin_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/plugin"
)

func TestAnotherRoundIsAskedForOnlyAfterProgress(t *testing.T) {
	f := newFixture(t, plugin.Options{})
	round := func(session string) string {
		message, err := f.Unfinished(t.Context(), session)
		require.NoError(t, err)
		return message
	}
	f.call("create", gatedTask)
	assert.Empty(t, round("s"), "the session has not worked on it")

	require.NoError(t, f.Observe(t.Context(), "s", plugin.ToolUse{WorkedOnTask: true}))
	assert.Contains(t, round("s"), "Step a of task t is still open")
	assert.Empty(t, round("s"), "nothing came of that round")
	assert.Empty(t, round("another"))

	f.repo.Write("work", "more")
	assert.NotEmpty(t, round("s"))

	f.repo.Write("work", "all")
	f.call("advance", `{}`)
	assert.Empty(t, round("s"), "the gate waits for a person")
}
