//go:build unix

package bench

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/command"
	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/examples/longhaul/internal/cli"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/store"
)

func oneStep(id string, after ...string) task.CreateRequest {
	step := task.Step{ID: "s", Name: "S", Verification: task.Verification{Commands: []string{"true"}}}
	return task.CreateRequest{ID: id, Name: id, After: after, Phases: []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{step}}}}
}

// BenchmarkWorker lands 32 tasks of 2 seconds with 4 agents, against the 16 seconds that those take.
func BenchmarkWorker(b *testing.B) {
	const tasks, agents, each = 32, 4, 2 * time.Second
	var took time.Duration
	for b.Loop() {
		pool, project := testenv.NewDir(b), testenv.NewRepo(b, "README", "")
		host, err := local.Open(pool.Path, &local.Options{AllowWorkdirs: []string{project.Path}})
		require.NoError(b, err)
		for n := range tasks {
			req := oneStep(fmt.Sprint("t", n))
			req.Workdir, req.BaseBranch = project.Path, "trunk"
			req.Phases[0].Steps[0].Verification.Commands = []string{"test -f " + req.ID} // which confirms it, so no review is needed
			_, err := host.Tasks.Create(b.Context(), req)
			require.NoError(b, err)
		}
		start := time.Now()
		require.Zero(b, cli.Main([]string{"--root", pool.Path, "work", "--land", "--until-idle", "--agent-cmd", `sh -c 'sleep 2; touch $LONGHAUL_TASK'`}, nil, io.Discard, io.Discard))
		took += time.Since(start)
		require.Len(b, strings.Fields(project.Git("ls-files")), tasks+1)
	}
	b.ReportMetric(float64(took)/float64(b.N)/float64(tasks/agents*each), "x-ideal")
}

// BenchmarkNextTask has the oldest 9,000 tasks wait for one that is paused, and 1,000 ready.
func BenchmarkNextTask(b *testing.B) {
	d, ctx := newDatabase(b), b.Context()
	for n := range poolSize + 1 {
		u := task.Update{
			Summary: task.Summary{ID: fmt.Sprint("t", n)}, Doc: make([]byte, 2000), Entry: store.QueueEntry{CreatedAt: time.Unix(int64(n), 0)},
		}
		if n > 0 {
			u.Entry.Lane = store.LaneWork
		}
		if n > 0 && n <= 9000 {
			u.Entry.Awaits = "t0"
		}
		_, err := d.store.Save(ctx, u)
		require.NoError(b, err)
	}
	_, err := d.ExecContext(ctx, `ANALYZE`)
	require.NoError(b, err)
	host, err := local.Open(b.TempDir(), &local.Options{Store: d.store, Machine: "m"})
	require.NoError(b, err)
	backlog := host.Tasks.Runs()
	compare(b, "x-primary-key", repeated(100, func() error {
		for e, err := range backlog.Entries(ctx, store.LaneWork) {
			require.Equal(b, "t9001", e.TaskID)
			return err
		}
		return io.EOF
	}), repeated(100, func() error {
		var revision string
		return d.QueryRowContext(ctx, `SELECT revision FROM longhaul_tasks WHERE id = $1`, "t5000").Scan(&revision)
	}))
}

// BenchmarkIdleWorker has 200 tasks that wait for one that is paused.
func BenchmarkIdleWorker(b *testing.B) {
	for _, store := range []string{"files", "postgres"} {
		b.Run(store, func(b *testing.B) {
			opts := &local.Options{}
			if store == "postgres" {
				opts.Store, opts.Machine = newDatabase(b).store, "m"
			}
			host, _ := newHost(b, opts)
			_, err := host.Tasks.Pause(b.Context(), task.PauseRequest{})
			require.NoError(b, err)
			for n := range 200 {
				_, err := host.Tasks.Create(b.Context(), oneStep(fmt.Sprint("t", n), "t"))
				require.NoError(b, err)
			}
			agent, err := command.New([]string{"false"}, nil)
			require.NoError(b, err)
			calls, err := bridge.New(agent, nil)
			require.NoError(b, err)
			driver, err := orchestrate.NewDriver(host.Orchestrator, calls, nil)
			require.NoError(b, err)
			worker, err := orchestrate.NewWorker(driver, &orchestrate.WorkerOptions{Land: true})
			require.NoError(b, err)
			ctx, cancel := context.WithCancel(b.Context())
			done := make(chan error)
			go func() { _, err := worker.Run(ctx); done <- err }()
			time.Sleep(time.Second) // past its first look, which decodes every task

			before := testenv.ProcessorTime(b)
			for b.Loop() {
				time.Sleep(time.Minute)
			}
			b.ReportMetric(100*float64(testenv.ProcessorTime(b)-before)/float64(b.Elapsed()), "%-of-a-core")
			cancel()
			require.ErrorIs(b, <-done, context.Canceled)
		})
	}
}
