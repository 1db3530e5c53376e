package orchestratetest_test

import (
	"testing"

	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/orchestrate/orchestratetest"
	"github.com/longhaul/longhaul/task/tasktest"
)

func TestTheFakeConforms(t *testing.T) {
	orchestratetest.TestWorktrees(t, func(*testing.T) orchestratetest.Fixture {
		workspace := &tasktest.Workspace{}
		return orchestratetest.Fixture{
			Worktrees: orchestratetest.NewWorktrees(workspace), ID: orchestrate.RepoID{TaskID: "t"}, Repo: workspace.Own("t"),
			Write: func(dir, path, content string) { workspace.Workdir(dir).Write(path, content) },
			Read:  func(dir, path string) string { return workspace.Workdir(dir).Files()[path] },
		}
	})
}
