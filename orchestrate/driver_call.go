package orchestrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/internal/pure/pace"
	"github.com/longhaul/longhaul/internal/pure/secret"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/orchestrate/internal/brief"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/metrics"
)

// An assignment is one thing for an agent to do.
type assignment struct {
	job       job
	subtaskID string
	dir       string
	brief     string
	// diff is the whole diff that a reviewer is to read, of which the brief may hold only a part.
	diff string
}

// A limitedAgent is an agent together with the rate limit that its calls share.
type limitedAgent struct {
	*bridge.Bridge
	limit rateLimit
}

func (d *Driver) agentFor(j job) *limitedAgent {
	if j == brief.ReviewWork {
		return d.reviewer
	}
	return d.agent
}

// ask has an agent do an assignment, and waits out any rate limit. failure says why the agent failed, which costs
// an attempt. err is a reason to end the run.
func (r *run) ask(ctx context.Context, a assignment) (reply brief.Reply, failure string, err error) {
	if r.agentSlots != nil {
		select {
		case r.agentSlots <- struct{}{}:
			defer func() { <-r.agentSlots }()
		case <-ctx.Done():
			return reply, "", ctx.Err()
		}
	}
	for {
		err := r.agentFor(a.job).limit.wait(ctx, func(until time.Time, why string) {
			r.progressf(a.subtaskID, "the agent is rate-limited; waiting until %s: %s", until.Format(time.DateTime), why)
		})
		if err == nil {
			err = r.checkMayCall(ctx)
		}
		if err != nil {
			return reply, "", err
		}
		reply, failed, err := r.call(ctx, a)
		if err := cmp.Or(ctx.Err(), err); err != nil || failed == nil {
			return reply, "", err
		}
		if _, limited := errors.AsType[*bridge.RateLimitError](failed); !limited {
			return reply, failed.Error(), nil
		}
	}
}

// checkMayCall returns an error if the task has left the step or spent its budget, which can happen during the
// wait for an agent.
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

// call calls the agent once, and records the call with its transcript and usage. failed is the agent's own error.
func (r *run) call(ctx context.Context, a assignment) (reply brief.Reply, failed, err error) {
	begun, err := retryUnavailable(ctx, r, func() (task.Event, error) {
		return r.runs.BeginCall(ctx, r.taskID, a.subtaskID, string(a.job))
	})
	if err != nil {
		return reply, nil, err
	}
	recording := context.WithoutCancel(ctx)
	transcript := newTranscript(recording, r.tasks, begun, a.brief)
	wanted, stopWatching := r.cancelWhenUnwanted(ctx)
	agent, answer := r.agentFor(a.job), brief.NewReplyReader(a.brief, a.diff)
	start := time.Now()
	res, failed := agent.Call(wanted, bridge.Request{
		Task: a.brief, Dir: a.dir, ReadOnly: a.job == brief.ReviewWork, Transcript: transcript, Answer: answer,
		HostEnv: r.coordinator.Environ(),
		Env: []string{
			"LONGHAUL_TASK=" + r.taskID, "LONGHAUL_STEP=" + r.stepID, "LONGHAUL_SUBTASK=" + a.subtaskID, "LONGHAUL_JOB=" + a.job.Word(),
		},
	})
	agent.limit.note(start, failed)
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
	if failed == nil && agent.Meter() == nil && !r.opts.Budget.isMeasuredBy(took.Tokens > 0, took.USD > 0) {
		r.unmetered.Store(true)
		r.warn(a.subtaskID, []string{errUnmetered.Error()})
	}
	_, err = retryUnavailable(ctx, r, func() (task.Result, error) { return r.runs.EndCall(recording, begun, took, why) })
	switch {
	case errors.Is(interruption, errCancelled):
		err = errCancelled
	case errors.Is(interruption, errTaskLeft):
		r.progressf(a.subtaskID, "stopped the agent, because %v; what it wrote since the work was published stays in %s",
			errTaskLeft, a.dir)
		err = errTaskLeft
	}
	return answer.Reply(), failed, err
}

var errCancelled = task.Errorf(task.ErrConflict, "the task was cancelled, so its agent was stopped")

// cancelWhenUnwanted returns a context that ends once the task is cancelled or leaves this machine, with that
// reason as its cause. This keeps anyone from paying for unwanted work, and two machines from working on one task.
func (r *run) cancelWhenUnwanted(ctx context.Context) (_ context.Context, stop func()) {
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

// A rateLimit makes all of a driver's calls wait once one of them has been rate-limited.
type rateLimit struct {
	mu sync.Mutex
	// met is when the backoff last grew. Calls that began before then do not grow or reset it.
	met, until time.Time
	backoff    time.Duration
	why        string
}

// note updates the limit from the outcome of a call that began at the given time.
func (l *rateLimit) note(began time.Time, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	limit, met := errors.AsType[*bridge.RateLimitError](err)
	now, startedAfter := time.Now(), !began.Before(l.met)
	if !met {
		if err == nil && startedAfter {
			l.backoff = 0
		}
		return
	}
	until := limit.Until
	if startedAfter {
		l.met, l.backoff = now, min(max(2*l.backoff, firstBackoff), maxBackoff)
	}
	switch {
	case until.After(now):
		until = latest(until, now.Add(time.Second))
	case startedAfter || !l.until.After(now):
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

// wait returns once calls may be made. It calls progress each time it has to wait.
func (l *rateLimit) wait(ctx context.Context, progress func(until time.Time, why string)) error {
	for {
		l.mu.Lock()
		until, why := l.until, l.why
		l.mu.Unlock()
		if !until.After(time.Now()) {
			return nil
		}
		progress(until, why)
		if err := pace.Sleep(ctx, time.Until(until)); err != nil {
			return err
		}
	}
}

// A transcript keeps the start of a call as it happens, and its end once it is over.
const (
	transcriptHead = 256 << 10
	transcriptTail = 64 << 10
	flushInterval  = 500 * time.Millisecond
)

// A transcript is an [io.Writer] for an agent's output. It stores in the background, so a slow store never blocks
// the agent.
type transcript struct {
	store        func(offset int64, data []byte) error
	stopFlushing func()
	// stored counts the bytes that the store has.
	stored int

	mu   sync.Mutex
	head []byte
	rest *clip.Buffer
}

func newTranscript(ctx context.Context, tasks *task.Service, begun task.Event, prompt string) *transcript {
	prompt = secret.FromEnv(tasks.Coordinator().Environ()).Mask(prompt)
	t := &transcript{
		store: func(offset int64, data []byte) error { return tasks.Runs().AppendTranscript(ctx, begun, offset, data) },
		rest:  clip.New(0, transcriptTail),
		head:  []byte("=== Brief\n" + text.Head(text.Redact(prompt), transcriptHead/4) + "\n\n=== Agent\n"),
	}
	t.stopFlushing = pace.Every(ctx, flushInterval, func(context.Context) {
		_ = t.flush() // the next one sends it again
	})
	return t
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fits := min(len(p), transcriptHead-len(t.head))
	t.head = append(t.head, p[:fits]...)
	_, err := t.rest.Write(p[fits:])
	return len(p), err
}

func (t *transcript) flush() error {
	t.mu.Lock()
	unsent := t.head[t.stored:]
	t.mu.Unlock()
	if len(unsent) == 0 {
		return nil
	}
	err := t.store(int64(t.stored), unsent)
	if err == nil {
		t.stored += len(unsent)
	}
	return err
}

// close stores what is left, and why the call failed if it did.
func (t *transcript) close(failure string) (warnings []string) {
	t.stopFlushing()
	t.head = append(t.head, t.rest.String()...)
	if failure != "" {
		t.head = append(t.head, "\n\n=== Failed\n"+text.Brief(failure, 2000)+"\n"...)
	}
	if err := t.flush(); err != nil {
		return []string{"the transcript is not whole: " + err.Error()}
	}
	return nil
}
