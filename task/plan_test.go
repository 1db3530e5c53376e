package task_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/inject"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/plan"
)

func subtask(id string, dependsOn ...string) task.Subtask {
	return task.Subtask{ID: id, Title: "Do " + id, DependsOn: dependsOn}
}

func (f *fixture) plan(subtasks ...task.Subtask) *plan.Plan {
	f.t.Helper()
	res, err := f.Plan(f.ctx, task.PlanRequest{Subtasks: subtasks})
	require.NoError(f.t, err)
	return res.Task.Work.Plan
}

func (f *fixture) mark(id string, status task.SubtaskStatus) {
	f.t.Helper()
	_, err := f.UpdateSubtask(f.ctx, task.UpdateSubtaskRequest{SubtaskID: id, Status: status})
	require.NoError(f.t, err)
}

func TestPlanRefusesABrokenGraph(t *testing.T) {
	f := start(t, plain("a"))
	f.plan(subtask("x"))
	for says, subtasks := range map[string][]task.Subtask{
		"already used":     {subtask("x")},
		`no subtask "z"`:   {subtask("y", "z")},
		"cycle: y, y":      {subtask("y", "y")},
		"cycle: z, w, z":   {subtask("y", "x", "z"), subtask("z", "w"), subtask("w", "z")},
		"subtasks[0].id":   {subtask("../y")},
		"already has a pl": nil,
	} {
		_, err := f.Plan(f.ctx, task.PlanRequest{Subtasks: subtasks})
		require.ErrorContains(t, err, says)
	}
	plan := f.plan(subtask(""), subtask("st-2", "x"))
	assert.Equal(t, "st-3", plan.Subtasks[1].ID, "a generated id avoids the given ones")
}

func TestPlanBlocksItsOwnStepOnly(t *testing.T) {
	f := start(t, plain("a"), plain("b"))
	require.Len(t, f.plan().Subtasks, 3)
	f.mark("st-1", task.SubtaskDone)
	f.mark("st-2", task.SubtaskSkipped)
	f.mark("st-3", task.SubtaskFailed)
	assert.Equal(t, []task.BlockerKind{task.BlockSubtasks}, f.blockers())
	f.mark("st-3", task.SubtaskDone)
	assert.Nil(t, f.advance().Task.Work.Plan)
	_, err := f.UpdateSubtask(f.ctx, task.UpdateSubtaskRequest{SubtaskID: "st-1", Status: task.SubtaskDone})
	require.ErrorIs(t, err, task.ErrNotFound)
}

func (f *fixture) claim(id string) task.SubtaskResult {
	f.t.Helper()
	res, err := f.Claim(f.ctx, task.ClaimRequest{SubtaskID: id})
	require.NoError(f.t, err)
	return res
}

func TestClaimsFollowTheGraph(t *testing.T) {
	f := start(t, plain("a"))
	f.plan(subtask("late", "early"), subtask("early"))
	assert.Equal(t, "early", f.claim("").Subtask.ID)
	_, err := f.Claim(f.ctx, task.ClaimRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)
	assert.Contains(t, f.claim("late").Warnings[0], "unfinished subtasks: early")
	f.mark("early", task.SubtaskDone)
	_, err = f.Claim(f.ctx, task.ClaimRequest{SubtaskID: "early"})
	require.ErrorIs(t, err, task.ErrConflict)
}

func TestTurnsRenewALeaseWithFewWrites(t *testing.T) {
	f := start(t, plain("a"))
	f.plan(subtask("x"))
	f.claim("x")
	injector, err := inject.New(f.Service, nil)
	require.NoError(t, err)
	revisions := map[task.Revision]bool{}
	for range 120 {
		f.clock.Advance(time.Minute)
		_, err := injector.Block(f.ctx, inject.Turn{Session: "s"})
		require.NoError(t, err)
		record, err := f.store.Load(f.ctx, "t")
		require.NoError(t, err)
		revisions[record.Revision] = true
	}
	assert.Len(t, revisions, 8, "one write each time that half of the 30 minutes has gone")
	assert.Equal(t, 1, f.claim("x").Subtask.Claim.Attempt)

	f.clock.Advance(31 * time.Minute)
	assert.Equal(t, 2, f.claim("").Subtask.Claim.Attempt, "not even its holder's profile revives a lease that has run out")
}
