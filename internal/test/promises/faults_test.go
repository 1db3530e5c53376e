//go:build unix

package promises

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/longhaul/longhaul/adapters/filestore"
	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/signatures"
	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/internal/system/filelock"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

// A failure says what becomes of an operation that comes so many after the one chosen to fail.
type failure struct {
	name  string
	apply func(distance int, do func() error) error
}

var failures = []failure{
	{"fails", func(distance int, do func() error) error {
		if distance == 0 {
			return syscall.EIO
		}
		return do()
	}},
	{"happens but is reported as failed", func(distance int, do func() error) error {
		if err := do(); distance != 0 {
			return err
		}
		return syscall.EIO
	}},
	{"finds the disk full, as does all after it", func(distance int, do func() error) error {
		if distance >= 0 {
			return syscall.ENOSPC
		}
		return do()
	}},
}

// A world is a pool with real git, and a host that has seen nothing of it yet.
type world struct {
	*local.Host
	t    *testing.T
	ctx  context.Context
	pool testenv.Dir
}

func openWorld(t *testing.T, pool testenv.Dir) world {
	host, err := local.Open(pool.Path, nil)
	require.NoError(t, err)
	return world{host, t, t.Context(), testenv.Dir{T: t, Path: pool.Path}}
}

// under returns a world whose calls go through the hook.
func (w world) under(hook fault.Hook) world {
	w.ctx = fault.WithHook(w.ctx, hook)
	return w
}

func (w world) create() error {
	_, err := w.Tasks.Create(w.ctx, definition("t", task.Step{ID: "a", Name: "A"}, task.Step{
		ID: "b", Name: "B", Gate: &task.Gate{ID: "g", Question: "?"},
	}))
	return err
}

func (w world) advance() error {
	_, err := w.Tasks.Advance(w.ctx, task.AdvanceRequest{TaskID: "t", FromStep: "a"})
	return err
}

// key signs every approval. It counts where a policy lists it.
var key, _ = ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))

func (w world) atSignedGate() {
	w.pool.Write("t/"+task.PolicyFile, "signers:\n- owner "+string(ssh.MarshalAuthorizedKey(key.PublicKey())))
	w.atGate()
}

// pauseWhilePinned writes the state in place.
func (w world) pauseWhilePinned() error {
	release, err := filelock.Pin(w.ctx, w.pool.Join("t/"+sagfile.StateName))
	if err != nil {
		return err
	}
	defer release()
	return w.pause()
}

func (w world) approve() error {
	_, err := w.Tasks.Decide(w.ctx, task.DecideRequest{
		TaskID: "t", GateID: "g", Verdict: task.Approve, Actor: person, Signer: signatures.NewSigner(key),
	})
	return err
}

func (w world) pause() error {
	_, err := w.Tasks.Pause(w.ctx, task.PauseRequest{TaskID: "t"})
	return err
}

func (w world) merge() error {
	_, err := w.Orchestrator.Report(w.ctx, task.UpdateSubtaskRequest{TaskID: "t", SubtaskID: "x", Status: task.SubtaskDone})
	return err
}

func (w world) withWork() {
	require.NoError(w.t, w.create())
	w.pool.Write("t/work", "of step a")
}

func (w world) atGate() {
	w.withWork()
	require.NoError(w.t, w.advance())
	w.pool.Write("t/more", "of step b")
	_, err := w.Tasks.Advance(w.ctx, task.AdvanceRequest{})
	require.ErrorIs(w.t, err, task.ErrBlocked)
}

func (w world) withSubtask() {
	w.withWork()
	_, err := w.Tasks.Plan(w.ctx, task.PlanRequest{Subtasks: []task.Subtask{{ID: "x", Title: "X"}}})
	require.NoError(w.t, err)
	d, err := w.Orchestrator.Dispatch(w.ctx, orchestrate.DispatchRequest{ClaimRequest: task.ClaimRequest{SubtaskID: "x"}, Worktree: true})
	require.NoError(w.t, err)
	testenv.Dir{T: w.t, Path: d.Worktree}.Write("part", "of subtask x")
	w.pool.Write("t/meanwhile", "in the task")
}

// state is what the next call finds.
func (w world) state() string {
	res, err := w.Tasks.Status(w.ctx, "t")
	if errors.Is(err, task.ErrNotFound) {
		return "no task"
	}
	require.NoError(w.t, err)
	store, err := filestore.New(w.pool.Path, nil)
	require.NoError(w.t, err)
	t := res.Task
	return fmt.Sprint(t.Status, t.StepID, len(t.Requests), len(t.Decisions), len(t.Closures),
		t.Work.Plan.Count(task.SubtaskDone), eventKinds(w.t, store, "t"))
}

// finish takes the task to its end, and returns its history and its content.
func (w world) finish() string {
	res, err := w.Tasks.Get(w.ctx, "t")
	require.NoError(w.t, err)
	if !res.Task.Status.Finished() {
		_, err = w.Tasks.Resume(w.ctx, "t")
		require.NoError(w.t, err)
		if res.Task.StepID == "a" {
			require.NoError(w.t, w.advance())
		}
		require.NoError(w.t, w.approve())
	}
	audit, err := w.Tasks.Audit(w.ctx, task.AuditRequest{TaskID: "t"})
	require.NoError(w.t, err)
	assert.True(w.t, audit.Sound(), audit.Steps)
	tree := w.pool.Sub("t")
	return w.state() + tree.Git("rev-parse", "HEAD^{tree}") + tree.Git("status", "--short")
}

func TestAFailureAtAnyPointLeavesTheOldStateOrTheNew(t *testing.T) {
	for _, call := range []struct {
		name    string
		prepare func(world)
		do      func(world) error
	}{
		{"create", func(w world) { w.pool.Write("README", "") }, world.create},
		{"advance", world.withWork, world.advance},
		{"approve", world.atGate, world.approve},
		{"signed approval", world.atSignedGate, world.approve},
		{"pause beside a sandbox", world.withWork, world.pauseWhilePinned},
		{"pause", world.withWork, world.pause},
		{"merge", world.withSubtask, world.merge},
	} {
		t.Run(call.name, func(t *testing.T) {
			// Worktrees know their paths, so each run gets the same one.
			pool, backup := testenv.NewDir(t).Sub("pool"), testenv.NewDir(t).Join("pool")
			w := openWorld(t, pool)
			call.prepare(w)
			before := w.state()
			require.NoError(t, exec.Command("cp", "-a", pool.Path, backup).Run())
			var points []string
			record := counting(func(_ int, name string, do func() error) error {
				points = append(points, strings.ReplaceAll(name, pool.Path, ""))
				return do()
			})
			require.NoError(t, call.do(w.under(record)))
			after := w.state()
			end := w.finish()
			require.NotEqual(t, before, after)
			for _, kind := range []string{"write", "sync", "rename"} {
				require.True(t, slices.ContainsFunc(points, func(p string) bool { return strings.HasPrefix(p, kind) }), kind)
			}
			t.Log(len(points), "points")

			for point, name := range points {
				for i, f := range failures {
					if !thorough() && (i != point%len(failures) || point%testenv.Scale(10, 1, 1) != 0) {
						continue
					}
					t.Run(fmt.Sprint(point, " ", name, " ", f.name), func(t *testing.T) {
						require.NoError(t, os.RemoveAll(pool.Path))
						require.NoError(t, exec.Command("cp", "-a", backup, pool.Path).Run())
						fail := counting(func(n int, _ string, do func() error) error { return f.apply(n-point, do) })
						err := call.do(openWorld(t, pool).under(fail))

						w := openWorld(t, pool)
						found := w.state()
						if err != nil && found == before {
							require.NoError(t, call.do(w), "the retry after: %v", err)
							found = w.state()
						}
						require.Equal(t, after, found, "after: %v", err)
						assert.Equal(t, end, w.finish())
					})
				}
			}
		})
	}
}

// counting numbers the operations, and does them one at a time.
func counting(fn func(n int, name string, do func() error) error) fault.Hook {
	var mu sync.Mutex
	n := -1
	return func(name string, do func() error) error {
		mu.Lock()
		defer mu.Unlock()
		n++
		return fn(n, name, do)
	}
}
