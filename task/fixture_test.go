package task_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

var person = task.Actor{By: "tester", Via: "test"}

// A fixture is a service on fakes, with the active task t.
type fixture struct {
	*task.Service
	t         *testing.T
	ctx       context.Context
	store     *memstore.Store
	workspace *tasktest.Workspace
	repo      *tasktest.Repo
	runner    *tasktest.Runner
	clock     *tasktest.Clock
	events    []task.EventKind
	// created holds the warnings of its creation.
	created []string
}

func start(t *testing.T, steps ...task.Step) *fixture {
	f := &fixture{
		t: t, ctx: t.Context(), store: memstore.New(), workspace: &tasktest.Workspace{}, runner: &tasktest.Runner{},
		clock: &tasktest.Clock{},
	}
	f.repo = f.workspace.Repo("t")
	f.runner.On("test")
	var err error
	f.Service, err = task.NewService(f.store, f.workspace, f.runner, &task.Options{
		Clock:   f.clock,
		OnEvent: func(_ context.Context, e task.Event) { f.events = append(f.events, e.Kind) },
	})
	require.NoError(t, err)
	_, err = f.Create(f.ctx, task.CreateRequest{ID: "t", Name: "T", Phases: onePhase(steps...)})
	require.NoError(t, err)
	return f
}

func onePhase(steps ...task.Step) []task.Phase {
	return []task.Phase{{ID: "p", Name: "P", Steps: steps}}
}

func plain(id string) task.Step { return task.Step{ID: id, Name: id} }

func checked(id string) task.Step {
	return task.Step{ID: id, Name: id, Verification: task.Verification{Commands: []string{"test"}}}
}

func gated(id string) task.Step {
	return task.Step{ID: id, Name: id, Gate: &task.Gate{ID: "g-" + id, Question: "Go ahead?"}}
}

func (f *fixture) status() task.StatusResult {
	f.t.Helper()
	res, err := f.Status(f.ctx, "")
	require.NoError(f.t, err)
	return res
}

func (f *fixture) blockers() (kinds []task.BlockerKind) {
	f.t.Helper()
	for _, b := range f.status().Blockers {
		kinds = append(kinds, b.Kind)
	}
	return kinds
}

// verify runs the command "test" with the given outcome.
func (f *fixture) verify(reply tasktest.Reply) task.VerifyResult {
	f.t.Helper()
	f.runner.On("test", reply)
	res, err := f.Verify(f.ctx, task.VerifyRequest{})
	require.NoError(f.t, err)
	return res
}

func (f *fixture) advance() task.AdvanceResult {
	f.t.Helper()
	res, err := f.Advance(f.ctx, task.AdvanceRequest{})
	require.NoError(f.t, err)
	return res
}

func (f *fixture) amend(steps ...task.Step) task.AmendResult {
	f.t.Helper()
	res, err := f.Amend(f.ctx, task.AmendRequest{Phases: onePhase(steps...)})
	require.NoError(f.t, err)
	return res
}

func (f *fixture) approve(gateID string) (task.AdvanceResult, error) {
	return f.Decide(f.ctx, task.DecideRequest{GateID: gateID, Verdict: task.Approve, Actor: person})
}

// editDocument replaces text in the stored task, as a program other than Longhaul would.
func (f *fixture) editDocument(oldNew ...string) {
	f.t.Helper()
	record, err := f.store.Load(f.ctx, "t")
	require.NoError(f.t, err)
	edited := strings.NewReplacer(oldNew...).Replace(string(record.Doc))
	require.NotEqual(f.t, string(record.Doc), edited)
	_, err = f.store.Save(f.ctx, task.Update{Summary: task.Summary{ID: "t"}, Revision: record.Revision, Doc: []byte(edited)})
	require.NoError(f.t, err)
}
