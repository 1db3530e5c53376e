package task_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

func TestAMergeFinishesOnlyOntoTheContentThatWasChecked(t *testing.T) {
	f := start(t, plain("a"))
	co := f.Coordinator()
	plan, err := f.Plan(f.ctx,
		task.PlanRequest{Subtasks: []task.Subtask{{ID: "x", Title: "X"}, {ID: "y", Title: "Y", DependsOn: []string{"x"}}}})
	require.NoError(t, err)
	available, _ := co.Schedule(plan.Task)
	assert.Equal(t, plan.Task.Work.Plan.All()[:1], available)
	claimed, err := f.Claim(f.ctx, task.ClaimRequest{InWorktree: true})
	require.NoError(t, err)
	available, held := co.Schedule(claimed.Task)
	assert.Empty(t, available)
	assert.Equal(t, []task.Subtask{claimed.Subtask}, held)

	done := task.UpdateSubtaskRequest{SubtaskID: "x", Status: task.SubtaskDone, Report: "It was so already."}
	_, err = f.UpdateSubtask(f.ctx, done)
	require.Error(t, err, "only a merge makes it done")
	_, err = co.BeginMerge(f.ctx, done)
	require.NoError(t, err)
	aborted, err := co.AbortMerge(f.ctx, done, "a conflict")
	require.NoError(t, err)
	assert.Equal(t, "a conflict", aborted.Task.Work.Plan.All()[0].Failure)

	landings := 0
	land := func(repo.Head, []repo.File) error { landings++; return nil }
	checkpoint, err := co.Checkpoint(f.ctx, "t")
	require.NoError(t, err)
	f.repo.Write("meanwhile", "edited")
	_, moved, err := co.FinishMerge(f.ctx, done, checkpoint.Commit.ID, land)
	require.NoError(t, err)
	assert.True(t, moved)
	assert.Zero(t, landings)

	checkpoint, err = co.Checkpoint(f.ctx, "t")
	require.NoError(t, err)
	res, moved, err := co.FinishMerge(f.ctx, done, checkpoint.Commit.ID, land)
	require.NoError(t, err)
	assert.False(t, moved)
	assert.Equal(t, 1, landings)
	assert.Equal(t, task.SubtaskDone, res.Subtask.Status)
}

func TestAReleasedClaimIsFreeAgain(t *testing.T) {
	f := start(t, plain("a"))
	co := f.Coordinator()
	_, err := f.Plan(f.ctx, task.PlanRequest{Subtasks: []task.Subtask{{ID: "x", Title: "X"}}})
	require.NoError(t, err)
	claimed, err := f.Claim(f.ctx, task.ClaimRequest{InWorktree: true})
	require.NoError(t, err)
	res, err := co.Release(f.ctx, "t", claimed.Subtask, false)
	require.NoError(t, err)
	available, _ := co.Schedule(res.Task)
	require.Len(t, available, 1)
	assert.False(t, available[0].InWorktree)
}

func TestASubmissionIsForTheCurrentStep(t *testing.T) {
	f := start(t, plain("a"), plain("b"))
	_, err := f.Coordinator().Submit(f.ctx, "t", "b", task.Submission{Summary: "Early"})
	require.ErrorIs(t, err, task.ErrConflict)
	res, err := f.Coordinator().Submit(f.ctx, "t", "a", task.Submission{Summary: "Done"})
	require.NoError(t, err)
	assert.Equal(t, "Done", res.Task.Work.Submission.Summary)
}

func TestARetriedMergeIsNotTakenForOneThatChangedNothing(t *testing.T) {
	for message, want := range map[string]error{"Merge subtask a/x: X\n": nil, "Merge subtask a/y: Y\n": task.ErrBlocked} {
		f := start(t, plain("a"))
		_, err := f.Plan(f.ctx, task.PlanRequest{Subtasks: []task.Subtask{{ID: "x", Title: "X"}}})
		require.NoError(t, err)
		_, err = f.Claim(f.ctx, task.ClaimRequest{SubtaskID: "x", InWorktree: true})
		require.NoError(t, err)
		f.repo.Write("work", "merged by a call that was cut off")
		done := task.UpdateSubtaskRequest{TaskID: "t", SubtaskID: "x", Status: task.SubtaskDone}
		_, _, err = f.Coordinator().FinishMerge(f.ctx, done, f.repo.Commit(message), func(repo.Head, []repo.File) error { return nil })
		assert.ErrorIs(t, err, want, message)
	}
}
