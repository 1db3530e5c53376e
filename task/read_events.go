package task

import (
	"context"
	"iter"

	"github.com/longhaul/longhaul/task/store"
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

// EventsBefore returns the last limit events whose [Event.Seq] is less than before, oldest
// first. With before as zero, they are the last of all. It decodes no others, so it suits a long log.
func (r Reader) EventsBefore(ctx context.Context, id string, before int64, limit int) (events []Event, err error) {
	res, err := r.tasks.Get(ctx, id)
	if err == nil && (before < 0 || limit < 1) {
		err = invalidf("before must not be negative, and limit must be at least 1")
	}
	if err != nil {
		return nil, err
	}
	last := max(0, before-1-int64(limit))
	var lines [][]byte
	for line, err := range eventsAfter(ctx, r.tasks.store, res.Task.ID, last) {
		if err != nil {
			return nil, refusal(err)
		}
		if last+1 == before {
			break
		}
		last++
		lines = append(lines[max(0, len(lines)+1-limit):], line)
	}
	for i, line := range lines {
		if e, ok := decodeEvent(line); ok {
			e.Seq, e.TaskID = last-int64(len(lines)-1-i), res.Task.ID
			events = append(events, e)
		}
	}
	return events, nil
}

func eventsAfter(ctx context.Context, pool Store, id string, n int64) iter.Seq2[[]byte, error] {
	if seeker, ok := pool.(store.EventSeeker); ok {
		return seeker.EventsAfter(ctx, id, n)
	}
	return func(yield func([]byte, error) bool) {
		var seq int64
		for line, err := range pool.Events(ctx, id) {
			seq++
			if (seq > n || err != nil) && !yield(line, err) {
				return
			}
		}
	}
}
