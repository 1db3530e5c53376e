package inject_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/inject"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func TestADoubtIsExplainedOnce(t *testing.T) {
	var workspace tasktest.Workspace
	tasks := create(t, memstore.New(), &workspace, plain)
	f := fixture{newInjector(t, tasks, nil), t, tasks}
	workspace.Repo("t").Write(".env", "TOKEN=1")
	_, err := tasks.Advance(t.Context(), task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)

	block := f.block(inject.Turn{Session: "s"})
	assert.Regexp(t, `- Doubt risky_file: .*\.env.* \| To clear it: \w+`, block)
	assert.NotContains(t, block, "- Blocked:")
	assert.Regexp(t, `^\[SagTask\].*\n- Gate: awaiting approval doubt:1.*$`, f.block(inject.Turn{Session: "s"}))
}
