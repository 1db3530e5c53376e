package orchestrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/pure/pace"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/metrics"
)

// An assignment is one thing for an agent to do.
type assignment struct {
	job       job
	subtaskID string
	dir       string
	brief     string
}

// ask has an agent do an assignment, and waits out any rate limit. failure is the
// agent's, and costs an attempt. err is a reason to end the run.
func (r *run) ask(ctx context.Context, a assignment) (answer, failure string, err error) {
	if r.seats != nil {
		select {
		case r.seats <- struct{}{}:
			defer func() { <-r.seats }()
		case <-ctx.Done():
			return "", "", ctx.Err()
		}
	}
	for {
		err := r.limit.wait(ctx, func(until time.Time, why string) {
			r.progressf(a.subtaskID, "the agent is rate-limited; waiting until %s: %s", until.Format(time.DateTime), why)
		})
		if err == nil {
			err = r.checkMayCall(ctx)
		}
		if err != nil {
			return "", "", err
		}
		answer, failed, err := r.call(ctx, a)
		if err := cmp.Or(ctx.Err(), err); err != nil || failed == nil {
			return answer, "", err
		}
		if _, limited := errors.AsType[*bridge.RateLimitError](failed); !limited {
			return answer, failed.Error(), nil
		}
	}
}

// checkMayCall looks at the task again, since the wait for an agent may have been long.
func (r *run) checkMayCall(ctx context.Context) error {
	res, err := retryUnavailable(ctx, r, func() (task.Result, error) { return r.tasks.Get(ctx, r.taskID) })
	switch {
	case err != nil:
		return err
	case r.unmetered.Load():
		return errUnmetered
	case res.Task.StepID != r.stepID:
		return task.Errorf(task.ErrConflict, "task %s has left step %s", r.taskID, r.stepID)
	}
	return r.opts.Budget.check(res.Task)
}

// call is one call of the agent, with its record.
func (r *run) call(ctx context.Context, a assignment) (answer string, failed, err error) {
	begun, err := retryUnavailable(ctx, r, func() (task.Event, error) {
		return r.coordinator.BeginCall(ctx, r.taskID, a.subtaskID, a.job.String())
	})
	if err != nil {
		return "", nil, err
	}
	recording := context.WithoutCancel(ctx)
	transcript := newTranscript(recording, r.coordinator, begun, a.brief)
	wanted, stopWatching := r.whileWanted(ctx)
	start := time.Now()
	res, failed := r.agent.Call(wanted, bridge.Request{
		Task: a.brief, Dir: a.dir, Transcript: transcript, HostEnv: r.coordinator.Environ(),
		Env: []string{"LONGHAUL_TASK=" + r.taskID, "LONGHAUL_STEP=" + r.stepID, "LONGHAUL_SUBTASK=" + a.subtaskID},
	})
	r.limit.note(start, failed)
	interruption := context.Cause(wanted)
	stopWatching()
	usage, why := cmp.Or(res.Usage, &bridge.Usage{}), ""
	took := metrics.Usage{Seconds: time.Since(start).Round(time.Millisecond).Seconds(), Tokens: max(0, usage.Total), USD: max(0, usage.USD)}
	if failed != nil {
		why = failed.Error()
	}
	r.warn(a.subtaskID, append(res.Warnings, transcript.close(why)...))
	if took.Tokens > 0 {
		r.progressf(a.subtaskID, "the agent took %s", describeUsage(took))
	}
	if failed == nil && r.agent.Meter() == nil && !r.opts.Budget.isMeasuredBy(took.Tokens > 0, took.USD > 0) {
		r.unmetered.Store(true)
		r.warn(a.subtaskID, []string{errUnmetered.Error()})
	}
	_, err = retryUnavailable(ctx, r, func() (task.Result, error) { return r.coordinator.EndCall(recording, begun, took, why) })
	switch {
	case errors.Is(interruption, errCancelled):
		err = errCancelled
	case errors.Is(interruption, errTaskLeft):
		r.progressf(a.subtaskID, "stopped the agent, because %v; what it wrote since the work was published stays in %s", errTaskLeft, a.dir)
		err = errTaskLeft
	}
	return res.Output, failed, err
}

var errCancelled = task.Errorf(task.ErrConflict, "the task was cancelled, so its agent was stopped")

// whileWanted returns a context that ends, with the reason as its cause, once the task is
// cancelled or leaves this machine. So nobody pays for work that is not wanted, and two
// machines never go on working on one task.
func (r *run) whileWanted(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	interval := 3 * pollInterval
	if r.canLeave {
		interval = pollInterval
	}
	stopWatching := pace.Every(ctx, interval, func(ctx context.Context) {
		switch res, err := r.tasks.Get(ctx, r.taskID); {
		case err != nil:
		case res.Task.Status == task.Cancelled:
			cancel(errCancelled)
		case isElsewhere(res):
			cancel(errTaskLeft)
		}
	})
	return ctx, func() {
		cancel(nil)
		stopWatching()
	}
}

func describeUsage(u metrics.Usage) string {
	if u.USD > 0 {
		return fmt.Sprintf("%d tokens, for $%.4f", u.Tokens, u.USD)
	}
	return fmt.Sprintf("%d tokens", u.Tokens)
}

// How long to wait for a rate limit that names no end.
const (
	firstBackoff = 5 * time.Second
	maxBackoff   = 15 * time.Minute
)

// A rateLimit holds up all of a driver's calls once one has met it.
type rateLimit struct {
	mu sync.Mutex
	// met is when it was last met, by a call that could have known of the time before.
	met, until time.Time
	backoff    time.Duration
	why        string
}

// note takes in how a call has ended.
func (l *rateLimit) note(began time.Time, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	limit, met := errors.AsType[*bridge.RateLimitError](err)
	now, isNews := time.Now(), !began.Before(l.met)
	if !met {
		if err == nil && isNews {
			l.backoff = 0
		}
		return
	}
	until := limit.Until
	if isNews {
		l.met, l.backoff = now, min(max(2*l.backoff, firstBackoff), maxBackoff)
	}
	switch {
	case until.After(now):
		until = latest(until, now.Add(time.Second))
	case isNews || !l.until.After(now):
		until = now.Add(max(l.backoff, firstBackoff))
	}
	l.until, l.why = latest(l.until, until), limit.Error()
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// wait returns once calls may be made. It says so each time that it has to wait.
func (l *rateLimit) wait(ctx context.Context, say func(until time.Time, why string)) error {
	for {
		l.mu.Lock()
		until, why := l.until, l.why
		l.mu.Unlock()
		if !until.After(time.Now()) {
			return nil
		}
		say(until, why)
		if err := pace.Sleep(ctx, time.Until(until)); err != nil {
			return err
		}
	}
}
