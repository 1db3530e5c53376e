package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
)

func Example() {
	ctx := context.Background()
	b, _ := bridge.New(&bridgetest.Agent{}, nil)
	_, _ = b.Call(ctx, bridge.Request{Task: "remember port 8644", Session: "ops"})
	for _, req := range []bridge.Request{
		{Task: "recall", Session: "ops"},
		{Task: "recall"},
		{Task: "recall", Session: "ops", Reset: true},
	} {
		res, _ := b.Call(ctx, req)
		fmt.Println(res.Output)
	}
	// Output:
	// I recall: port 8644.
	// I recall: .
	// I recall: .
}

func TestFakeConforms(t *testing.T) {
	bridgetest.TestAgent(t, func(*testing.T) bridge.AgentCaller { return &bridgetest.Agent{} })
}

func open(t *testing.T, agent bridge.AgentCaller, opts bridge.Options) *bridge.Bridge {
	b, err := bridge.New(agent, &opts)
	require.NoError(t, err)
	return b
}

// schedule makes calls that each take a minute, in the order given as
// "session/task", and returns the minute at which each began or its error.
func schedule(t *testing.T, opts bridge.Options, calls ...string) (outcomes []string) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		b := open(t, &bridgetest.Agent{Do: func(context.Context, bridge.Call) (string, error) {
			defer time.Sleep(time.Minute)
			return fmt.Sprint(time.Since(start).Minutes()), nil
		}}, opts)
		outcomes = make([]string, len(calls))
		var wg sync.WaitGroup
		for i, call := range calls {
			session, task, _ := strings.Cut(call, "/")
			ctx := t.Context()
			if task == "impatient" {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Second)
				defer cancel()
			}
			wg.Go(func() {
				res, err := b.Call(ctx, bridge.Request{Task: task, Session: session, Reset: task == "reset"})
				outcomes[i] = res.Output
				for name, kind := range map[string]error{
					"full": bridge.ErrQueueFull, "left": context.DeadlineExceeded, "timeout": bridge.ErrTimeout,
				} {
					if errors.Is(err, kind) {
						outcomes[i] = name
					}
				}
			})
			synctest.Wait()
		}
		wg.Wait()
	})
	return outcomes
}

func TestQueue(t *testing.T) {
	assert.Equal(t, []string{"0", "1", "2", "3"}, schedule(t, bridge.Options{Timeout: 90 * time.Second}, "/a", "/b", "s/c", "/d"),
		"serial and in order, and the wait does not count towards the timeout")
	assert.Equal(t, []string{"0", "1", "0", "2"}, schedule(t, bridge.Options{Width: 2}, "s/a", "s/b", "/c", "s/reset"),
		"a session runs once at a time without holding up others, and a reset waits its turn")
	assert.Equal(t, []string{"0", "1", "full"}, schedule(t, bridge.Options{QueueLength: 1}, "/a", "/b", "/c"))
	assert.Equal(t, []string{"0", "left", "1"}, schedule(t, bridge.Options{}, "/a", "/impatient", "/c"))
}

func TestTimeoutKeepsThePartialAnswerAndTheSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		agent := &bridgetest.Agent{}
		b, start := open(t, agent, bridge.Options{Log: &log}), time.Now()
		res, err := b.Call(t.Context(), bridge.Request{Task: "hang", Session: "s"})
		require.ErrorIs(t, err, bridge.ErrTimeout)
		assert.Equal(t, "partial", res.Output)
		assert.Equal(t, 10*time.Minute, time.Since(start))
		assert.JSONEq(t, `{"ts":"2000-01-01T00:00:00Z","session":"s","task":"hang","waited_ms":0,`+
			`"duration_ms":600000,"output_chars":7,"outcome":"timeout"}`, log.String())

		_, err = b.Call(t.Context(), bridge.Request{Task: "again", Session: "s"})
		require.NoError(t, err)
		assert.NotEmpty(t, agent.Calls()[1].SessionID)
	})
}

type brokenDisk struct{}

func (brokenDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestLongAnswerKeepsBothEnds(t *testing.T) {
	b := open(t, &bridgetest.Agent{}, bridge.Options{Log: brokenDisk{}})
	for _, char := range []string{"x", "é", "账", "🧾"} {
		head, tail := "<"+strings.Repeat(char, 3999), strings.Repeat(char, 3999)+">"
		for omitted, gap := range map[int]string{
			0: "", 1: "\n[… 1 characters left out …]\n", 50_000: "\n[… 50000 characters left out …]\n",
		} {
			res, err := b.Call(t.Context(), bridge.Request{Task: head + strings.Repeat(char, omitted) + tail})
			require.NoError(t, err)
			assert.Equal(t, bridge.Result{Output: head + gap + tail, Omitted: omitted}, res)
		}
	}
}

func TestBadRequestsNeverReachTheAgent(t *testing.T) {
	agent := &bridgetest.Agent{}
	for field, req := range map[string]bridge.Request{
		"task":          {Task: " \n", Session: "s", Reset: true},
		"reset_session": {Task: "x", Reset: true},
		"session":       {Task: "x", Session: strings.Repeat("s", 101)},
	} {
		_, err := open(t, agent, bridge.Options{}).Call(t.Context(), req)
		require.ErrorIs(t, err, bridge.ErrInvalid)
		require.ErrorContains(t, err, field+":")
	}
	assert.Empty(t, agent.Calls())
}

func TestLostSessionStartsAfreshAndSaysSo(t *testing.T) {
	agent := &bridgetest.Agent{}
	b := open(t, agent, bridge.Options{})
	_, err := b.Call(t.Context(), bridge.Request{Task: "remember 7", Session: "s"})
	require.NoError(t, err)
	require.NoError(t, agent.DeleteSession(t.Context(), bridge.Call{SessionID: "session-1"}))
	res, err := b.Call(t.Context(), bridge.Request{Task: "recall", Session: "s"})
	require.NoError(t, err)
	assert.Equal(t, "I recall: .", res.Output)
	assert.Contains(t, res.Warnings[0], "without its earlier context")
}
