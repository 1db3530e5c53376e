//go:build unix

package heavy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/pgstore"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/internal/testrig/testpg"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
)

// asClient makes the test binary act as one client.
const asClient = "HEAVY_CLIENT"

func TestMain(m *testing.M) {
	if os.Getenv(asClient) == "" {
		testenv.Main(m)
	}
	if err := runClient(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

// An operation is one call of a client on the task t, with what it saw.
type operation struct {
	Kind string
	// Value is the hypothesis that was written, or read.
	Value   string
	Paused  bool
	Refused bool
	// Call and Return are on the machine's clock.
	Call, Return int64
}

type register struct {
	value  string
	paused bool
}

var registerModel = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, input, _ any) (bool, any) {
		r, op := state.(register), input.(operation)
		switch op.Kind {
		case "write":
			if !r.paused {
				r.value = op.Value
			}
			return op.Refused == r.paused, r
		case "pause":
			return op.Refused == r.paused, register{r.value, true}
		case "resume":
			return !op.Refused && op.Paused == r.paused, register{r.value, false}
		case "list":
			return op.Paused == r.paused, r
		}
		return op.Paused == r.paused && op.Value == r.value, r
	},
}

func openHost(pool, url string) (*local.Host, error) {
	if url == "" {
		return local.Open(pool, nil)
	}
	db, err := testpg.Connect(url)
	if err != nil {
		return nil, err
	}
	store, err := pgstore.New(db, nil)
	if err != nil {
		return nil, err
	}
	return local.Open(pool, &local.Options{Store: store})
}

var hypothesis = regexp.MustCompile(`guess-\d+-\d+`)

func (op *operation) do(ctx context.Context, host *local.Host) (err error) {
	switch op.Kind {
	case "write":
		_, err = host.Tasks.Debug(ctx, task.DebugRequest{Hypothesis: op.Value})
	case "pause":
		_, err = host.Tasks.Pause(ctx, task.PauseRequest{})
	case "resume":
		var res task.ResumeResult
		res, err = host.Tasks.Resume(ctx, "t")
		op.Paused = res.Ended != nil
	case "list":
		var all []task.Summary
		all, err = host.Tasks.List(ctx)
		op.Paused = err == nil && all[0].Status == task.Paused
	case "get":
		var res task.Result
		res, err = host.Tasks.Get(ctx, "")
		op.Value, op.Paused = res.Task.Work.Method.Debug.Hypothesis, res.Task.Status == task.Paused
	case "context": // which is served from a cache for as long as the store's stamp holds
		var block string
		block, err = host.Context(ctx, plugin.Turn{Session: "s", Transient: true})
		op.Value, op.Paused = hypothesis.FindString(block), strings.Contains(block, "paused")
	}
	op.Refused = errors.Is(err, task.ErrBlocked)
	if op.Refused {
		return nil
	}
	return err
}

// runClient prints a history. Bursts of changes alternate with lulls, in which caches fill.
func runClient(pool, url, name string) error {
	host, err := openHost(pool, url)
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // its end is the signal to start
	var seed uint64
	_, _ = fmt.Sscan(name, &seed) // any seed will do
	random := rand.New(rand.NewPCG(seed, 0))
	kinds := strings.Fields("context context context get list write write write pause resume resume")
	var history []operation
	for n := range 300 {
		op := operation{Kind: kinds[random.IntN(len(kinds))], Value: fmt.Sprintf("guess-%s-%d", name, n)}
		if time.Now().UnixMilli()/60%2 == 0 {
			op.Kind = "context"
			time.Sleep(3 * time.Millisecond)
		}
		op.Call = time.Now().UnixNano()
		if err := op.do(context.Background(), host); err != nil {
			return err
		}
		op.Return = time.Now().UnixNano()
		history = append(history, op)
	}
	return json.NewEncoder(os.Stdout).Encode(history)
}

func TestProcessesSeeOneOrderOfEvents(t *testing.T) {
	t.Run("filestore", func(t *testing.T) { checkHistories(t, "") })
	t.Run("pgstore", func(t *testing.T) { checkHistories(t, testpg.Database(t)) })
}

func checkHistories(t *testing.T, url string) {
	pool := testenv.NewDir(t).Path
	host, err := openHost(pool, url)
	require.NoError(t, err)
	_, err = host.Tasks.Create(t.Context(), task.CreateRequest{ID: "t", Name: "T", Phases: []task.Phase{
		{ID: "p", Name: "P", Steps: []task.Step{{ID: "a", Name: "A", Methodology: methodology.Method{Type: methodology.Debug}}}},
	}})
	require.NoError(t, err)

	start, signal, err := os.Pipe()
	require.NoError(t, err)
	defer start.Close()
	var finishers []func() []operation
	for i := range 4 {
		var stdout, stderr strings.Builder
		client := testenv.Self(t, asClient+"=1", pool, url, fmt.Sprint(i))
		client.Stdin, client.Stdout, client.Stderr = start, &stdout, &stderr
		require.NoError(t, client.Start())
		finishers = append(finishers, func() (ops []operation) {
			require.NoError(t, client.Wait(), &stderr)
			require.NoError(t, json.Unmarshal([]byte(stdout.String()), &ops))
			return ops
		})
	}
	require.NoError(t, signal.Close())
	var history []porcupine.Operation
	for client, finish := range finishers {
		for _, op := range finish() {
			history = append(history, porcupine.Operation{ClientId: client, Input: op, Call: op.Call, Return: op.Return})
		}
	}
	assert.True(t, porcupine.CheckOperations(registerModel, history))

	end := time.Now().UnixNano()
	stale := porcupine.Operation{Input: operation{Kind: "context"}, Call: end, Return: end + 1}
	assert.False(t, porcupine.CheckOperations(registerModel, append(history, stale)), "a stale read would be noticed")
}
