package parcel

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/worktree"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// Each case returns a carrier and a checkout for each of two machines. Only the first checkout exists.
var machines = map[string]func(t *testing.T) (here, there Carrier, from, to testenv.Dir){
	"a task's own repository": func(t *testing.T) (here, there Carrier, from, to testenv.Dir) {
		remotes, err := AtURL(filepath.Join(t.TempDir(), "{id}.git"), git.Find(nil))
		require.NoError(t, err)
		return remotes.Carrier(), remotes.Carrier(), testenv.NewRepo(t), testenv.NewDir(t).Sub("t")
	},
	"a branch of a project": func(t *testing.T) (here, there Carrier, from, to testenv.Dir) {
		origin := testenv.NewRepo(t)
		clone := func() worktree.Owner {
			project := testenv.NewDir(t)
			project.Git("clone", "--quiet", origin.Path, ".")
			return worktree.Owner{
				RepoID: orchestrate.RepoID{TaskID: "t", Workdir: project.Path, BaseBranch: "origin/trunk"},
				Pool:   git.Pool{Dir: t.TempDir(), Git: git.Find(nil)},
			}
		}
		first, second := clone(), clone()
		w, err := first.OnBranch("work")
		require.NoError(t, err)
		_, _, err = w.Ensure(t.Context(), origin.Git("rev-parse", "HEAD"))
		require.NoError(t, err)
		return ForProject(first), ForProject(second), testenv.Dir{T: t, Path: w.Dir()}, testenv.Dir{T: t, Path: second.Location().Dir}
	},
}

func TestWorkTravelsAndIsWithdrawn(t *testing.T) {
	for name, setUp := range machines {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			here, there, from, to := setUp(t)
			from.Write("committed", "1")
			from.CommitAll("work")
			from.Write("uncommitted", "2")
			p, err := here.Pack(t.Context(), "t", from.Path, nil)
			require.NoError(t, err)
			p.Series, p.Serial = "series", 1
			require.NoError(t, here.Publish(t.Context(), "t", from.Path, p))

			_, err = there.Unpack(t.Context(), "t", to.Path, "work", p, nil)
			require.NoError(t, err)
			assert.Equal(t, from.Git("rev-parse", "HEAD"), to.Git("rev-parse", "HEAD"))
			assert.Equal(t, "?? uncommitted", to.Git("status", "--porcelain"))

			to.Write("uncommitted", "never published")
			_, err = there.Discard(t.Context(), "t", to.Path, "work", false)
			require.ErrorIs(t, err, task.ErrConflict)

			published, err := there.Publications(t.Context(), "t", to.Path, p.Series)
			require.NoError(t, err)
			assert.Len(t, published, len(p.Tips()))
			require.NoError(t, there.Withdraw(t.Context(), "t", to.Path, published))
			published, err = here.Publications(t.Context(), "t", from.Path, p.Series)
			require.NoError(t, err)
			assert.Empty(t, published)
		})
	}
}

func TestGitHubsURLFollowsTheProtocolOfGH(t *testing.T) {
	bin := testenv.NewDir(t)
	t.Setenv("PATH", bin.Path+string(os.PathListSeparator)+os.Getenv("PATH"))
	for protocol, want := range map[string]string{"https": "https://github.com/ada/t.git", "ssh": "git@github.com:ada/t.git"} {
		bin.Script("gh", `[ "$*" = "config get git_protocol --host github.com" ] && echo `+protocol)
		remotes, err := OnGitHub("ada", git.Find(nil))
		require.NoError(t, err)
		assert.Equal(t, want, remotes.urlOf(t.Context(), "t"))
	}
}
