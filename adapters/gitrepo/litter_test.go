package gitrepo

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task/repo"
)

func TestWhatTheFinderWritesIsNoChange(t *testing.T) {
	eachEngine(t, func(t *testing.T, withGit bool) {
		dir := testenv.NewRepo(t, "tests/a", "a", "old/.DS_Store", "committed by mistake")
		r, head := workspace(t, withGit).InPlace(dir.Path), dir.Git("rev-parse", "HEAD^{tree}")
		for _, name := range []string{".DS_Store", "tests/.DS_Store", "old/.DS_Store"} {
			dir.Write(name, "icons")
		}
		assert.Equal(t, head, treeOf(t, r))
		dir.Remove("old")
		assert.Equal(t, "tests/a", dir.Git("ls-tree", "-r", "--name-only", treeOf(t, r)))
	})
}

func TestWhatTheFinderWritesBlocksNoLandingOrRemoval(t *testing.T) {
	t.Parallel()
	d := diverge(t, testenv.NewRepo(t,
		".gitignore", "/ignored/.DS_Store\n", "ignored/a", "a", "docs/a", "a", ".DS_Store", "committed by mistake"))
	d.work.Remove(".DS_Store")
	d.work.Remove("docs")
	d.work.Write("docs", "now a file")
	d.work.CommitAll("work")
	d.project.Write(".DS_Store", "icons")
	d.project.Write("docs/.DS_Store", "icons")
	stale, err := d.branch.MoveBase(t.Context(),
		repo.Commit{ID: d.work.Git("rev-parse", "HEAD"), Parent: d.project.Git("rev-parse", "HEAD")})
	require.NoError(t, err)
	assert.False(t, stale)
	assert.Equal(t, "now a file", d.project.Read("docs"))
	assert.Empty(t, d.project.Git("status", "--porcelain"))

	id := orchestrate.RepoID{TaskID: "t", Workdir: d.project.Path, BaseBranch: "trunk"}
	subtask, err := d.workspace.Worktree(id, orchestrate.WorktreeID{StepID: "s", SubtaskID: "a"})
	require.NoError(t, err)
	folder := testenv.Dir{T: t, Path: filepath.Dir(filepath.Dir(subtask.Dir()))}
	for _, name := range []string{".DS_Store", "s/.DS_Store", "s/a/.DS_Store"} {
		folder.Write(name, "icons")
	}
	_, _, err = subtask.Ensure(t.Context(), subtask.Branch(), d.work.Git("rev-parse", "HEAD"))
	require.NoError(t, err)
	folder.Write("s/a/.DS_Store", "icons")
	folder.Write("s/a/ignored/.DS_Store", "icons")
	kept, err := subtask.SaveWork(t.Context(), "left over")
	require.NoError(t, err)
	removal, err := subtask.Remove(t.Context(), subtask.Branch(), repo.RemoveOptions{KeepBranch: kept})
	require.NoError(t, err)
	assert.False(t, kept)
	assert.Empty(t, removal.Trash.Paths)
	assert.NoDirExists(t, folder.Path)
}
