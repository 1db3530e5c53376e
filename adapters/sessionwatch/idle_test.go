//go:build unix

package sessionwatch_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

// BenchmarkIdleMonitor reports the share of one core that a monitor of 10,000
// sessions takes, over whole scan periods of 30 seconds.
func BenchmarkIdleMonitor(b *testing.B) {
	const period = 30 * time.Second
	dir, log := testenv.NewDir(b), frames(b, records("turn/start turn/end"))
	for i := range 10_000 {
		dir.Write(fmt.Sprintf("--project-%d--/session-%d/session.jsonl.zstd", i%100, i), log)
	}
	time.Sleep(3 * time.Second) // a log that was just written is read again on the next scan
	monitor, err := bridge.NewMonitor(open(b, dir), &bridgetest.Notifier{}, &bridge.MonitorOptions{
		OnNotice: func(n bridge.Notice) { b.Error(n.Detail) },
	})
	require.NoError(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error)
	go func() { done <- monitor.Run(ctx) }()
	time.Sleep(period / 2) // past the first scan, which reads every log

	before := testenv.ProcessorTime(b)
	for b.Loop() {
		time.Sleep(period)
	}
	b.ReportMetric(100*float64(testenv.ProcessorTime(b)-before)/float64(b.Elapsed()), "%-of-a-core")
	cancel()
	require.NoError(b, <-done)
}
