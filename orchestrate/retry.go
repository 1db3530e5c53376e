package orchestrate

import (
	"context"
	"errors"
	"time"

	"github.com/longhaul/longhaul/internal/pure/pace"
	"github.com/longhaul/longhaul/task"
)

// retryUnavailable calls fn again for as long as the store or the remote is
// unavailable, up to [DriverOptions.Patience], so that an outage wastes no agent's
// work. fn must be safe to repeat after it has had its effect.
func retryUnavailable[T any](ctx context.Context, r *run, fn func() (T, error)) (T, error) {
	result, err := fn()
	if !errors.Is(err, task.ErrUnavailable) || errors.Is(err, errRetriesExhausted) {
		return result, err
	}
	r.progressf("", "waiting up to %s: %v", r.opts.Patience, err)
	deadline, cancel := context.WithTimeout(ctx, r.opts.Patience)
	defer cancel()
	for backoff := 100 * time.Millisecond; errors.Is(err, task.ErrUnavailable); backoff = min(2*backoff, 5*time.Second) {
		if pace.Sleep(deadline, backoff) != nil {
			return result, task.Errorf(task.ErrFailed, "%w: %w", errRetriesExhausted, err)
		}
		result, err = fn()
	}
	return result, err
}

// errRetriesExhausted keeps one wait from being repeated by another around it.
var errRetriesExhausted = errors.New("waited in vain")

func (r *run) status(ctx context.Context) (task.StatusResult, error) {
	return retryUnavailable(ctx, r, func() (task.StatusResult, error) { return r.tasks.Status(ctx, r.taskID) })
}
