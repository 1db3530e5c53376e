package board

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/metrics"
)

// A plot is plotWidth by plotHeight units. The template has the same numbers.
const (
	plotWidth, plotHeight = 300, 60
	plottedRuns           = 30
)

// plots holds a task's figures, and the geometry that shows them.
type plots struct {
	metrics.Report
	// Runs holds the latest runs of checks, oldest first.
	Runs []plottedRun
	// CoverageLine is the points of a polyline, from Low to High percent.
	CoverageLine string
	Low, High    float64
	Costs        []plottedCost
}

type plottedRun struct {
	X      int
	Passed bool
	Title  string
}

type plottedCost struct {
	metrics.StepUsage
	// Share is the step's cost as a percentage of the most expensive step's.
	Share float64
}

func newPlots(report metrics.Report, events []task.Event) plots {
	p := plots{Report: report}
	runs := slices.DeleteFunc(slices.Clone(events), func(e task.Event) bool { return e.Kind != task.EventVerify || e.Passed == nil })
	for i, e := range runs[max(0, len(runs)-plottedRuns):] {
		p.Runs = append(p.Runs, plottedRun{i * plotWidth / plottedRuns, *e.Passed, e.Describe()})
	}
	if c := report.Coverage; c != nil && len(c.History) > 1 {
		p.CoverageLine, p.Low, p.High = polyline(c.History), slices.Min(c.History), slices.Max(c.History)
	}
	if report.Agents != nil {
		p.Costs = costs(*report.Agents)
	}
	return p
}

// polyline returns the points of the coverage line. Its vertical axis spans at least ten percentage
// points, so that noise does not look like a trend.
func polyline(values []float64) string {
	const margin, leastSpan = 4, 10
	low, high := slices.Min(values), slices.Max(values)
	span := max(high-low, leastSpan)
	low -= (span - (high - low)) / 2
	points := make([]string, len(values))
	for i, v := range values {
		x := margin + float64(i*(plotWidth-2*margin))/float64(len(values)-1)
		points[i] = fmt.Sprintf("%.1f,%.1f", x, plotHeight-margin-(v-low)/span*(plotHeight-2*margin))
	}
	return strings.Join(points, " ")
}

// costs returns a bar for each step. It compares steps by money if that is known, otherwise by tokens, and
// otherwise by time.
func costs(agents metrics.Agents) (bars []plottedCost) {
	measure := func(u metrics.Usage) float64 {
		switch {
		case agents.USD > 0:
			return u.USD
		case agents.Tokens > 0:
			return float64(u.Tokens)
		default:
			return u.Seconds
		}
	}
	most := math.SmallestNonzeroFloat64
	for _, step := range agents.Steps {
		most = max(most, measure(step.Usage))
	}
	for _, step := range agents.Steps {
		bars = append(bars, plottedCost{step, math.Round(100 * measure(step.Usage) / most)})
	}
	return bars
}
