package git

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func locationOf(dir testenv.Dir) Location {
	return Pool{Dir: dir.T.TempDir(), Git: Find(nil)}.At(dir.Path)
}

func open(dir testenv.Dir) Repo {
	r, err := locationOf(dir).Open()
	require.NoError(dir.T, err)
	return r
}

func TestAGitThatIsTooOldIsRefused(t *testing.T) {
	loc := locationOf(testenv.NewRepo(t))
	for version, supported := range map[string]bool{
		"git version 2.37.7": false, "git version 2.38.0": true, "git version 3.0.0": true, "a vendor's own wording": true,
	} {
		loc.Pool.Git.version = func() string { return version }
		_, err := loc.Open()
		if supported {
			require.NoError(t, err, version)
		} else {
			require.ErrorIs(t, err, task.ErrUnsupported, version)
			require.ErrorContains(t, err, "needs 2.38 or later")
		}
	}
}

func TestTheFilesOfTheIndexMakeTheTreeThatGitWould(t *testing.T) {
	dir := testenv.NewRepo(t, "a/same", "1")
	for _, name := range []string{"a.b", "a-b/c", "a0", "deep/er/with space"} {
		dir.Write(name, name)
	}
	dir.Script("run", "true")
	dir.Symlink("link", "run")
	dir.Git("add", "--all")
	dir.Git("update-index", "--assume-unchanged", "a-b/c")
	dir.Git("update-index", "--skip-worktree", "a.b")
	r := open(dir)
	index, err := ListIndex(t.Context(), r.Git)
	require.NoError(t, err)
	assert.Equal(t, IndexEntry{File: index[0].File, Assumed: true}, index[0])
	assert.Equal(t, IndexEntry{File: index[1].File, Skipped: true}, index[1])
	tree, err := r.StoreFiles(t.Context(), FilesOf(index))
	require.NoError(t, err)
	dir.Git("ls-tree", "-r", tree) // it fails unless every directory is stored
	assert.Equal(t, dir.Git("write-tree"), tree)
}

func TestAHookThatChangesAFileStopsTheCommit(t *testing.T) {
	dir := testenv.NewRepo(t, "code", "as verified")
	dir.Script(".git/hooks/pre-commit", "echo formatted > code; git add code")
	draft := repo.Commit{Parent: dir.Git("rev-parse", "HEAD"), Tree: dir.Git("rev-parse", "HEAD^{tree}"), Message: "m\n"}
	_, err := open(dir).Prepare(t.Context(), draft)
	require.ErrorContains(t, err, "a git hook changed code")
	assert.Empty(t, dir.Git("diff", "--cached"), "the real index is untouched")
}

func TestOnlyTheLocksOfADeadCommandAreCleared(t *testing.T) {
	dir := testenv.NewRepo(t)
	loc := locationOf(dir)
	l, err := loc.Locate()
	require.NoError(t, err)
	died := time.Now().Add(-time.Hour)
	note := filepath.Join(l.lockNotes, "dead")
	require.NoError(t, os.MkdirAll(l.lockNotes, 0o700))
	require.NoError(t, WriteJSON(t.Context(), note, lockNote{died, []string{l.IndexLock(), dir.Join(".git/config.lock")}}))
	for _, lock := range []string{"index.lock", "config.lock", "HEAD.lock"} {
		dir.Write(".git/"+lock, "")
	}
	for _, path := range []string{note, l.IndexLock(), dir.Join(".git/HEAD.lock")} {
		require.NoError(t, os.Chtimes(path, died, died))
	}
	loc.ClearAbandonedLocks()
	assert.False(t, dir.Exists(".git/index.lock"))
	assert.True(t, dir.Exists(".git/config.lock"), "it was made after the command died")
	assert.True(t, dir.Exists(".git/HEAD.lock"), "the note does not name it")
}
