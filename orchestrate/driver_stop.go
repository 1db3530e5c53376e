package orchestrate

import (
	"context"
	"errors"
	"time"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// stopFor returns the way that a run ends for a need.
func stopFor(kind task.NeedKind) Stop {
	switch kind {
	case task.NeedChoice:
		return AwaitsChoice
	case task.NeedStuck:
		return GaveUp
	case task.NeedBudget:
		return OverBudget
	default:
		return AwaitsDecision
	}
}

// conclude puts the end of a run on record, and tells of it unless that has been done before.
func (r *run) conclude(ctx context.Context, outcome RunResult) (recorded bool) {
	news, err := retryUnavailable(ctx, r, func() (bool, error) { return r.recordStop(ctx, outcome) })
	if err != nil && !errors.Is(err, task.ErrConflict) {
		r.warn("", []string{"why the run stopped is not on record: " + err.Error()})
		news = true
	}
	if news {
		r.notify(r.taskID, outcome)
	}
	return err == nil
}

func (r *run) recordStop(ctx context.Context, outcome RunResult) (news bool, err error) {
	kind := map[Stop]task.NeedKind{AwaitsChoice: task.NeedChoice, GaveUp: task.NeedStuck, OverBudget: task.NeedBudget, AwaitsDecision: r.awaitedKind}[outcome.Stop]
	switch {
	case kind != "":
		return r.coordinator.Stop(ctx, r.taskID, kind, outcome.Reason)
	case r.opts.Outbox == nil:
		return false, nil
	}
	return r.coordinator.Announce(ctx, r.taskID)
}

func (d *Driver) notify(taskID string, outcome RunResult) {
	if d.opts.Outbox != nil {
		d.opts.Outbox.Post(bridge.Notice{Event: string(outcome.Stop), Detail: text.Brief("Task "+taskID+": "+outcome.Reason, 1000), At: time.Now()})
	}
}
