package task_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/metrics"
	"github.com/longhaul/longhaul/task/tasktest"
)

func TestAProtectedFileChangesOnlyByADecision(t *testing.T) {
	guarded := checked("b")
	guarded.Verification.Protect = []string{"*_test.go"}
	f := start(t, plain("a"), guarded)
	f.repo.Write("a_test.go", "strict\n")
	f.advance()
	f.repo.Write("a_test.go", "lax\n")
	f.verify(tasktest.Reply{})
	_, err := f.Advance(f.ctx, task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)

	needs := f.status().Task.Needs()
	require.Len(t, needs, 1)
	assert.Equal(t, task.NeedProtect, needs[0].Kind)
	question, err := f.Question(f.ctx, "t", needs[0].Request.ID)
	require.NoError(t, err)
	assert.Equal(t, "a_test.go", question.Request.Changes[0].Path)

	f.repo.Write("a_test.go", "laxer still\n")
	_, err = f.approve(question.Request.ID)
	require.Error(t, err, "the person has not seen this")
	f.repo.Write("a_test.go", "lax\n")
	_, err = f.approve(question.Request.ID)
	require.NoError(t, err)
	assert.Empty(t, f.blockers())
}

func TestAWaiverIsOnRecordAndAnAuditFindsWhatNoLongerPasses(t *testing.T) {
	f := start(t, checked("a"), checked("b"))
	f.repo.Write("work", "one")
	f.verify(tasktest.Reply{})
	f.advance()
	f.verify(tasktest.Reply{ExitCode: 1})
	_, err := f.Waive(f.ctx, task.WaiveRequest{Actor: person})
	require.ErrorIs(t, err, task.ErrInvalid, "it needs a reason")
	res, err := f.Waive(f.ctx, task.WaiveRequest{Reason: "the service is down", Actor: person})
	require.NoError(t, err)
	assert.Equal(t, task.Waived, res.Closed.Outcome)

	audit, err := f.Audit(f.ctx, task.AuditRequest{})
	require.NoError(t, err)
	assert.True(t, audit.Sound(), audit.Steps)
	audit, err = f.Audit(f.ctx, task.AuditRequest{Rerun: true})
	require.NoError(t, err)
	assert.NotEmpty(t, audit.Steps[0].Faults)

	report, err := f.Metrics(f.ctx, "t", metrics.Task)
	require.NoError(t, err)
	assert.Equal(t, 2, report.Verification.Runs)
}

func TestDoctorFindsALostRepository(t *testing.T) {
	f := start(t, plain("a"), plain("b"))
	f.advance()
	findings, err := f.Doctor(f.ctx)
	require.NoError(t, err)
	assert.Empty(t, findings)

	moved, err := task.NewService(f.store, &tasktest.Workspace{}, f.runner, nil)
	require.NoError(t, err)
	findings, err = moved.Doctor(f.ctx)
	require.NoError(t, err)
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Message, "has no git repository")
}

func TestAReviewCountsOnlyForTheContentThatWasRead(t *testing.T) {
	step := plain("a")
	step.Methodology.Type = methodology.Review
	f := start(t, step)
	f.repo.Write("work", "read")
	assert.Equal(t, []task.BlockerKind{task.BlockReview}, f.blockers())
	_, err := f.RecordReview(f.ctx, task.RecordReviewRequest{Passed: true, Actor: person})
	require.NoError(t, err)
	assert.Empty(t, f.blockers())
	f.repo.Write("work", "not read")
	assert.Equal(t, []task.BlockerKind{task.BlockReview}, f.blockers())
}
