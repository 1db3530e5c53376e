package snapshot

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func scannerOf(dir testenv.Dir) Scanner {
	r, err := git.Pool{Dir: dir.T.TempDir(), Git: git.Find(nil)}.At(dir.Path).Open()
	require.NoError(dir.T, err)
	return Scanner{Repo: r, Memo: &Memo{}}
}

func TestASnapshotFindsANestedRepository(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, path string
		staged     bool
	}{
		{name: "untracked", path: "new/lib"},
		{name: "staged", path: "new/lib", staged: true},
		{name: "in the place of a file", path: "file"},
		{name: "in the place of a file that a rule ignores", path: "ignored"},
	} {
		for _, others := range []int{0, minCachedFiles} {
			t.Run(fmt.Sprint(c.name, " among ", others), func(t *testing.T) {
				t.Parallel()
				files := []string{"file", "", "ignored", ""}
				for i := range others {
					files = append(files, fileName(i), "")
				}
				dir := testenv.NewRepo(t, files...)
				dir.Write(".gitignore", "ignored\n")
				sc := scannerOf(dir)
				before, err := sc.Take(t.Context(), nil)
				require.NoError(t, err)
				assert.Empty(t, before.Submodules)

				dir.Git("rm", "--quiet", "--ignore-unmatch", c.path)
				dir.Git("reset", "--quiet")
				lib := dir.Sub(c.path)
				lib.Write("code.go", "package lib\n")
				lib.Git("init")
				lib.CommitAll("own history")
				if c.staged {
					dir.Git("add", c.path)
				}
				after, err := sc.Take(t.Context(), nil)
				require.NoError(t, err)
				assert.Equal(t, []git.Submodule{{Path: c.path, Commit: lib.Git("rev-parse", "HEAD")}}, after.Submodules)
				assert.Equal(t, treeByGit(dir), after.Tree)
			})
		}
	}
}

func TestASnapshotIsRetriedOnlyIfAFileChangedUnderIt(t *testing.T) {
	dir := testenv.NewRepo(t)
	sc, attempts := scannerOf(dir), 0
	failOnce := func(change func()) (err error) {
		dir.Write("temporary", "x")
		attempts = 0
		ctx := fault.WithHook(t.Context(), func(name string, do func() error) error {
			if name != "git update-index" {
				return do()
			}
			attempts++
			if attempts > 1 {
				return do()
			}
			change()
			return errors.New("cannot read")
		})
		_, err = sc.Snapshot(ctx, nil)
		return err
	}
	require.NoError(t, failOnce(func() { dir.Remove("temporary") }))
	require.ErrorContains(t, failOnce(func() {}), "cannot read")
	assert.Equal(t, 1, attempts)
}
