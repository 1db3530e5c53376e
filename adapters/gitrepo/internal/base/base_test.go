package base

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// cloned returns a project, and the bare repository that is its origin.
func cloned(t *testing.T) (project, origin testenv.Dir) {
	project, origin = testenv.NewRepo(t), testenv.NewDir(t)
	origin.Git("clone", "--quiet", "--bare", project.Path, ".")
	project.Git("remote", "add", "origin", origin.Path)
	return project, origin
}

func find(project testenv.Dir, name string) Branch {
	r, err := git.Pool{Dir: project.T.TempDir(), Git: git.Find(nil)}.At(project.Path).Open()
	require.NoError(project.T, err)
	b, err := Find(project.T.Context(), r, name, "")
	require.NoError(project.T, err)
	return b
}

func TestABaseMovesOnlyFromTheCommitsParent(t *testing.T) {
	project, origin := cloned(t)
	project.Git("branch", "idle")
	start := project.Git("rev-parse", "HEAD")
	child := func(message string) repo.Commit {
		return repo.Commit{Parent: start, ID: project.Git("commit-tree", "-p", start, "-m", message, start+"^{tree}")}
	}
	winner, loser := child("winner"), child("loser")
	for _, name := range []string{"trunk", "idle", "origin/trunk"} {
		for _, commit := range []repo.Commit{winner, loser} {
			stale, err := find(project, name).Move(t.Context(), commit)
			require.NoError(t, err, name)
			assert.Equal(t, commit.ID == loser.ID, stale, name)
		}
		fork, behind, err := find(project, name).Fork(t.Context(), loser.ID)
		require.NoError(t, err, name)
		assert.Equal(t, start, fork, name)
		assert.Equal(t, 1, behind, name)
	}
	assert.Equal(t, winner.ID, origin.Git("rev-parse", "trunk"))
}

func TestAFetchIsRetriedOnlyIfItsRefIsBusy(t *testing.T) {
	project, origin := cloned(t)
	attempts := func() (n int) {
		ctx := fault.WithHook(t.Context(), func(name string, do func() error) error {
			if name == "git fetch" {
				n++
			}
			return do()
		})
		_, err := find(project, "origin/trunk").Tip(ctx, true)
		require.ErrorIs(t, err, task.ErrUnavailable)
		return n
	}
	lock := ".git/refs/remotes/origin/trunk.lock"
	if project.Exists(".git/reftable") {
		lock = ".git/reftable/tables.list.lock"
	}
	project.Write(lock, "")
	assert.Equal(t, 3, attempts())
	project.Git("remote", "set-url", "origin", origin.Join("missing-blockchain"))
	assert.Equal(t, 1, attempts())
}
