package local_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/filestore"
	"github.com/longhaul/longhaul/adapters/gitrepo"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func TestAHostsOwnAgentAndRunnerLeakNoSecret(t *testing.T) {
	const token = "tok-5f1d9c27e4"
	t.Setenv("BILLING_TOKEN", token)
	pool := testenv.NewDir(t)
	store, err := filestore.New(pool.Path, nil)
	require.NoError(t, err)
	workspace, err := gitrepo.New(pool.Path, nil)
	require.NoError(t, err)
	runner := &tasktest.Runner{}
	runner.On("test", tasktest.Reply{ExitCode: 1, Stdout: "stdout " + token, Stderr: "stderr " + token})
	var shown strings.Builder
	tasks, err := task.NewService(store, workspace, runner, &task.Options{
		OnOutput: func(_ context.Context, _ task.Command, output []byte) { shown.Write(output) },
	})
	require.NoError(t, err)
	step := task.Step{ID: "a", Name: "A", Verification: task.Verification{Commands: []string{"test"}}}
	phases := []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{step}}}
	_, err = tasks.Create(t.Context(), task.CreateRequest{ID: "t", Name: "T", Phases: phases})
	require.NoError(t, err)

	calls := 0
	agent, err := bridge.New(&bridgetest.Agent{Do: func(_ context.Context, c bridge.Call) (string, error) {
		if c.Activity != nil {
			_, _ = io.WriteString(c.Activity, "activity "+token+"\n")
		}
		calls++
		if calls > 1 {
			return "", errors.New("error " + token)
		}
		pool.Write("t/work", "done\n")
		return "answer " + token, nil
	}}, nil)
	require.NoError(t, err)
	orchestrator, err := orchestrate.New(tasks, &orchestrate.Options{Worktrees: workspace})
	require.NoError(t, err)
	driver, err := orchestrate.NewDriver(orchestrator, agent, nil)
	require.NoError(t, err)
	res, err := driver.Run(t.Context(), "t")
	require.NoError(t, err)
	tools, err := plugin.New(&plugin.Options{Tasks: tasks, Agents: map[string]*bridge.Bridge{"other": agent}})
	require.NoError(t, err)
	called := tools.Call(t.Context(), "call_other", json.RawMessage(`{"task":"go"}`), nil).String()

	all := fmt.Sprint(pool.Files(), res, shown.String(), called)
	assert.NotContains(t, all, token)
	for _, source := range []string{"stdout", "stderr", "activity", "answer", "error"} {
		assert.Contains(t, all, source+" [$BILLING_TOKEN]")
	}
}
