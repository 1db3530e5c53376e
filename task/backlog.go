package task

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task/store"
)

// untouched reports whether the record shows no work on the task. One that SagTask made has no base.
func (t Task) untouched() bool {
	w := t.Work
	asked := slices.ContainsFunc(t.Requests, func(r Request) bool { return r.Kind != RequestAmend })
	return w.Base != "" && !t.meta.Edited && t.meta.Calls+t.meta.Inherited+len(t.Closures) == 0 && !asked &&
		w.Proof == nil && w.Plan == nil && w.Review == nil && w.Submission == nil && reflect.DeepEqual(w.Method, methodology.State{})
}

func (t Task) lane() store.Lane {
	switch {
	case t.settled(), t.Status == Paused:
		return ""
	case t.meta.Stop != nil && t.meta.Stop.Kind == NeedBudget && t.meta.Worker:
		return store.LaneBudget
	case t.meta.Stop != nil, t.awaitsLanding() && (!t.meta.Worker || t.Landing.PullRequest != "" || t.Landing.Lost):
		return store.LaneWatch
	case t.awaitsLanding():
		return store.LaneLand
	case t.Status == Active && t.placement().separate() && (t.meta.Worker || t.untouched()):
		return store.LaneWork
	}
	return ""
}

func (t Task) queueEntry() store.QueueEntry {
	return store.QueueEntry{TaskID: t.ID, CreatedAt: t.CreatedAt, Lane: t.lane(), Machine: t.reservedFor(), Awaits: t.awaited(), Settled: t.settled()}
}

// Runs keeps the books of unattended work. It finds the tasks that wait for a worker, hands each to one worker,
// and records the calls of agents and why a run stopped. It is safe for concurrent use.
//
// Package orchestrate is built on it, and most hosts should use that instead. None of these calls is for a model.
type Runs struct {
	tasks *Service

	mu sync.Mutex
	// known spares a store that is no [Queue] from having every task decoded each time.
	known map[string]knownEntry
}

type knownEntry struct {
	store.QueueEntry
	revision  Revision
	updatedAt time.Time
}

// Runs returns the bookkeeping for a driver or a worker. Keep the value, because it caches what [Runs.Entries] has read.
func (s *Service) Runs() *Runs { return &Runs{tasks: s} }

const queuePage = 16

// Entries yields the tasks in each of the lanes in turn, oldest first, less those that wait for another. An error ends the sequence.
func (r *Runs) Entries(ctx context.Context, lanes ...store.Lane) iter.Seq2[store.QueueEntry, error] {
	return func(yield func(store.QueueEntry, error) bool) {
		queue, indexed := r.tasks.store.(store.Queue)
		listAll := sync.OnceValues(func() ([]store.QueueEntry, error) { return r.listAll(ctx) })
		nextPage := func(q store.QueueQuery) (page []store.QueueEntry, more bool, err error) {
			if !indexed {
				page, err = listAll()
				return page, false, err
			}
			page, err = queue.Queued(ctx, q)
			return page, len(page) == q.Limit, err
		}
		for _, lane := range lanes {
			for q, more := (store.QueueQuery{Lane: lane, Limit: queuePage}), true; more; q.Limit = min(4*q.Limit, 1024) {
				page, hasMore, err := nextPage(q)
				more = hasMore
				if err != nil {
					yield(store.QueueEntry{}, refusal(err))
					return
				}
				for _, q.After = range page {
					if q.After.Lane == lane && !yield(q.After, nil) {
						return
					}
				}
			}
		}
	}
}

func (r *Runs) listAll(ctx context.Context) (entries []store.QueueEntry, err error) {
	summaries, err := r.tasks.store.List(ctx)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	known := make(map[string]knownEntry, len(summaries))
	for _, s := range summaries {
		e := r.known[s.ID]
		if !e.Settled || !s.Status.Finished() || !s.UpdatedAt.Equal(e.updatedAt) {
			e, err = r.reread(ctx, s, e)
			if err != nil {
				return nil, err
			}
		}
		known[s.ID] = e
	}
	r.known = known
	for _, e := range known {
		if awaited, exists := known[e.Awaits]; e.Lane != "" && (!exists || awaited.Settled) {
			entries = append(entries, e.QueueEntry)
		}
	}
	slices.SortFunc(entries, func(a, b store.QueueEntry) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.TaskID, b.TaskID))
	})
	return entries, nil
}

// reread gives a task that cannot be read no lane.
func (r *Runs) reread(ctx context.Context, s Summary, old knownEntry) (knownEntry, error) {
	record, err := r.tasks.store.Load(ctx, s.ID)
	switch {
	case errors.Is(err, ErrUnavailable):
		return old, err
	case err != nil:
		return knownEntry{}, ctx.Err()
	case record.Revision != old.revision:
		doc, _ := decode(s.ID, Record{Doc: record.Doc}) // an unreadable task decodes as the zero Task, which has no lane
		old.QueueEntry = doc.task.queueEntry()
	}
	return knownEntry{old.QueueEntry, record.Revision, s.UpdatedAt}, nil
}

// Machine returns [Options.Machine].
func (r *Runs) Machine() string { return r.tasks.opts.Machine }

// CheckIn is [Queue.CheckIn] for this machine. In a pool that machines do not share, the error matches [ErrUnsupported].
func (r *Runs) CheckIn(ctx context.Context) (silence map[string]time.Duration, err error) {
	queue, ok := r.tasks.store.(store.Queue)
	if !ok {
		return nil, Errorf(ErrUnsupported, "this pool's store does not keep track of machines, because it is no task.Queue")
	}
	if r.Machine() == "" {
		return nil, Errorf(ErrUnsupported, "no other machine shares this pool")
	}
	silence, err = queue.CheckIn(ctx, r.Machine())
	return silence, refusal(err)
}
