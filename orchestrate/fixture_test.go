package orchestrate_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/orchestrate/orchestratetest"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

var person = task.Actor{By: "tester", Via: "test"}

// A fixture is an orchestrator on fakes, with the active task t.
type fixture struct {
	*orchestrate.Orchestrator
	t         *testing.T
	tasks     *task.Service
	store     *countingStore
	workspace *tasktest.Workspace
	repo      *tasktest.Repo
	runner    *tasktest.Runner
	clock     *tasktest.Clock
}

type countingStore struct {
	task.Store
	loads atomic.Int64
}

func (s *countingStore) Load(ctx context.Context, id string) (task.Record, error) {
	s.loads.Add(1)
	return s.Store.Load(ctx, id)
}

func start(t *testing.T, steps ...task.Step) *fixture {
	f := withoutTask(t)
	_, err := f.tasks.Create(t.Context(), task.CreateRequest{ID: "t", Name: "T", Phases: []task.Phase{{ID: "p", Name: "P", Steps: steps}}})
	require.NoError(t, err)
	return f
}

func withoutTask(t *testing.T) *fixture {
	f := &fixture{
		t: t, store: &countingStore{Store: memstore.New()}, workspace: &tasktest.Workspace{}, runner: &tasktest.Runner{},
		clock: &tasktest.Clock{},
	}
	f.repo = f.workspace.Repo("t")
	f.runner.On("test")
	var err error
	f.tasks, err = task.NewService(f.store, f.workspace, f.runner, &task.Options{Clock: f.clock})
	require.NoError(t, err)
	f.Orchestrator, err = orchestrate.New(f.tasks, &orchestrate.Options{Worktrees: orchestratetest.NewWorktrees(f.workspace)})
	require.NoError(t, err)
	return f
}

// step has the check "test".
func step(id string, method methodology.Type) task.Step {
	return task.Step{
		ID: id, Name: id, Methodology: methodology.Method{Type: method}, Verification: task.Verification{Commands: []string{"test"}},
	}
}

// plan gives each subtask the check "test".
func (f *fixture) plan(ids ...string) {
	f.t.Helper()
	var subtasks []task.Subtask
	for _, id := range ids {
		subtasks = append(subtasks, task.Subtask{ID: id, Title: id, Commands: []string{"test"}})
	}
	_, err := f.tasks.Plan(f.t.Context(), task.PlanRequest{Subtasks: subtasks})
	require.NoError(f.t, err)
}

// dispatch returns the files of the subtask's worktree.
func (f *fixture) dispatch(id string) *tasktest.Repo {
	f.t.Helper()
	d, err := f.Dispatch(f.t.Context(), orchestrate.DispatchRequest{ClaimRequest: task.ClaimRequest{SubtaskID: id}, Worktree: true})
	require.NoError(f.t, err)
	return f.workspace.Workdir(d.Worktree)
}

// report is about the subtask x.
func (f *fixture) report(status task.SubtaskStatus) (orchestrate.ReportResult, error) {
	return f.Report(f.t.Context(), task.UpdateSubtaskRequest{SubtaskID: "x", Status: status})
}

// An agent gets its brief and the files that it is to work in, and answers.
type agent func(brief string, files *tasktest.Repo) string

func (f *fixture) drive(opts *orchestrate.DriverOptions, do agent) orchestrate.RunResult {
	f.t.Helper()
	b, err := bridge.New(&bridgetest.Agent{Do: func(_ context.Context, c bridge.Call) (string, error) {
		return do(c.Task, f.workspace.Workdir(c.Dir)), nil
	}}, nil)
	require.NoError(f.t, err)
	driver, err := orchestrate.NewDriver(f.Orchestrator, b, opts)
	require.NoError(f.t, err)
	res, err := driver.Run(f.t.Context(), "t")
	require.NoError(f.t, err)
	return res
}
