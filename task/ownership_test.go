package task_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// twoMachines returns a machine that holds the task t, and another that shares its store and remote.
func twoMachines(t *testing.T, steps ...task.Step) (a, b *fixture, remote *tasktest.Remote) {
	store, remote := memstore.New(), &tasktest.Remote{}
	machine := func(name string) *fixture {
		f := &fixture{t: t, ctx: t.Context(), store: store, workspace: &tasktest.Workspace{}, runner: &tasktest.Runner{}}
		f.repo = f.workspace.Repo("t")
		var err error
		f.Service, err = task.NewService(store, f.workspace, f.runner, &task.Options{Machine: name, Remote: remote.For(f.workspace)})
		require.NoError(t, err)
		return f
	}
	a, b = machine("a"), machine("b")
	_, err := a.Create(a.ctx, task.CreateRequest{ID: "t", Name: "T", Phases: onePhase(steps...)})
	require.NoError(t, err)
	return a, b, remote
}

func TestAPausedTaskMovesWithItsUncommittedWork(t *testing.T) {
	a, b, _ := twoMachines(t, plain("one"), plain("two"))
	a.repo.Write("closed", "committed")
	a.advance()
	a.repo.Write("draft", "uncommitted")
	_, err := b.Advance(b.ctx, task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrConflict)
	assert.True(t, b.status().Away)

	_, err = a.Pause(a.ctx, task.PauseRequest{})
	require.NoError(t, err)
	res, err := b.Resume(b.ctx, "t")
	require.NoError(t, err)
	assert.Equal(t, "b", res.Task.Holder)
	assert.Equal(t, a.repo.Files(), b.repo.Files())
	assert.NotContains(t, b.repo.Committed(), "draft")

	_, err = a.Advance(a.ctx, task.AdvanceRequest{})
	require.ErrorContains(t, err, "machine b")
	assert.Equal(t, task.Completed, b.advance().Task.Status)
	audit, err := a.Audit(a.ctx, task.AuditRequest{})
	require.NoError(t, err)
	assert.True(t, audit.Sound(), audit.Steps)
}

func TestAStepStaysOpenWhileTheRemoteIsDown(t *testing.T) {
	a, _, remote := twoMachines(t, plain("one"), plain("two"))
	a.repo.Write("work", "done")
	remote.SetDown(true)
	_, err := a.Advance(a.ctx, task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrUnavailable)
	assert.Equal(t, "one", a.status().Task.StepID)

	remote.SetDown(false)
	closed := a.advance().Closed
	assert.Equal(t, map[string]string{"work": "done"}, remote.Repo("t").Content(closed.Commit))
}

func TestATakeOverStartsFromWhatWasPublished(t *testing.T) {
	a, b, _ := twoMachines(t, plain("one"))
	for machine, want := range map[*fixture][]string{a: {"t"}, b: nil} {
		ids, err := machine.Publishable(machine.ctx)
		require.NoError(t, err)
		assert.Equal(t, want, ids)
	}
	a.repo.Write("work", "published")
	_, err := a.Publish(a.ctx, "t")
	require.NoError(t, err)
	a.repo.Write("work", "never sent")

	_, err = b.TakeOver(b.ctx, task.TakeOverRequest{TaskID: "t"})
	require.ErrorIs(t, err, task.ErrInvalid, "it needs a person")
	_, err = b.TakeOver(b.ctx, task.TakeOverRequest{TaskID: "t", Reason: "a is gone", Actor: person})
	require.NoError(t, err)
	assert.Equal(t, "published", b.repo.Files()["work"])
	_, err = a.Commit(a.ctx, task.CommitRequest{Message: "Too late"})
	require.ErrorIs(t, err, task.ErrConflict)
	assert.Equal(t, "never sent", a.repo.Files()["work"])
}

func TestAPersonReadsAndDecidesFromAnyMachine(t *testing.T) {
	a, b, _ := twoMachines(t, gated("one"))
	a.repo.Write("work", "to be judged\n")
	_, err := a.Advance(a.ctx, task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)

	var patch strings.Builder
	_, err = b.Reader().Diff(b.ctx, task.DiffRequest{RequestID: "g-one", Patch: &patch})
	require.NoError(t, err)
	assert.Contains(t, patch.String(), "+to be judged")
	res, err := b.approve("g-one")
	require.NoError(t, err)
	assert.Nil(t, res.Closed, "only the holder can commit")
	assert.Equal(t, person, a.advance().Closed.Actor)
}

func TestAHolderFetchesARepositoryThatItHasLost(t *testing.T) {
	a, _, remote := twoMachines(t, plain("one"), plain("two"))
	a.repo.Write("work", "done")
	a.advance()

	emptyDisk := &tasktest.Workspace{}
	again, err := task.NewService(a.store, emptyDisk, a.runner, &task.Options{Machine: "a", Remote: remote.For(emptyDisk)})
	require.NoError(t, err)
	res, err := again.Status(t.Context(), "t")
	require.NoError(t, err)
	assert.Contains(t, res.Warnings[0], "fetched as it was last published")
	assert.Equal(t, a.repo.Files(), emptyDisk.Repo("t").Files())
}
