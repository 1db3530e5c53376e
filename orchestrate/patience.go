package orchestrate

import (
	"context"
	"errors"
	"time"

	"github.com/longhaul/longhaul/task"
)

// patiently calls fn again for as long as the store or the remote is
// unavailable, up to the driver's patience, so that an outage wastes no agent's
// work. fn must be safe to repeat after it has had its effect.
func patiently[T any](ctx context.Context, r *run, fn func() (T, error)) (T, error) {
	result, err := fn()
	if !errors.Is(err, task.ErrUnavailable) || errors.Is(err, errOutOfPatience) {
		return result, err
	}
	r.sayf("", "waiting up to %s: %v", r.opts.Patience, err)
	patience, cancel := context.WithTimeout(ctx, r.opts.Patience)
	defer cancel()
	for pause := 100 * time.Millisecond; errors.Is(err, task.ErrUnavailable); pause = min(2*pause, 5*time.Second) {
		select {
		case <-patience.Done():
			return result, task.Errorf(task.ErrFailed, "%w: %w", errOutOfPatience, err)
		case <-time.After(pause):
		}
		result, err = fn()
	}
	return result, err
}

// errOutOfPatience keeps one wait from being repeated by another around it.
var errOutOfPatience = errors.New("waited in vain")

func (r *run) status(ctx context.Context) (task.StatusResult, error) {
	return patiently(ctx, r, func() (task.StatusResult, error) { return r.tasks.Status(ctx, r.taskID) })
}
