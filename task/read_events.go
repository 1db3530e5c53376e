package task

import (
	"context"
	"iter"
)

// Events yields a task's events whose [Event.Seq] is greater than after, oldest
// first, and ends with the last one that is stored now. To follow a task, call it
// again with the last Seq that it gave: each event then comes once, and in order.
//
// A line of the log that is no event, as SagTask leaves when it is cut off,
// uses up a number and is not yielded. An error ends the sequence.
func (r Reader) Events(ctx context.Context, id string, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		res, err := r.tasks.Get(ctx, id)
		if err == nil && after < 0 {
			err = invalidf("after: must not be negative")
		}
		if err != nil {
			yield(Event{}, err)
			return
		}
		seq := after
		for line, err := range eventsAfter(ctx, r.tasks.store, res.Task.ID, after) {
			if err != nil {
				yield(Event{}, refusal(err))
				return
			}
			seq++
			e, ok := decodeEvent(line)
			e.Seq, e.TaskID = seq, res.Task.ID
			if ok && !yield(e, nil) {
				return
			}
		}
	}
}

func eventsAfter(ctx context.Context, store Store, id string, n int64) iter.Seq2[[]byte, error] {
	if seeker, ok := store.(EventSeeker); ok {
		return seeker.EventsAfter(ctx, id, n)
	}
	return func(yield func([]byte, error) bool) {
		var seq int64
		for line, err := range store.Events(ctx, id) {
			seq++
			if (seq > n || err != nil) && !yield(line, err) {
				return
			}
		}
	}
}
