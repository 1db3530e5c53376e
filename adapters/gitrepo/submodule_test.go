package gitrepo

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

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
				engine, err := (&repo{workspace: workspace(t, true), dir: dir.Path}).cli()
				require.NoError(t, err)
				before, err := engine.snapshot(t.Context(), nil)
				require.NoError(t, err)
				assert.Empty(t, before.submodules)

				dir.Git("rm", "--quiet", "--ignore-unmatch", c.path)
				dir.Git("reset", "--quiet")
				lib := dir.Sub(c.path)
				lib.Write("code.go", "package lib\n")
				lib.Git("init")
				lib.CommitAll("own history")
				if c.staged {
					dir.Git("add", c.path)
				}
				after, err := engine.snapshot(t.Context(), nil)
				require.NoError(t, err)
				assert.Equal(t, []submodule{{c.path, lib.Git("rev-parse", "HEAD")}}, after.submodules)
				assert.Equal(t, treeByGit(dir), after.Tree)
			})
		}
	}
}
