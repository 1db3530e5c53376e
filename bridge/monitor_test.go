package bridge_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
)

type activity struct {
	mu       sync.Mutex
	sessions map[string]bridge.Observation
	moves    chan string
	watchErr error
}

func newActivity() *activity {
	return &activity{sessions: map[string]bridge.Observation{}, moves: make(chan string)}
}

func (a *activity) write(session string, state bridge.State, ago time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sessions[session] = bridge.Observation{Session: session, State: state, LastWrite: time.Now().Add(-ago)}
}

func (*activity) TryLock(context.Context) (func(), error) { return func() {}, nil }

func (a *activity) Scan(context.Context) ([]bridge.Observation, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.sessions)), nil
}

func (a *activity) Watch(ctx context.Context, moved func(string)) error {
	for a.watchErr == nil {
		select {
		case session := <-a.moves:
			moved(session)
		case <-ctx.Done():
			return nil
		}
	}
	return a.watchErr
}

// run starts a monitor that stops with the test. The bubble then fails if any goroutine is left.
func run(t *testing.T, a *activity, to bridge.Notifier, opts *bridge.MonitorOptions) {
	m, err := bridge.NewMonitor(a, to, opts)
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- m.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
}

func heard(n *bridgetest.Notifier) (lines []string) {
	synctest.Wait()
	for _, notice := range n.Notices() {
		lines = append(lines, notice.Event+" "+strings.Fields(notice.Detail)[1])
	}
	return lines
}

func TestOneAlertForTheStuckSessionAndOneWhenItMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, notifier := newActivity(), &bridgetest.Notifier{}
		a.write("finished", bridge.Finished, time.Hour)
		a.write("waiting", bridge.Waiting, time.Hour)
		a.write("abandoned", bridge.Working, 30*24*time.Hour)
		a.write("stuck", bridge.Working, 19*time.Minute)
		run(t, a, notifier, nil)
		assert.Empty(t, heard(notifier))
		for range 10 {
			a.write("busy", bridge.Working, 0)
			time.Sleep(30 * time.Second)
		}
		assert.Equal(t, []string{"hd_stall stuck"}, heard(notifier))

		a.write("busy", bridge.Finished, 0)
		a.write("stuck", bridge.Unknown, 0)
		a.moves <- "stuck"
		assert.Equal(t, []string{"hd_stall stuck", "hd_resumed stuck"}, heard(notifier), "without waiting for a scan")
		time.Sleep(48 * time.Hour)
		assert.Equal(t, []string{"hd_stall stuck", "hd_resumed stuck", "hd_stall stuck"}, heard(notifier),
			"a second stall is a second alert")
	})
}

func TestBrokenWatchIsReportedOnceAndScanningGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, notifier := newActivity(), &bridgetest.Notifier{}
		a.watchErr = errors.New("no space left on device")
		a.write("stuck", bridge.Working, 0)
		run(t, a, notifier, nil)
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"hd_watch_error for", "hd_stall stuck"}, heard(notifier))
	})
}

type lateReceiver struct {
	bridgetest.Notifier
	upAt time.Time
}

func (r *lateReceiver) Notify(ctx context.Context, n bridge.Notice) error {
	if time.Now().Before(r.upAt) {
		return errors.New("connection refused")
	}
	return r.Notifier.Notify(ctx, n)
}

func TestAlertOutlastsAReceiverThatIsDownForHours(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, receiver := newActivity(), &lateReceiver{upAt: time.Now().Add(3 * time.Hour)}
		a.write("stuck", bridge.Working, 0)
		run(t, a, receiver, nil)
		time.Sleep(4 * time.Hour)
		assert.Equal(t, []string{"hd_stall stuck"}, heard(&receiver.Notifier))
	})
}

type deadReceiver struct{}

func (deadReceiver) Notify(ctx context.Context, _ bridge.Notice) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestDeadReceiverDoesNotStallTheMonitor(t *testing.T) {
	var noticed, undelivered atomic.Int32
	synctest.Test(t, func(t *testing.T) {
		a := newActivity()
		run(t, a, deadReceiver{}, &bridge.MonitorOptions{
			OnNotice: func(bridge.Notice) { noticed.Add(1) },
			OnError:  func(error) { undelivered.Add(1) },
		})
		for _, session := range []string{"a", "b", "c"} {
			a.write(session, bridge.Working, 0)
			time.Sleep(time.Hour)
		}
		assert.EqualValues(t, 3, noticed.Load())
	})
	assert.EqualValues(t, 3, undelivered.Load())
}
