package orchestrate

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/longhaul/longhaul/internal/pure/pace"
	"github.com/longhaul/longhaul/task"
)

var errTaskLeft = errors.New("the task has left this machine")

// isElsewhere reports whether another machine has the task's work tree.
func isElsewhere(res task.Result) bool { return res.Away }

// canLeave reports whether another machine could get the task.
func canLeave(res task.Result) bool { return res.Task.Holder != "" || res.Away }

// requireHolder refuses to drive an active task that another machine holds.
func requireHolder(res task.Result) error {
	if t := res.Task; res.Away && t.Status == task.Active {
		return task.Errorf(task.ErrConflict, "task %s is held by machine %s; run it there, or pause it there and resume it here", t.ID, cmp.Or(t.Holder, "that has its files"))
	}
	return nil
}

// A machine on which a driver runs checks in every checkInInterval. One that has done so within presumedAlive is alive.
const (
	checkInInterval = 2 * time.Second
	presumedAlive   = 3 * checkInInterval
)

// A presence is what the latest check-in has told of the other machines.
type presence struct {
	mu sync.Mutex
	// silence is nil while the store is out of reach.
	silence map[string]time.Duration
	err     error
}

// checkInMeanwhile checks in now, and again and again until stop is called.
func checkInMeanwhile(ctx context.Context, backlog *task.Backlog) (p *presence, stop func()) {
	ctx, p = context.WithoutCancel(ctx), &presence{}
	checkIn := func(ctx context.Context) error {
		silence, err := backlog.CheckIn(ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.silence, p.err = silence, err; err != nil {
			p.silence = nil
		}
		return err
	}
	if errors.Is(checkIn(ctx), task.ErrUnsupported) {
		return p, func() {}
	}
	return p, pace.Every(ctx, checkInInterval, func(ctx context.Context) {
		_ = checkIn(ctx) // the work itself reports a store that is down
	})
}

// checkCanTakeOver refuses to begin if a takeover is asked for and the store cannot tell who is silent.
func (s *shift) checkCanTakeOver() error {
	s.presence.mu.Lock()
	defer s.presence.mu.Unlock()
	if err := s.presence.err; s.opts.TakeOverAfter > 0 && errors.Is(err, task.ErrUnsupported) {
		return task.Errorf(task.ErrUnsupported, "no task can be taken over from a silent machine: %w", err)
	}
	return nil
}

// judgeHolder says whether a task that is reserved for a machine can be taken here, and
// if not whether that is likely to change without a person.
func (s *shift) judgeHolder(machine string) (mayTake, mayChange bool) {
	if machine == "" || machine == s.backlog.Machine() {
		return true, false
	}
	s.presence.mu.Lock()
	defer s.presence.mu.Unlock()
	silence, known := s.presence.silence[machine]
	takesOver := known && s.opts.TakeOverAfter > 0
	return takesOver && silence >= s.opts.TakeOverAfter, takesOver || known && silence < presumedAlive || errors.Is(s.presence.err, task.ErrUnavailable)
}

// silentAmong returns machine if its tasks may be taken over, and else "".
func (s *shift) silentAmong(machine string) string {
	if mayTake, _ := s.judgeHolder(machine); mayTake && machine != s.backlog.Machine() {
		return machine
	}
	return ""
}
