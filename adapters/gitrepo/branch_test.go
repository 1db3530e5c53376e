package gitrepo

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/shell"
	"github.com/longhaul/longhaul/internal/testrig/standin"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func project(t *testing.T) tasktest.ProjectFixture {
	t.Parallel()
	dir := testenv.NewRepo(t, "README", "")
	dir.Git("branch", "--move", "main")
	return tasktest.ProjectFixture{
		Workspace: workspace(t, true), Dir: dir.Path,
		Write: func(dir, path, content string) { testenv.Dir{T: t, Path: dir}.Write(path, content) },
		Read:  func(dir, path string) string { return testenv.Dir{T: t, Path: dir}.Read(path) },
	}
}

func TestBrancherConformance(t *testing.T) {
	t.Parallel()
	tasktest.TestBrancher(t, project)
}

func TestHistoryConformance(t *testing.T) {
	f := project(t)
	history, err := OpenHistory(f.Dir, shell.New(nil))
	require.NoError(t, err)
	tasktest.TestHistory(t, f, history)
}

func TestGitHubConformance(t *testing.T) {
	gh := standin.NewGH(t)
	t.Setenv("PATH", gh.Path+string(os.PathListSeparator)+os.Getenv("PATH"))
	tasktest.TestForge(t, GitHub{}, gh.Path, func(_ string, state task.PullRequestState) { gh.SetState(state) })
}
