package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/examples/longhaul/internal/cli"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

// asHost makes the test binary act as the reference host.
const asHost = "BENCH_AS_LONGHAUL"

func TestMain(m *testing.M) {
	switch os.Getenv(asHost) {
	case "":
		testenv.Main(m)
	case "floor":
		readAndDecode(os.Args[1])
	default:
		os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
}

const (
	stateFile = ".sag_task_state.json"
	eventLog  = ".sag_metrics.jsonl"
)

// compare runs op and floor in turns, so that both see the same machine, and
// reports how many times longer op takes.
func compare(b *testing.B, unit string, op, floor func() error) {
	compareAfter(b, unit, func() error { return nil }, op, floor)
}

// compareAfter is compare with work before each turn that does not count.
func compareAfter(b *testing.B, unit string, prepare, op, floor func() error) {
	var took [2]time.Duration
	for b.Loop() {
		require.NoError(b, prepare())
		for i, fn := range []func() error{op, floor} {
			start := time.Now()
			err := fn()
			took[i] += time.Since(start)
			require.NoError(b, err)
		}
	}
	b.ReportMetric(float64(took[0].Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(took[0])/float64(took[1]), unit)
}

// repeated is for what is too quick to time once.
func repeated(times int, fn func() error) func() error {
	return func() error {
		for range times {
			if err := fn(); err != nil {
				return err
			}
		}
		return nil
	}
}

// usualSteps makes a task of about 5 KB.
const usualSteps = 9

func definition(steps int) task.CreateRequest {
	phase := task.Phase{ID: "p", Name: "Build"}
	for i := range steps {
		phase.Steps = append(phase.Steps, task.Step{
			ID: fmt.Sprint("s", i), Name: fmt.Sprint("Step ", i), Description: strings.Repeat("Some words on the goal. ", 7),
			Verification: task.Verification{Commands: []string{"true"}},
		})
	}
	return task.CreateRequest{ID: "t", Name: "A usual task", Phases: []task.Phase{phase}}
}

// newHost returns a host whose active task is t.
func newHost(b testing.TB, opts *local.Options) (*local.Host, testenv.Dir) {
	pool := testenv.NewDir(b)
	host, err := local.Open(pool.Path, opts)
	require.NoError(b, err)
	_, err = host.Tasks.Create(b.Context(), definition(usualSteps))
	require.NoError(b, err)
	return host, pool
}
