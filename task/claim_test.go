package task_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/inject"
	"github.com/longhaul/longhaul/task"
)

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
