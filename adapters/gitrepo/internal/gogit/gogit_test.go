package gogit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func openNew(t *testing.T) (testenv.Dir, Repo) {
	dir := testenv.NewDir(t)
	require.NoError(t, Init(dir.Path))
	l, err := git.Pool{Dir: t.TempDir()}.At(dir.Path).Locate()
	require.NoError(t, err)
	r, err := Open(l)
	require.NoError(t, err)
	return dir, r
}

func TestGitAcceptsWhatGoGitCommits(t *testing.T) {
	dir, r := openNew(t)
	dir.Write(".gitignore", "*.log\n")
	dir.Write("src/code", "code")
	dir.Write("src/debug.log", "")
	content, err := r.Snapshot(t.Context(), nil)
	require.NoError(t, err)
	commit, err := r.Prepare(t.Context(), repo.Commit{Tree: content.Tree, Message: "first\n"})
	require.NoError(t, err)
	require.NoError(t, r.SetBranch(t.Context(), "main", "", commit.ID))
	require.ErrorIs(t, r.SetBranch(t.Context(), "main", "", commit.ID), task.ErrConflict)
	require.NoError(t, r.SetHead(t.Context(), "main"))
	require.NoError(t, r.ResetIndex(t.Context()))
	dir.Git("fsck", "--strict")
	assert.Equal(t, ".gitignore\nsrc/code", dir.Git("ls-tree", "-r", "--name-only", "main"))
	assert.Empty(t, dir.Git("status", "--porcelain"))
}

func TestAHookIsNeverSkipped(t *testing.T) {
	dir, r := openNew(t)
	dir.Script(".git/hooks/commit-msg", "false")
	_, err := r.Prepare(t.Context(), repo.Commit{Message: "first\n"})
	require.ErrorIs(t, err, task.ErrUnsupported)
}
