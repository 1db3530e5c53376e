package task

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/internal/tally"
	"github.com/longhaul/longhaul/task/metrics"
)

// BeginCall records that an agent is given a job, and returns the event, whose Call is the call's number.
func (r *Runs) BeginCall(ctx context.Context, taskID, subtaskID, job string) (begun Event, err error) {
	_, err = r.tasks.updateTask(ctx, taskID, func(t Task, now time.Time) (Task, []Event, error) {
		t.meta.Calls++
		t.meta.OpenCalls, t.meta.Yielded = with(t.meta.OpenCalls, t.meta.Calls), false
		begun = t.event(now, Event{Kind: EventCallBegin, Call: t.meta.Calls, SubtaskID: subtaskID, Reason: text.Brief(job, maxName)})
		return t, []Event{begun}, t.checkWorkable()
	})
	return begun, err
}

// EndCall adds what a call took to its step's totals, once however often it is repeated.
// failure is empty if the agent answered. It works even if the task has moved on, or away.
func (r *Runs) EndCall(ctx context.Context, begun Event, took metrics.Usage, failure string) (Result, error) {
	took.Calls = 1
	return r.tasks.withTask(ctx, begun.TaskID, func(c *call) error {
		return c.recordDecision(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			if !slices.Contains(t.meta.OpenCalls, begun.Call) {
				return t, nil, nil
			}
			t.meta.OpenCalls = without(t.meta.OpenCalls, func(n int) bool { return n == begun.Call })
			t.meta.Totals = t.meta.Totals.WithUsage(tally.Key{PhaseID: begun.PhaseID, StepID: begun.StepID}, took)
			e := t.event(now, Event{Kind: EventCallEnd, Call: begun.Call, SubtaskID: begun.SubtaskID, Usage: &took, Reason: text.Brief(failure, storedOutput)})
			e.PhaseID, e.StepID = begun.PhaseID, begun.StepID
			return t, []Event{e}, nil
		})
	})
}

// EndLostCalls records the end of the calls that a driver which died has left open. The caller must be the task's only driver.
func (r *Runs) EndLostCalls(ctx context.Context, t Task) error {
	if len(t.meta.OpenCalls) == 0 {
		return nil
	}
	_, err := r.tasks.updateTask(ctx, t.ID, func(t Task, now time.Time) (_ Task, events []Event, _ error) {
		for _, n := range t.meta.OpenCalls {
			events = append(events, t.event(now, Event{Kind: EventCallEnd, Call: n, Reason: "its driver was cut off, so what it took is not known"}))
		}
		t.meta.OpenCalls = nil
		return t, events, nil
	})
	return err
}

// Calls returns how many calls of agents have begun, and the numbers of those that have not ended.
func (t Task) Calls() (begun int, open []int) { return t.meta.Calls, t.meta.OpenCalls }

func (s *Service) transcripts() (TranscriptStore, error) {
	store, ok := s.store.(TranscriptStore)
	if !ok {
		return nil, Errorf(ErrUnsupported, "this pool's store keeps no transcripts, because it is no task.TranscriptStore")
	}
	return store, nil
}

// AppendTranscript is [TranscriptStore.AppendTranscript], for a call that has begun.
func (r *Runs) AppendTranscript(ctx context.Context, begun Event, offset int64, data []byte) error {
	store, err := r.tasks.transcripts()
	if err := cmp.Or(err, checkTaskID("sag_task_id", begun.TaskID)); err != nil {
		return err
	}
	return refusal(store.AppendTranscript(ctx, begun.TaskID, begun.Call, offset, data))
}

// Transcript returns what an agent was told and has printed in one call, from a byte offset on. To
// follow a call, ask again from the end for as long as [Task.Calls] has it as open, and once more.
func (r Reader) Transcript(ctx context.Context, id string, call int, offset int64) ([]byte, error) {
	store, err := r.tasks.transcripts()
	if err != nil {
		return nil, err
	}
	res, err := r.tasks.Get(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case call < 1 || call > res.Task.meta.Calls:
		return nil, Errorf(ErrNotFound, "task %s has had %s of agents, and none with the number %d", res.Task.ID, text.Count(res.Task.meta.Calls, "call"), call)
	case offset < 0:
		return nil, invalidf("offset: must not be negative")
	}
	data, err := store.Transcript(ctx, res.Task.ID, call, offset)
	return data, refusal(err)
}
