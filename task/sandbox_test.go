package task_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/tasktest"
)

// onDemand confines what a policy tells it to.
type onDemand struct{ *tasktest.Runner }

func (onDemand) Confines(c task.Command) bool { return c.Sandbox != nil }

func TestAPolicyThatDemandsASandbox(t *testing.T) {
	step := checked("a")
	step.Verification.Setup = []string{"fetch"}
	s := openShop(t, "")
	s.runner.On("fetch")
	s = s.with(step)
	assert.False(t, s.verify(tasktest.Reply{}).Proof.Sandboxed)
	base := s.onMain(task.PolicyFile, `{"sandbox": {"env": ["CI"]}}`)
	before := len(s.runner.Calls())
	_, _ = s.Sync(s.ctx, "")
	_, err := s.Verify(s.ctx, task.VerifyRequest{})
	require.ErrorIs(t, err, task.ErrUnsupported)
	assert.Len(t, s.runner.Calls(), before, "a runner without one is given nothing")

	s.Service, err = task.NewService(s.store, s.workspace, onDemand{s.runner}, nil)
	require.NoError(t, err)
	assert.Contains(t, s.status().Blockers[0].Message, "the policy demands a sandbox")
	assert.True(t, s.verify(tasktest.Reply{}).Proof.Sandboxed)
	calls := s.runner.Calls()[before:]
	assert.Equal(t, []check.Purpose{check.ForSetup, check.ForCheck}, []check.Purpose{calls[0].Purpose, calls[1].Purpose})
	assert.Equal(t, &task.Sandbox{Env: []string{"CI"}}, calls[1].Sandbox)
	s.advance()
	s.lands()
	findings := s.audit(base, "main").Findings
	require.Len(t, findings, 2)
	assert.True(t, findings[0].Record.Sandboxed && findings[1].Record.Sandboxed)
}
