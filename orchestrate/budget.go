package orchestrate

import (
	"fmt"
	"time"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/metrics"
)

// A Budget limits what agents may use on one task, over all its runs. Once any limit is reached no new call
// starts, but calls in flight go on. A zero field means no limit.
type Budget struct {
	Tokens int64
	USD    float64
	// Time is the sum over the calls. Checks, and waits for a person or a rate limit, do not count.
	Time time.Duration
}

// A budgetError says which limit of a budget has been reached.
type budgetError string

func (e budgetError) Error() string { return string(e) }

var errUnmetered = task.Errorf(task.ErrUnsupported,
	"the agent does not report what the budget is in, so that cannot be kept; use a budget of time, or another agent")

func (b Budget) isMeasuredBy(tokens, cost bool) bool {
	return (b.Tokens == 0 || tokens) && (b.USD == 0 || cost)
}

// validate refuses a budget in units that the agent is known not to report.
func (b Budget) validate(meter bridge.Meter) error {
	if b.Tokens < 0 || !(b.USD >= 0) || b.Time < 0 {
		return task.Errorf(task.ErrInvalid, "a budget cannot be negative")
	}
	if meter == nil || b.isMeasuredBy(meter.Reports()) {
		return nil
	}
	if tokens, _ := meter.Reports(); tokens {
		return task.Errorf(task.ErrUnsupported,
			"this agent reports no cost, so a budget of money cannot be kept; use one of tokens or time")
	}
	return task.Errorf(task.ErrUnsupported, "this agent reports no usage, so a budget of tokens or money cannot be kept; use one of time")
}

// check returns a [budgetError] if t has reached any limit.
func (b Budget) check(t task.Task) error {
	var spent metrics.Usage
	if agents := t.Metrics(metrics.Task).Agents; agents != nil {
		spent = agents.Usage
	}
	var reached string
	switch took := time.Duration(spent.Seconds * float64(time.Second)); {
	case b.Tokens > 0 && spent.Tokens >= b.Tokens:
		reached = fmt.Sprintf("%d tokens, of a budget of %d", spent.Tokens, b.Tokens)
	case b.USD > 0 && spent.USD >= b.USD:
		reached = fmt.Sprintf("$%.4g, of a budget of $%g", spent.USD, b.USD)
	case b.Time > 0 && took >= b.Time:
		reached = fmt.Sprintf("%s, of a budget of %s", took.Round(time.Millisecond), b.Time)
	default:
		return nil
	}
	return budgetError("its agents have taken " + reached + "; give it a larger one to go on")
}
