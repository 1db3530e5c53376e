package orchestrate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
)

func TestCleanTreesGoWithTheLastUnfinishedTaskOfTheirProject(t *testing.T) {
	f, project := startOnBranch(t, step("a", methodology.None))
	_, err := f.tasks.Create(t.Context(), task.CreateRequest{
		ID: "u", Name: "U", Workdir: "/shop", BaseBranch: "main",
		Phases: []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{step("a", methodology.None)}}},
	})
	require.NoError(t, err)
	head, err := project.Head(t.Context())
	require.NoError(t, err)
	tree, err := project.CleanTree(t.Context())
	require.NoError(t, err)
	require.NoError(t, tree.Checkout(t.Context(), head.Commit))
	tree.Release()

	timesNamed := func(dryRun bool) (n int) {
		results, err := f.Prune(t.Context(), dryRun)
		require.NoError(t, err)
		for _, res := range results {
			for _, name := range res.Removed {
				if name == tree.Dir() {
					n++
				}
			}
		}
		return n
	}
	cancel := func(id string) {
		_, err := f.tasks.Cancel(t.Context(), task.CancelRequest{TaskID: id, Actor: person})
		require.NoError(t, err)
	}
	cancel("t")
	assert.Zero(t, timesNamed(false))
	cancel("u")
	assert.Equal(t, 1, timesNamed(true))
	assert.Equal(t, 1, timesNamed(false))
	assert.Zero(t, timesNamed(false))
}
