package task_test

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/rules"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func TestAHandWrittenTaskListsAsItLoads(t *testing.T) {
	doc := []byte(`{"sag_task_id": "t", "name": "By hand",
		"phases": [{"id": "p", "name": "Phase", "steps": [{"id": "a", "name": "Step"}]}]}`)
	store := memstore.New()
	_, err := store.Save(t.Context(), task.Update{Summary: task.Summary{ID: "t"}, Doc: doc})
	require.NoError(t, err)
	tasks, err := task.NewService(store, &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	require.NoError(t, err)
	res, err := tasks.Get(t.Context(), "t")
	require.NoError(t, err)

	assert.Equal(t, "Step", res.Task.Summary().Step)
	listed, err := task.Summarize("t", doc)
	require.NoError(t, err)
	assert.Equal(t, res.Task.Summary(), listed)
	_, err = task.Summarize("t", doc[:20])
	require.Error(t, err)
}

func TestCopyPoolOverwritesNothing(t *testing.T) {
	f := start(t, checked("a"))
	f.verify(tasktest.Reply{})
	_, err := f.EditGlobalRules(f.ctx, rules.Edit{Op: rules.Toggle, Override: rules.Override{ID: rules.Builtin()[0].ID}})
	require.NoError(t, err)
	dst := memstore.New()
	for range 2 {
		res, err := task.CopyPool(f.ctx, dst, f.store)
		require.NoError(t, err)
		assert.Equal(t, task.CopyResult{Copied: []string{"t"}}, res)
	}
	there, err := task.NewService(dst, f.workspace, f.runner, nil)
	require.NoError(t, err)
	assert.Equal(t, follow(t, f.Service, 0), follow(t, there, 0))
	inForce, err := there.Rules(f.ctx, "")
	require.NoError(t, err, "the active task came too")
	assert.False(t, inForce.Rules[0].Enabled)

	_, err = there.Advance(f.ctx, task.AdvanceRequest{})
	require.NoError(t, err)
	res, err := task.CopyPool(f.ctx, dst, f.store)
	require.NoError(t, err)
	require.Len(t, res.Missed, 1)
	require.ErrorIs(t, res.Missed[0], task.ErrExists)

	_, nilErr := task.CopyPool(f.ctx, nil, f.store)
	require.ErrorIs(t, nilErr, task.ErrInvalid)
	_, err = task.CopyPool(f.ctx, dst, nil)
	require.ErrorIs(t, err, task.ErrInvalid)
}

// sagPool is a store with the files that SagTask keeps beside a task's state.
type sagPool struct {
	task.Store
	files map[string]string
}

func (s sagPool) SideFile(_ context.Context, _, name string) ([]byte, error) {
	if data, ok := s.files[name]; ok {
		return []byte(data), nil
	}
	return nil, task.ErrNotFound
}

func (s sagPool) Load(ctx context.Context, id string) (task.Record, error) {
	record, err := s.Store.Load(ctx, id)
	record.SideFiles = s
	return record, err
}

func (s sagPool) Save(ctx context.Context, u task.Update) (task.Revision, error) {
	for _, file := range u.SideFiles {
		s.files[file.Name] = string(file.Data)
	}
	return s.Store.Save(ctx, u)
}

func TestATaskOfSagTasksIsTakenOverWithItsPlanAndItsFailure(t *testing.T) {
	store := sagPool{memstore.New(), map[string]string{".sag_plans/a.json": `{"step_id": "a", "subtasks": [
		{"id": "st-1", "title": "First", "status": "done"}, {"id": "st-2", "title": "Second", "status": "pending",
			"depends_on": ["st-1"]}]}`}}
	_, err := store.Save(t.Context(), task.Update{Summary: task.Summary{ID: "t"}, Doc: []byte(`{
		"sag_task_id": "t", "name": "T", "status": "active", "current_phase_id": "p", "current_step_id": "a",
		"phases": [{"id": "p", "name": "P", "steps": [{"id": "a", "name": "A", "verification": {"commands": ["test"]}}]}],
		"methodology_state": {"plan_file": ".sag_plans/a.json",
			"last_verification": {"passed": false, "results": [{"command": "test", "exit_code": 1, "stdout": "off by one"}]}}}`)})
	require.NoError(t, err)
	tasks, err := task.NewService(store, &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	require.NoError(t, err)

	claimed, err := tasks.Claim(t.Context(), task.ClaimRequest{TaskID: "t"})
	require.NoError(t, err)
	assert.Equal(t, "st-2", claimed.Subtask.ID)
	assert.Equal(t, "off by one", claimed.Task.Work.Proof.Failure().Stdout)
	assert.Contains(t, store.files[".sag_plans/a.json"], "in_progress", "SagTask can still read the plan")

	_, err = tasks.Pause(t.Context(), task.PauseRequest{TaskID: "t", Reason: "for the night"})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(slices.Collect(maps.Values(store.files)), ""), "for the night")
}

func TestAPassBySagTaskOutdatesOurFailureAndProvesNothing(t *testing.T) {
	f := start(t, checked("a"))
	f.verify(tasktest.Reply{ExitCode: 1})
	record, err := f.store.Load(f.ctx, "t")
	require.NoError(t, err)
	theirs := regexp.MustCompile(`(?s)"last_verification": \{.*?\]\s*\}`).Find(record.Doc)
	f.editDocument(string(theirs),
		`"last_verification": {"passed": true, "timestamp": "2031-01-01T00:00:00Z", "results": [{"command": "test", "exit_code": 0}]}`)
	assert.Equal(t, []task.BlockerKind{task.BlockUnverified}, f.blockers())
}
