package task_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/tasktest"
)

var errDead = errors.New("the process is dead")

// A fuse lets a number of writes through, and then fails them all, as a crash does.
type fuse struct{ left int }

func (f *fuse) burn(write func() error) error {
	f.left--
	if f.left < 0 {
		return errDead
	}
	return write()
}

type dyingStore struct {
	task.Store
	*fuse
}

func (s dyingStore) Save(ctx context.Context, u task.Update) (rev task.Revision, err error) {
	err = s.burn(func() error {
		rev, err = s.Store.Save(ctx, u)
		return err
	})
	return rev, err
}

type dyingWorkspace struct {
	task.Workspace
	*fuse
}

func (w dyingWorkspace) Own(id string) task.Repo { return dyingRepo{w.Workspace.Own(id), w.fuse} }

type dyingRepo struct {
	task.Repo
	*fuse
}

func (r dyingRepo) AdvanceBranch(ctx context.Context, branch string, c repo.Commit) error {
	return r.burn(func() error { return r.Repo.AdvanceBranch(ctx, branch, c) })
}

func (r dyingRepo) SetBranch(ctx context.Context, branch, from, to string) error {
	return r.burn(func() error { return r.Repo.SetBranch(ctx, branch, from, to) })
}

func (r dyingRepo) Attach(ctx context.Context, branch string) error {
	return r.burn(func() error { return r.Repo.Attach(ctx, branch) })
}

func TestApprovalInterruptedAtAnyWriteIsNeitherLostNorDoubled(t *testing.T) {
	const writes = 5 // reserve, land, new branch, attach, finish
	for survived := range writes + 1 {
		t.Run(fmt.Sprint(survived), func(t *testing.T) {
			f := start(t, gated("a"), gated("b"), plain("c"))
			f.repo.Write("f", "work")
			burning := &fuse{survived}
			dying, err := task.NewService(dyingStore{f.store, burning}, dyingWorkspace{f.workspace, burning}, f.runner, nil)
			require.NoError(t, err)
			_, err = dying.Decide(f.ctx, task.DecideRequest{GateID: "g-a", Verdict: task.Approve, Actor: person})
			require.Equal(t, survived == writes, err == nil, "%v", err)

			if err != nil {
				require.ErrorIs(t, err, task.ErrFailed)
				retried, err := f.approve("g-a")
				require.NoError(t, err)
				assert.Equal(t, "a", retried.Closed.StepID)
			}
			got := f.status()
			assert.Empty(t, got.Warnings)
			assert.Equal(t, "step/p/b", got.Task.Branch)
			assert.Len(t, got.Task.Decisions, 1)
			log, err := f.Log(f.ctx, task.LogRequest{Limit: 10})
			require.NoError(t, err)
			assert.Len(t, log.Commits, 2)
			assert.Equal(t, map[string]string{"f": "work"}, f.repo.Committed())
		})
	}
}

func TestAnAuditThatDidNotRunIsNotSound(t *testing.T) {
	res, err := start(t, plain("a")).Audit(t.Context(), task.AuditRequest{TaskID: "absent"})
	require.ErrorIs(t, err, task.ErrNotFound)
	assert.False(t, res.Sound())
}

func TestHostHearsOfEachEventOnce(t *testing.T) {
	step := gated("a")
	step.Verification = checked("a").Verification
	f := start(t, step)
	f.verify(tasktest.Reply{})
	for range 2 {
		_, err := f.Advance(f.ctx, task.AdvanceRequest{})
		require.ErrorIs(t, err, task.ErrBlocked)
	}
	_, err := f.approve("g-a")
	require.NoError(t, err)
	assert.Equal(t, []task.EventKind{
		task.EventCreate, task.EventVerify, task.EventRequest, task.EventDecision, task.EventAdvance, task.EventComplete,
	}, f.events)
}

func TestSlowRunDoesNotReplaceANewerProof(t *testing.T) {
	f := start(t, checked("a"))
	f.repo.Write("f", "broken")
	f.verify(tasktest.Reply{ExitCode: 1, Do: func() {
		f.clock.Advance(time.Minute)
		f.repo.Write("f", "mended")
		f.verify(tasktest.Reply{})
	}})
	assert.Empty(t, f.blockers())
}

func TestCancelledRunProvesNothingAndKeepsItsByProductsOut(t *testing.T) {
	f := start(t, checked("a"))
	ctx, cancel := context.WithCancel(f.ctx)
	f.runner.On("test", tasktest.Reply{Do: func() { f.repo.Write("cover.out", "half"); cancel() }})
	_, err := f.Verify(ctx, task.VerifyRequest{})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []task.BlockerKind{task.BlockUnverified}, f.blockers())
	assert.Equal(t, []string{"cover.out"}, f.status().Task.ByProducts())
}

func TestByProductThatIsProtectedNeedsApproval(t *testing.T) {
	step := checked("a")
	step.Verification.Protect = []string{"*_test.go"}
	f := start(t, step)
	f.verify(tasktest.Reply{Do: func() { f.repo.Write("skip_test.go", "func TestMain() {}") }})
	assert.Equal(t, []task.BlockerKind{task.BlockGate}, f.blockers())
}
