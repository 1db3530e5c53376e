//go:build unix

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

// watchedPool has every fifth task at a gate, and has been listed once.
func watchedPool(b *testing.B, tasks int) (*local.Host, testenv.Dir) {
	host, pool := newHost(b, nil)
	docs := []string{pool.Read("t/" + stateFile)}
	req := definition(usualSteps)
	req.ID, req.Phases[0].Steps[0] = "gated", task.Step{ID: "first", Name: "First", Gate: &task.Gate{ID: "asked", Question: "Go on?"}}
	_, err := host.Tasks.Create(b.Context(), req)
	require.NoError(b, err)
	_, err = host.Tasks.Advance(b.Context(), task.AdvanceRequest{})
	require.ErrorIs(b, err, task.ErrBlocked)
	docs = append(docs, docs[0], docs[0], docs[0], pool.Read("gated/"+stateFile))
	for i := 1; i < tasks-1; i++ {
		pool.Write(fmt.Sprint("t", i, "/", stateFile), docs[(i+4)%5])
	}
	time.Sleep(50 * time.Millisecond) // a state that has only just been written is read each time
	require.NoError(b, inbox(b, host, tasks)())
	return host, pool
}

func inbox(b *testing.B, host *local.Host, tasks int) func() error {
	return func() error {
		items, err := host.Tasks.Reader().Inbox(b.Context())
		require.Len(b, items, tasks/5)
		return err
	}
}

func BenchmarkWarmListing(b *testing.B) {
	const tasks = 1000
	host, pool := watchedPool(b, tasks)
	floor := func() error {
		if n := len(decodedNames(pool.Path)); n != tasks {
			return fmt.Errorf("the floor decoded %d tasks", n)
		}
		return nil
	}
	b.Run("inbox", func(b *testing.B) { compare(b, "x-decode", inbox(b, host, tasks), floor) })
	b.Run("list", func(b *testing.B) {
		compare(b, "x-decode", func() error {
			require.True(b, host.Call(b.Context(), "sag_task_list", nil, nil).OK)
			return nil
		}, floor)
	})
	b.Run("tenfold", func(b *testing.B) {
		larger, _ := watchedPool(b, 10*tasks)
		compare(b, "x-smaller", inbox(b, larger, 10*tasks), inbox(b, host, tasks))
	})
}
