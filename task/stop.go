package task

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A stop is why the latest run of agents ended, for as long as that holds.
type stop struct {
	Kind   NeedKind  `json:"kind"`
	Reason string    `json:"reason"`
	At     time.Time `json:"at"`
	// About names the decisions that were awaited. It is empty for the kinds stuck and budget.
	About    string `json:"about,omitempty"`
	Reminded bool   `json:"reminded,omitempty"`
}

// remindAfter is how long a stop stands before its one reminder.
const remindAfter = 24 * time.Hour

// questions names what a person is asked, and differs once any of it is answered or asked anew.
func (t Task) questions() string {
	asked := convert(t.Requests, func(r Request) string { return fmt.Sprint(r.ID, "@", r.AskedAt.UnixMicro()) })
	if t.awaitsChoice() {
		asked = append(asked, fmt.Sprint("options@", t.meta.Approvals.OptionsAt.UnixMicro()))
	}
	return fmt.Sprint(t.StepID, asked)
}

func (t Task) awaitsChoice() bool {
	b := t.Work.Method.Brainstorm
	return b.Choice == nil && len(b.Options) > 0
}

// stopNeed returns the need that nothing but the stop shows, if there is one.
func (t Task) stopNeed() *Need {
	if s := t.meta.Stop; s != nil && s.About == "" {
		return &Need{Kind: s.Kind, Since: s.At, Message: text.Line(s.Reason)}
	}
	return nil
}

// withoutEndedStop drops the stop if the change that logs events gives a run reason to go on.
func (t Task) withoutEndedStop(events []Event) Task {
	s := t.meta.Stop
	if s == nil {
		return t
	}
	ended := slices.ContainsFunc(events, func(e Event) bool {
		return e.Kind == EventNote && e.By != "" ||
			slices.Contains([]EventKind{EventAdvance, EventAmend, EventChoice, EventDecision, EventReopen, EventResume, EventStart}, e.Kind)
	})
	if s.About != "" {
		ended = s.About != t.questions()
	}
	if ended || t.settled() {
		t.meta.Stop = nil
	}
	return t
}

// Stop records why a run has ended, and reports whether that is news. The task then
// needs a person, and no worker takes it until they have acted: see [Service.Retry].
func (r *Runs) Stop(ctx context.Context, taskID string, kind NeedKind, reason string) (news bool, err error) {
	next := func(t Task, now time.Time) (Task, []Event, error) {
		if !slices.Contains([]NeedKind{NeedGate, NeedProtect, NeedAmend, NeedChoice, NeedStuck, NeedBudget}, kind) {
			return t, nil, Errorf(ErrInvalid, "a run does not stop for %q; give the kind of request that waits, or choice, stuck or budget", kind)
		}
		s := stop{Kind: kind, Reason: text.Brief(reason, maxFinding), At: now}
		if kind != NeedStuck && kind != NeedBudget {
			s.About = t.questions()
		}
		old := cmp.Or(t.meta.Stop, &stop{})
		answered := s.About != "" && len(t.Requests) == 0 && !t.awaitsChoice()
		news = !t.settled() && !answered && (old.Kind != s.Kind || old.About != s.About)
		if !news {
			return t, nil, nil
		}
		t.meta.Stop = &s
		return t, []Event{t.event(now, Event{Kind: EventStop, Need: kind, Reason: s.Reason})}, nil
	}
	_, err = r.tasks.withRecoveredTask(ctx, taskID, func(c *call) error {
		if c.task.meta.Unstarted { // it has no work for any machine to hold
			return c.recordDecision(ctx, next)
		}
		return c.update(ctx, next)
	})
	return news && err == nil, err
}

// Announce reports whether it is news that a task is completed or paused. It is for one caller, each time that happens.
func (r *Runs) Announce(ctx context.Context, taskID string) (news bool, err error) {
	_, err = r.tasks.withTask(ctx, taskID, func(c *call) error {
		return c.recordDecision(ctx, withoutEvents(func(t Task) (Task, error) {
			occasion := fmt.Sprint("pause ", len(t.executions))
			if t.Status != Paused {
				occasion = fmt.Sprint("completion ", t.meta.Visit)
			}
			news, t.meta.Announced = t.meta.Announced != occasion, occasion
			return t, nil
		}))
	})
	return news && err == nil, err
}

// Remind returns the need that a task stopped for, if that was a day ago, and
// records the reminder. For each stop, one caller gets it and all others nil.
func (r *Runs) Remind(ctx context.Context, taskID string) (due *Need, err error) {
	_, err = r.tasks.withTask(ctx, taskID, func(c *call) error {
		return c.recordDecision(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			s := t.meta.Stop
			due = nil // an earlier attempt may have lost a race
			if s == nil || s.Reminded || now.Sub(s.At) < remindAfter {
				return t, nil, nil
			}
			due, t.meta.Stop = &Need{TaskID: t.ID, Kind: s.Kind, Since: s.At, Message: s.Reason}, new(*s)
			t.meta.Stop.Reminded = true
			return t, []Event{t.event(now, Event{Kind: EventRemind, Need: s.Kind, Reason: s.Reason})}, nil
		})
	})
	if err != nil {
		return nil, err
	}
	return due, nil
}

// Retry lets workers take a task again that has stopped as stuck or over its budget, and otherwise does
// nothing. A person's note or decision, an amendment, a reopening and the end of a pause do the same.
func (s *Service) Retry(ctx context.Context, id string) (Result, error) {
	return s.asPerson().withTask(ctx, id, func(c *call) error {
		if c.task.stopNeed() == nil {
			return nil
		}
		return c.recordDecision(ctx, withEvent(Event{Kind: EventRetry}, func(t Task) (Task, error) {
			if t.stopNeed() != nil {
				t.meta.Stop = nil
			}
			return t, nil
		}))
	})
}
