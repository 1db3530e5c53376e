package tally

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/task/metrics"
)

// after counts runs written as + and -, with a space between steps.
func after(runs string) *metrics.Verification {
	var totals Totals
	for i, step := range strings.Fields(runs) {
		for _, run := range step {
			totals = totals.WithRun(Key{StepID: string(rune('a' + i))}, run == '+', nil)
		}
	}
	return totals.Report(metrics.Task, Key{}).Verification
}

func TestStreakRunsAcrossSteps(t *testing.T) {
	for runs, want := range map[string]int{"+": 1, "+--": -2, "-+ ++": 3, "++ -+": 1, "+- --": -3, "++ -": -1} {
		assert.Equal(t, want, after(runs).Streak, runs)
	}
}

func TestPassRateRoundsTiesToEven(t *testing.T) {
	assert.InDelta(t, 0.12, after("+-------").PassRate, 1e-9)
	assert.InDelta(t, 0.67, after("++-").PassRate, 1e-9)
}

func TestTrend(t *testing.T) {
	for want, histories := range map[metrics.Trend][][]float64{
		metrics.Improving: {{10, 50, 90}, {10, 20, 30, 40}, {99, 10, 10, 10, 13, 13, 13}},
		metrics.Declining: {{90, 50, 10}, {80, 80, 0, 70, 70}},
		metrics.Stable:    {{10, 90}, {80, 81, 82}, {10, 80, 80, 80, 81, 81, 81}},
	} {
		for _, history := range histories {
			assert.Equal(t, want, trend(history), history)
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	var totals Totals
	for i := range 150 {
		totals = totals.WithRun(Key{}, true, new(float64(i)))
	}
	history := totals.Report(metrics.Step, Key{}).Coverage.History
	assert.Equal(t, []float64{50, 149}, []float64{history[0], history[len(history)-1]})
}
