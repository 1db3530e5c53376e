package checkout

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

// behind returns a checkout, and a child of its HEAD that edits one file and adds an ignored one.
func behind(t *testing.T) (testenv.Dir, Checkout, repo.Commit) {
	t.Parallel()
	dir := testenv.NewRepo(t, ".gitignore", "*.local\n", "edited", "old", "other", "old")
	next := repo.Commit{Parent: dir.Git("rev-parse", "HEAD")}
	dir.Write("edited", "new content")
	dir.Write("added.local", "new content")
	dir.Git("add", "--force", "added.local")
	dir.CommitAll("next")
	next.ID = dir.Git("rev-parse", "HEAD")
	dir.Git("reset", "--quiet", "--hard", next.Parent)
	r, err := git.Pool{Dir: t.TempDir(), Git: git.Find(nil)}.At(dir.Path).Open()
	require.NoError(t, err)
	return dir, Of(r), next
}

func TestAFastForwardKeepsAPersonsChanges(t *testing.T) {
	dir, c, next := behind(t)
	dir.Write("other", "staged")
	dir.Git("add", "other")
	dir.Write("edited", "mine")
	_, err := c.FastForward(t.Context(), "trunk", next)
	require.ErrorContains(t, err, "uncommitted changes to edited")
	assert.Equal(t, "mine", dir.Read("edited"))

	dir.Write("edited", "old")
	stale, err := c.FastForward(t.Context(), "trunk", next)
	require.NoError(t, err)
	assert.False(t, stale)
	assert.Equal(t, next.ID, dir.Git("rev-parse", "HEAD"))
	assert.Equal(t, "M  other", dir.Git("status", "--porcelain"))
}

func TestASwitchReplacesAnIgnoredFileOnlyIfItIsAByProduct(t *testing.T) {
	dir, c, next := behind(t)
	dir.Write("added.local", "mine")
	s := Switch{Head: next.Parent, From: next.Parent, To: next.ID}
	require.ErrorIs(t, c.Switcher(ForMerge).Run(t.Context(), s, nil), task.ErrConflict)
	assert.Equal(t, "mine old", dir.Read("added.local")+" "+dir.Read("edited"))
	require.NoError(t, c.Switcher(ForMerge).Run(t.Context(), s, []repo.File{{Path: "added.local"}}))
	assert.Equal(t, "new content", dir.Read("added.local"))
}

func TestUndoPutsBackHalfWrittenFilesAndKeepsLaterEdits(t *testing.T) {
	dir, c, next := behind(t)
	_, err := c.Switcher(ForMerge).Begin(t.Context(), Switch{Head: next.Parent, From: next.Parent, To: next.ID}, nil)
	require.NoError(t, err)
	dir.Write("edited", "new con")
	dir.Write("added.local", "written later by a person")
	require.NoError(t, c.Switcher(ForMerge).Undo(t.Context()))
	assert.Equal(t, "old", dir.Read("edited"))
	assert.Equal(t, "written later by a person", dir.Read("added.local"))
	assert.False(t, dir.Exists(".git/"+ForMerge))
}
