package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/filestore"
	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/metrics"
)

// withHistory returns a host whose task has logged so many runs of its checks.
func withHistory(b *testing.B, events int) (*local.Host, testenv.Dir) {
	host, pool := newHost(b, nil)
	line, err := json.Marshal(task.Event{Kind: task.EventVerify, PhaseID: "p", StepID: "s0", Passed: new(true)})
	require.NoError(b, err)
	pool.Write("t/"+eventLog, strings.Repeat(string(line)+"\n", events))
	// Without its extension the task is SagTask's, so the next call counts the log.
	state, _, _ := strings.Cut(pool.Read("t/"+stateFile), `"longhaul":`)
	pool.Write("t/"+stateFile, state+`"longhaul":null}`)
	_, err = host.Tasks.Verify(b.Context(), task.VerifyRequest{})
	require.NoError(b, err)
	res, err := host.Tasks.Metrics(b.Context(), "", metrics.Task)
	require.NoError(b, err)
	require.Equal(b, events+1, res.Verification.Runs)
	return host, pool
}

func BenchmarkSteadyTurn(b *testing.B) {
	for _, events := range []int{0, 100_000} {
		b.Run(fmt.Sprint("events=", events), func(b *testing.B) {
			host, pool := withHistory(b, events)
			time.Sleep(50 * time.Millisecond) // until then the store gives no stamp
			state := pool.Join("t/" + stateFile)
			compare(b, "x-stat", repeated(100, steadyTurn(b, host)), repeated(100, func() error {
				_, err := os.Stat(state)
				return err
			}))
		})
	}
}

func steadyTurn(b testing.TB, host *local.Host) func() error {
	return func() error {
		_, err := host.Context(b.Context(), plugin.Turn{Session: "s", Message: "Carry on, please."})
		return err
	}
}

func BenchmarkMetrics(b *testing.B) {
	call := func(events int) func() error {
		host, _ := withHistory(b, events)
		return func() error {
			_, err := host.Tasks.Metrics(b.Context(), "", metrics.Task)
			return err
		}
	}
	compare(b, "x-100-events", call(100_000), call(100))
}

func BenchmarkDurableUpdate(b *testing.B) {
	host, pool := newHost(b, nil)
	doc := []byte(pool.Read("t/" + stateFile))
	require.InDelta(b, 5000, len(doc), 500)
	floor := replacing(testenv.NewDir(b).Path, doc)
	n := 0
	b.Run("service", func(b *testing.B) {
		compare(b, "x-replace", func() error {
			n++
			_, err := host.Tasks.Debug(b.Context(), task.DebugRequest{TaskID: "t", Hypothesis: fmt.Sprint("guess ", n)})
			return err
		}, floor)
	})
	b.Run("store", func(b *testing.B) {
		store, err := filestore.New(testenv.NewDir(b).Path, nil)
		require.NoError(b, err)
		u := task.Update{Summary: task.Summary{ID: "t"}, Doc: doc, Events: [][]byte{[]byte(`{"event":"debug_update"}`)}}
		compare(b, "x-replace", func() (err error) {
			u.Revision, err = store.Save(b.Context(), u)
			return err
		}, floor)
	})
}

// replacing is the least that a durable update can do.
func replacing(dir string, doc []byte) func() error {
	return func() error {
		f, err := os.Create(filepath.Join(dir, "temp"))
		if err != nil {
			return err
		}
		_, err = f.Write(doc)
		err = errors.Join(err, f.Sync(), f.Close(), os.Rename(f.Name(), filepath.Join(dir, "state")))
		d, openErr := os.Open(dir)
		return errors.Join(err, openErr, d.Sync(), d.Close())
	}
}

func BenchmarkList(b *testing.B) {
	_, pool := newHost(b, nil)
	doc := pool.Read("t/" + stateFile)
	for i := range 999 {
		pool.Write(fmt.Sprint("t", i, "/", stateFile), doc)
	}
	self, err := os.Executable()
	require.NoError(b, err)
	process := func(role string, args ...string) func() error {
		return func() error {
			cmd := exec.Command(self, args...)
			cmd.Env = append(os.Environ(), asHost+"="+role)
			if role == "floor" {
				cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
			}
			out, err := cmd.Output()
			if listed := strings.Count(string(out), "A usual task"); listed != 1000 {
				return errors.Join(err, fmt.Errorf("%s listed %d tasks", role, listed))
			}
			return err
		}
	}
	compare(b, "x-decode", process("host", "--root", pool.Path, "list"), process("floor", pool.Path))
}

// readAndDecode is the floor of a listing, as a process of its own.
func readAndDecode(pool string) { fmt.Println(strings.Join(decodedNames(pool), "\n")) }

func decodedNames(pool string) (decoded []string) {
	names, _ := filepath.Glob(filepath.Join(pool, "*")) // the caller counts them
	for _, name := range names {
		var state struct {
			Name, Status string
			Phases       []task.Phase
		}
		if data, err := os.ReadFile(filepath.Join(name, stateFile)); err == nil && json.Unmarshal(data, &state) == nil {
			decoded = append(decoded, state.Name)
		}
	}
	return decoded
}
