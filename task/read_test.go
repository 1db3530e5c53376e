package task_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/rules"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// follow returns the task's events after a cursor.
func follow(t *testing.T, s *task.Service, after int64) (events []task.Event) {
	t.Helper()
	for e, err := range s.Reader().Events(t.Context(), "t", after) {
		require.NoError(t, err)
		events = append(events, e)
	}
	return events
}

// basicStore hides a store's optional interfaces.
type basicStore struct{ task.Store }

func TestEventsResumeFromACursorOnAnyStore(t *testing.T) {
	f := start(t, checked("a"), plain("b"))
	f.verify(tasktest.Reply{})
	f.advance()
	basic, err := task.NewService(basicStore{f.store}, f.workspace, f.runner, nil)
	require.NoError(t, err)

	all := follow(t, f.Service, 0)
	require.Len(t, all, 3)
	for i, e := range all {
		assert.Equal(t, int64(i+1), e.Seq)
		assert.Equal(t, "t", e.TaskID)
		assert.Equal(t, f.events[i], e.Kind)
		assert.Equal(t, all[i:], follow(t, f.Service, int64(i)))
		assert.Equal(t, all[i:], follow(t, basic, int64(i)))
	}
	assert.Empty(t, follow(t, f.Service, 3))

	for id, after := range map[string]int64{"absent": 0, "t": -1} {
		var errs []error
		for _, err := range f.Reader().Events(f.ctx, id, after) {
			errs = append(errs, err)
		}
		require.Len(t, errs, 1)
		require.Error(t, errs[0])
	}
}

func TestEveryChangeHasAnEvent(t *testing.T) {
	f := start(t, plain("a"))
	_, err := f.Create(f.ctx, task.CreateRequest{ID: "other", Name: "Other", Phases: onePhase(plain("a"))})
	require.NoError(t, err)
	_, err = f.Resume(f.ctx, "t")
	require.NoError(t, err)
	expect := func(want ...task.EventKind) {
		t.Helper()
		require.NoError(t, err)
		assert.Equal(t, want, f.events)
		f.events = nil
	}
	f.events = nil

	_, err = f.Plan(f.ctx, task.PlanRequest{Subtasks: []task.Subtask{{ID: "x", Title: "X"}}})
	expect(task.EventPlan)
	_, err = f.Claim(f.ctx, task.ClaimRequest{LeaseSeconds: 60})
	expect(task.EventDispatch)
	f.clock.Advance(time.Hour)
	f.status()
	expect(task.EventLeaseExpired)
	_, err = f.Branch(f.ctx, task.BranchRequest{Name: "side"})
	expect(task.EventBranch)
	_, err = f.Relate(f.ctx, "t", "other")
	expect(task.EventRelate)
	_, err = f.Unrelate(f.ctx, "t", "other")
	expect(task.EventRelate)
	f.repo.Write("work", "done")
	_, err = f.Commit(f.ctx, task.CommitRequest{Message: "Work"})
	expect(task.EventCommit)
	_, err = f.Coordinator().Checkpoint(f.ctx, "t") // with nothing new
	expect()
	_, err = f.EditRules(f.ctx, "", rules.Edit{Op: rules.Toggle, Override: rules.Override{ID: rules.Builtin()[0].ID}})
	expect(task.EventRules)
}

func TestWatchingKeepsNoClaimAlive(t *testing.T) {
	f := start(t, plain("a"))
	_, err := f.Plan(f.ctx, task.PlanRequest{Subtasks: []task.Subtask{{ID: "x", Title: "X"}}})
	require.NoError(t, err)
	_, err = f.Claim(f.ctx, task.ClaimRequest{LeaseSeconds: 600})
	require.NoError(t, err)
	before, err := f.store.Load(f.ctx, "t")
	require.NoError(t, err)

	var seen []task.SubtaskStatus
	for range 30 {
		f.clock.Advance(time.Minute)
		res, err := f.Reader().Status(f.ctx, "")
		require.NoError(t, err)
		seen = append(seen, res.Task.Work.Plan.All()[0].Status)
		_, err = f.Reader().Diff(f.ctx, task.DiffRequest{})
		require.NoError(t, err)
	}
	assert.Equal(t, []task.SubtaskStatus{task.SubtaskInProgress, task.SubtaskPending}, slices.Compact(seen))
	after, err := f.store.Load(f.ctx, "t")
	require.NoError(t, err)
	assert.Equal(t, before.Revision, after.Revision)
}

func TestTheDiffOfAStepOrARequest(t *testing.T) {
	f := start(t, plain("a"), gated("b"), plain("c"))
	f.repo.Write("first", "one\n")
	f.advance()
	f.repo.Write("second", "as asked\n")
	_, err := f.Advance(f.ctx, task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)
	assert.False(t, f.status().Stale(f.status().Task.Requests[0]))
	f.repo.Write("second", "edited since\n")
	assert.True(t, f.status().Stale(f.status().Task.Requests[0]))

	for want, req := range map[string]task.DiffRequest{
		"+one\n": {StepID: "a"}, "+as asked\n": {RequestID: "g-b"}, "+edited since\n": {},
	} {
		var patch strings.Builder
		req.Patch = &patch
		res, err := f.Reader().Diff(f.ctx, req)
		require.NoError(t, err)
		assert.Len(t, res.Changes, 1)
		assert.Contains(t, patch.String(), want)
	}
	for req, want := range map[task.DiffRequest]error{
		{StepID: "c"}: task.ErrNotFound, {StepID: "z"}: task.ErrNotFound, {RequestID: "z"}: task.ErrNotFound,
		{StepID: "a", RequestID: "g-b"}: task.ErrInvalid,
	} {
		_, err := f.Reader().Diff(f.ctx, req)
		require.ErrorIs(t, err, want, req)
	}
}

func TestStepsAndNeeds(t *testing.T) {
	ideas := gated("b")
	ideas.Methodology.Type = methodology.Brainstorm
	f := start(t, plain("a"), ideas, plain("c"))
	closed := f.advance().Closed
	steps := f.status().Task.Steps()
	assert.Equal(t, []task.StepState{task.StepClosed, task.StepCurrent, task.StepUpcoming},
		[]task.StepState{steps[0].State, steps[1].State, steps[2].State})
	assert.Equal(t, closed.Commit, steps[0].Closure.Commit)
	assert.Empty(t, f.status().Task.Needs())

	asked := f.clock.Now()
	res, err := f.Brainstorm(f.ctx, task.BrainstormRequest{Options: []methodology.Option{{Title: "One"}, {Title: "Two"}, {Title: "Three"}}})
	require.NoError(t, err)
	assert.Equal(t, []task.Need{{TaskID: "t", Kind: task.NeedChoice, Since: asked, Message: "step b has 3 options to choose from"}},
		res.Task.Needs())

	f.clock.Advance(time.Hour)
	_, err = f.Brainstorm(f.ctx, task.BrainstormRequest{Choice: &methodology.Choice{Number: 2}, Actor: person})
	require.NoError(t, err)
	_, err = f.Advance(f.ctx, task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)
	needs := f.status().Task.Needs()
	require.Len(t, needs, 1)
	assert.Equal(t, task.Need{TaskID: "t", RequestID: "g-b", Kind: task.NeedGate, Since: f.clock.Now(), Message: "Go ahead?",
		Request: needs[0].Request}, needs[0])

	cancelled, err := f.Cancel(f.ctx, task.CancelRequest{Actor: person})
	require.NoError(t, err)
	assert.Empty(t, cancelled.Task.Needs())
}

func TestACheckSaysWhatItIsForAndStreamsItsOutput(t *testing.T) {
	f := start(t, checked("a"))
	var heard []string
	tasks, err := task.NewService(f.store, f.workspace, f.runner,
		&task.Options{OnOutput: func(_ context.Context, c task.Command, output []byte) {
			heard = append(heard, fmt.Sprintf("%s/%s/%s %s: %s", c.TaskID, c.StepID, c.SubtaskID, c.Script, output))
		}})
	require.NoError(t, err)
	f.runner.On("test", tasktest.Reply{Stdout: "out", Stderr: "err"}, tasktest.Reply{ExitCode: 1, Stdout: "broken"})
	_, err = tasks.Verify(f.ctx, task.VerifyRequest{})
	require.NoError(t, err)
	_, err = tasks.Coordinator().Run(f.ctx, task.RunRequest{SubtaskID: "x", Root: "/copy", Commands: []string{"test"}, Refusal: "no merge"})
	require.ErrorIs(t, err, task.ErrBlocked)
	require.ErrorContains(t, err, "broken")
	assert.Equal(t, []string{"t/a/ test: out", "t/a/ test: err", "t/a/x test: broken"}, heard)
	assert.Equal(t, "/copy", f.runner.Calls()[1].Root)
}

func TestAProtectRequestShowsWhatWasAskedAndGoesStale(t *testing.T) {
	step := plain("a")
	step.Verification.Protect = []string{"golden"}
	f := start(t, step)
	f.repo.Write("golden", "as asked\n")
	asked, err := f.Advance(f.ctx, task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)
	request := asked.Task.Requests[0]
	f.repo.Write("other", "is not in question")
	assert.False(t, f.status().Stale(request))
	f.repo.Write("golden", "edited since\n")
	assert.True(t, f.status().Stale(request))

	patchOf := func(id string) string {
		var patch strings.Builder
		_, err := f.Reader().Diff(f.ctx, task.DiffRequest{RequestID: id, Patch: &patch})
		require.NoError(t, err)
		return patch.String()
	}
	assert.Contains(t, patchOf("protect:1"), "+as asked")

	// The first release asks again without knowing of the tree that is on record.
	f.editDocument(`"id": "protect:1"`, `"id": "protect:2"`, "    \"protect:1\"", "    \"protect:2\"")
	assert.Contains(t, patchOf("protect:2"), "+edited since")
}
