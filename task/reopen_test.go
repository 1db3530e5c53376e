package task_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func (f *fixture) reopen(step string) (task.Result, error) {
	return f.Reopen(f.ctx, task.ReopenRequest{StepID: step, Reason: "It misses a case", Actor: person})
}

func TestAnEarlierVisitClosesNothing(t *testing.T) {
	step := checked("a")
	step.Gate = gated("a").Gate
	for name, f := range map[string]*fixture{"own repository": start(t, step), "branch": openShop(t, "").with(step).fixture} {
		t.Run(name, func(t *testing.T) {
			f.repo.Write("f", "the same content throughout")
			for range 2 {
				assert.Equal(t, []task.BlockerKind{task.BlockUnverified, task.BlockGate}, f.blockers())
				f.verify(tasktest.Reply{})
				_, err := f.Advance(f.ctx, task.AdvanceRequest{})
				require.ErrorIs(t, err, task.ErrBlocked)
				_, err = f.approve("g-a")
				require.NoError(t, err)
				res, err := f.reopen("a")
				require.NoError(t, err)
				assert.Equal(t, "It misses a case", res.Task.Work.Feedback.Comment)
				assert.Contains(t, res.Task.Notes[len(res.Task.Notes)-1].Text, "It misses a case")
			}
			closures := f.status().Task.Closures
			kept, err := f.repo.Contains(f.ctx, closures[1].Commit, closures[0].Commit)
			require.NoError(t, err)
			assert.True(t, kept, "history is not rewritten")

			f.editDocument(`"status": "active"`, `"status": "completed"`)
			assert.Equal(t, task.Active, f.status().Task.Status, "nor can an edit fall back on the old closure")
		})
	}
}

func TestARunThatBeganBeforeAReopeningProvesNothing(t *testing.T) {
	f := start(t, checked("a"))
	f.runner.On("test", tasktest.Reply{Do: func() {
		_, err := f.reopen("a")
		assert.NoError(t, err)
	}})
	_, err := f.Verify(f.ctx, task.VerifyRequest{})
	require.ErrorContains(t, err, "reopened meanwhile")
	assert.Equal(t, []task.BlockerKind{task.BlockUnverified}, f.blockers())
}

func TestReopeningAStepReopensTheLaterOnes(t *testing.T) {
	f := start(t, plain("a"), plain("b"), plain("c"))
	_, err := f.reopen("b")
	require.ErrorContains(t, err, "has not begun")
	_, err = f.reopen("")
	require.ErrorContains(t, err, "is not completed")
	_, err = f.reopen("z")
	require.ErrorIs(t, err, task.ErrNotFound)

	f.advance()
	f.advance()
	for range 2 {
		res, err := f.reopen("a")
		require.NoError(t, err)
		assert.Len(t, res.Task.Decisions, 1, "a retry changes nothing")
		assert.Equal(t, task.StepUpcoming, res.Task.Steps()[1].State)
	}
	for range 3 {
		f.advance()
	}
	audit, err := f.Audit(f.ctx, task.AuditRequest{})
	require.NoError(t, err)
	assert.True(t, audit.Sound(), audit.Steps)
}

func TestAFollowUpIsHeldToWhatTheLastStepWas(t *testing.T) {
	f := start(t, protecting(checked("a"), "accept"))
	_, err := f.Amend(f.ctx, task.AmendRequest{Verification: &task.Verification{Commands: []string{"own"}}})
	require.NoError(t, err)
	f.runner.On("own")
	for _, id := range []string{"follow-up-1", "follow-up-2"} {
		f.verify(tasktest.Reply{})
		f.advance()
		res, err := f.reopen("")
		require.NoError(t, err)
		assert.Equal(t, id, res.Task.StepID)
		checks := res.Task.Checks(res.Task.Step())
		assert.Equal(t, []string{"test", "own"}, checks.Commands)
		assert.Equal(t, []string{"accept"}, checks.Protect)
	}
	audit, err := f.Audit(f.ctx, task.AuditRequest{})
	require.NoError(t, err)
	assert.True(t, audit.Sound(), audit.Steps)

	_, err = f.Cancel(f.ctx, task.CancelRequest{Actor: person})
	require.NoError(t, err)
	_, err = f.reopen("a")
	require.ErrorIs(t, err, task.ErrConflict)
}
