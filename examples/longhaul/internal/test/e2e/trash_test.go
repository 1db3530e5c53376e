package e2e

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestIgnoredWorkOutlivesItsWorkTreeAndIsNamed(t *testing.T) {
	m := newTeam(t, ".gitignore", "lib/\nbuild/\n", ".longhaul.yaml",
		`verification: {setup: ['mkdir -p build && echo setup > build/deps'], commands: ['echo check > build/report']}`)
	m.project.Script(".git/hooks/pre-push", "echo hook > build/pushed")
	m, _ = m.withRemote()
	tree := m.begin("t", step("a"), step("b"))
	m.ok("plan", `"subtasks":[{"id":"x","title":"X"},{"id":"y","title":"Y"}]`)
	for _, subtask := range []string{"x", "y"} {
		var dispatched struct {
			Path string `json:"worktree_path"`
		}
		require.NoError(t, json.Unmarshal([]byte(m.ok("dispatch", member("subtask_id", subtask), `"use_worktree":true`).raw), &dispatched))
		worktree := testenv.Dir{T: t, Path: dispatched.Path}
		worktree.Write(subtask, "work")
		worktree.Write("build/"+subtask+".md", "by "+subtask)
	}
	assert.Contains(t, m.ok("plan_update", `"subtask_id":"x","status":"done"`).raw, "did not land: build/x.md;")
	assert.Contains(t, m.run("waive", "t", "--reason", "Enough").stderr, "did not land: build/y.md;")

	tree.Write("src/main.sh", "work")
	tree.Write("src/lib/util.sh", "by the agent")
	m.closeStep("t")
	m.do("land", "t")
	require.True(t, tree.Exists("build/pushed"))
	assert.Contains(t, m.do("gc", "--dry-run"), "to the trash: src/lib/util.sh\n")
	assert.Regexp(t, `moved ignored files to the trash at \S+: src/lib/util.sh\n`, m.do("gc")+"\n")
	assert.NoDirExists(t, tree.Path)
	kept := slices.Collect(maps.Values(m.Sub(".longhaul/trash/t").Files()))
	assert.ElementsMatch(t, []string{"by x", "by y", "by the agent"}, kept)
}
