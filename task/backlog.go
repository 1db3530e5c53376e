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

// QueueEntryOf returns the [Update.Entry] that goes with a stored document, for a [Queue] that builds its index.
func QueueEntryOf(id string, doc []byte) (store.QueueEntry, error) {
	d, err := decode(id, Record{Doc: doc})
	return d.task.queueEntry(), err
}

// A Backlog is a part of a worker: it finds the tasks that there is something to do for. To run
// a backlog, use orchestrate.NewWorker; to list one, [Reader.List]. It is safe for concurrent use.
type Backlog struct {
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

// Backlog returns a new view of the pool's waiting work.
func (co Coordinator) Backlog() *Backlog { return &Backlog{tasks: co.tasks} }

const queuePage = 16

// Entries yields the tasks in each of the lanes in turn, oldest first, less those that wait for another. An error ends the sequence.
func (b *Backlog) Entries(ctx context.Context, lanes ...store.Lane) iter.Seq2[store.QueueEntry, error] {
	return func(yield func(store.QueueEntry, error) bool) {
		if err := b.tasks.checkInitialized(); err != nil {
			yield(store.QueueEntry{}, err)
			return
		}
		queue, indexed := b.tasks.store.(store.Queue)
		listAll := sync.OnceValues(func() ([]store.QueueEntry, error) { return b.listAll(ctx) })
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

func (b *Backlog) listAll(ctx context.Context) (entries []store.QueueEntry, err error) {
	summaries, err := b.tasks.store.List(ctx)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	known := make(map[string]knownEntry, len(summaries))
	for _, s := range summaries {
		e := b.known[s.ID]
		if !e.Settled || !s.Status.Finished() || !s.UpdatedAt.Equal(e.updatedAt) {
			e, err = b.reread(ctx, s, e)
			if err != nil {
				return nil, err
			}
		}
		known[s.ID] = e
	}
	b.known = known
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
func (b *Backlog) reread(ctx context.Context, s Summary, old knownEntry) (knownEntry, error) {
	record, err := b.tasks.store.Load(ctx, s.ID)
	switch {
	case errors.Is(err, ErrUnavailable):
		return old, err
	case err != nil:
		return knownEntry{}, ctx.Err()
	case record.Revision != old.revision:
		old.QueueEntry, _ = QueueEntryOf(s.ID, record.Doc) // see above
	}
	return knownEntry{old.QueueEntry, record.Revision, s.UpdatedAt}, nil
}

// Machine returns [Options.Machine].
func (b *Backlog) Machine() string { return b.tasks.opts.Machine }

// CheckIn is [Queue.CheckIn] for this machine. In a pool that machines do not share, the error matches [ErrUnsupported].
func (b *Backlog) CheckIn(ctx context.Context) (silence map[string]time.Duration, err error) {
	if err := b.tasks.checkInitialized(); err != nil {
		return nil, err
	}
	queue, ok := b.tasks.store.(store.Queue)
	if !ok {
		return nil, Errorf(ErrUnsupported, "this pool's store does not keep track of machines, because it is no task.Queue")
	}
	if b.Machine() == "" {
		return nil, Errorf(ErrUnsupported, "no other machine shares this pool")
	}
	silence, err = queue.CheckIn(ctx, b.Machine())
	return silence, refusal(err)
}
