//go:build unix

package promises

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/filestore"
	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

// life is the events of a task, each of which a worker acknowledges once it has made it happen.
var life = []task.EventKind{
	task.EventCreate, task.EventPlan, task.EventDispatch, task.EventSubtaskComplete, task.EventPause, task.EventResume,
	task.EventAdvance, task.EventRequest, task.EventDecision, task.EventAdvance, task.EventComplete,
}

// runWorker takes one task after another through its life, from wherever the
// last worker was killed. It prints how far it has got, and stops at any error.
func runWorker(pool string) error {
	ctx := context.Background()
	host, err := local.Open(pool, nil)
	if err != nil {
		return err
	}
	store, err := filestore.New(pool, nil)
	if err != nil {
		return err
	}
	all, err := host.Tasks.List(ctx)
	if err != nil {
		return err
	}
	for n, last := max(0, len(all)-1), ""; ; {
		id := fmt.Sprintf("t%04d", n)
		res, err := host.Tasks.Status(ctx, id)
		if err != nil && !errors.Is(err, task.ErrNotFound) {
			return err
		}
		events := 0
		for range store.Events(ctx, id) {
			events++
		}
		if fmt.Sprintln(id, events) == last {
			return fmt.Errorf("%s is stuck before %s: %v %v", id, life[events], res.Blockers, res.Warnings)
		}
		last = fmt.Sprintln(id, events)
		fmt.Print(last)
		if events == len(life) {
			n++
		} else if err := cause(ctx, host, id, res.Result, life[events]); err != nil {
			return fmt.Errorf("%s of %s: %w", life[events], id, err)
		}
	}
}

func cause(ctx context.Context, host *local.Host, id string, at task.Result, next task.EventKind) (err error) {
	switch next {
	case task.EventCreate:
		_, err = host.Tasks.Create(ctx, definition(id, task.Step{ID: "a", Name: "A"}, task.Step{
			ID: "b", Name: "B", Gate: &task.Gate{ID: "g", Question: "?"},
		}))
	case task.EventPlan:
		_, err = host.Tasks.Plan(ctx, task.PlanRequest{TaskID: id, Subtasks: []task.Subtask{{ID: "x", Title: "X"}}})
	case task.EventDispatch:
		_, err = host.Orchestrator.Dispatch(ctx, orchestrate.DispatchRequest{ClaimRequest: task.ClaimRequest{TaskID: id}, Worktree: true})
	case task.EventSubtaskComplete:
		err = doSubtask(ctx, host, at.Task)
	case task.EventPause:
		_, err = host.Tasks.Pause(ctx, task.PauseRequest{TaskID: id})
	case task.EventResume:
		_, err = host.Tasks.Resume(ctx, id)
	case task.EventDecision:
		_, err = host.Tasks.Decide(ctx, task.DecideRequest{TaskID: id, GateID: "g", Verdict: task.Approve, Actor: person})
	default:
		err = os.WriteFile(filepath.Join(at.Dir, at.Task.StepID), []byte("work"), 0o644)
		if err == nil {
			_, err = host.Tasks.Advance(ctx, task.AdvanceRequest{TaskID: id})
		}
		if next == task.EventRequest && errors.Is(err, task.ErrBlocked) {
			return nil
		}
	}
	return err
}

func doSubtask(ctx context.Context, host *local.Host, t task.Task) error {
	if !t.Work.Plan.All()[0].Merging {
		d, err := host.Orchestrator.Dispatch(ctx, orchestrate.DispatchRequest{
			ClaimRequest: task.ClaimRequest{TaskID: t.ID, SubtaskID: "x"}, Worktree: true,
		})
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(d.Worktree, "x"), []byte("work"), 0o644); err != nil {
			return err
		}
	}
	_, err := host.Orchestrator.Report(ctx, task.UpdateSubtaskRequest{TaskID: t.ID, SubtaskID: "x", Status: task.SubtaskDone})
	return err
}

func TestKillsLoseNothingAcknowledged(t *testing.T) {
	kills := testenv.Scale(5, 15, 1000)
	pool, random := testenv.NewDir(t), rand.New(rand.NewPCG(1, 2))
	store, err := filestore.New(pool.Path, nil)
	require.NoError(t, err)
	for kill := range kills {
		worker := child(t, "worker", pool.Path)
		var stderr strings.Builder
		worker.Stderr, worker.SysProcAttr = &stderr, &syscall.SysProcAttr{Setpgid: true}
		stdout, err := worker.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, worker.Start())

		// Three lines take at least one call, so three workers in four must get past
		// whatever the last one left. The fourth may be killed while it tries.
		lines, last := bufio.NewScanner(stdout), ""
		for range []int{3, 3, 3, 1}[kill%4] {
			lines.Scan()
			last = lines.Text()
		}
		time.Sleep(time.Duration(random.Int64N(int64(150 * time.Millisecond))))
		// The group holds its git processes too.
		_ = syscall.Kill(-worker.Process.Pid, syscall.SIGKILL) // if it has ended by itself, Wait says why
		for lines.Scan() {
			last = lines.Text()
		}
		require.ErrorContains(t, worker.Wait(), "killed", "kill %d: %s", kill, &stderr)

		var id string
		var acknowledged int
		_, err = fmt.Sscan(last, &id, &acknowledged)
		require.NoError(t, err)
		kinds := eventKinds(t, store, id)
		require.GreaterOrEqual(t, len(kinds), acknowledged, "kill %d", kill)
		require.Equal(t, life[:len(kinds)], append(life[:0:0], kinds...), "kill %d", kill)
	}

	w := openWorld(t, pool)
	all, err := w.Tasks.List(t.Context())
	require.NoError(t, err)
	require.Greater(t, len(all), kills/len(life), "the workers got on")
	for _, s := range all[:len(all)-1] {
		assert.Equal(t, task.Completed, s.Status)
		assert.Empty(t, s.Warnings)
		audit, err := w.Tasks.Audit(t.Context(), task.AuditRequest{TaskID: s.ID})
		require.NoError(t, err)
		assert.True(t, audit.Sound(), audit.Steps)
		assert.Equal(t, "workworkwork", pool.Sub(s.ID).Git("show", "HEAD:a", "HEAD:b", "HEAD:x"), s.ID)
		assert.Empty(t, pool.Sub(s.ID).Git("status", "--short"), s.ID)
	}
	t.Log(kills, "kills over", len(all), "tasks")
}
