package task

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"
)

// A transition decides a change, without I/O and without modifying t.
type transition func(t Task, now time.Time) (Task, []Event, error)

// withoutEvents adapts a change of bookkeeping alone to a transition.
func withoutEvents(change func(Task) (Task, error)) transition {
	return func(t Task, _ time.Time) (Task, []Event, error) {
		t, err := change(t)
		return t, nil, err
	}
}

// withEvent adapts a change to a transition that logs e, unless the task stays as it was.
func withEvent(e Event, change func(Task) (Task, error)) transition {
	return func(before Task, now time.Time) (Task, []Event, error) {
		after, err := change(before)
		if err != nil || reflect.DeepEqual(after, before) {
			return after, nil, err
		}
		return after, []Event{after.event(now, e)}, nil
	}
}

func unchanged(t Task, _ time.Time) (Task, []Event, error) { return t, nil, nil }

// A transaction loads one task, applies transitions to it, and saves each by
// compare-and-swap. It knows nothing of git, of machines or of stored formats.
type transaction struct {
	codec codec
	clock func() time.Time
	// vet returns a task without what the store has no right to say, and warnings of that.
	vet func(context.Context, Task) (Task, []string)
	id  string
	// document is the task as it was last loaded or saved.
	document
	// events have been saved, and not yet announced.
	events   []Event
	warnings []string
}

func (tx *transaction) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(tx.warnings, warning) {
		tx.warnings = append(tx.warnings, warning)
	}
}

// load reads the latest state of the task.
func (tx *transaction) load(ctx context.Context) error {
	doc, warnings, err := tx.codec.load(ctx, tx.id, tx.document)
	for _, warning := range warnings {
		tx.warnf("%s", warning)
	}
	if err != nil {
		return err
	}
	tx.adopt(ctx, doc)
	return tx.readDependencies(ctx)
}

func (tx *transaction) adopt(ctx context.Context, doc document) {
	var warnings []string
	doc.task, warnings = tx.vet(ctx, doc.task)
	tx.document = doc
	for _, warning := range warnings {
		tx.warnf("%s", warning)
	}
}

// updateHooks is how a transaction's user takes part in an update.
type updateHooks struct {
	// admit is called before each attempt. It may refuse, or fill in the task.
	admit func(*Task) error
	// beforeRetry is called once another caller's change has been loaded.
	beforeRetry func(context.Context) error
}

// maxAttempts bounds a loop in which every failure is another caller's success.
const maxAttempts = 1000

// apply applies next to the latest state of the task, again if another caller
// gets in first.
func (tx *transaction) apply(ctx context.Context, next transition, hooks updateHooks) error {
	for range maxAttempts {
		if err := hooks.admit(&tx.task); err != nil {
			return err
		}
		if err := tx.codec.updateTotals(ctx, &tx.document); err != nil {
			return err
		}
		now := tx.clock()
		t, events, err := next(tx.task, now)
		if err != nil {
			return err
		}
		changed := len(events)+len(tx.editEvents) > 0 || !reflect.DeepEqual(t, tx.task)
		if changed {
			if err := tx.save(ctx, t, events, now); !errors.Is(err, ErrConflict) {
				return err
			}
		}
		// Doing nothing is an answer too, and must hold for the latest state.
		before := tx.revision
		if err := tx.load(ctx); err != nil {
			return err
		}
		if !changed && tx.revision == before {
			return nil
		}
		if err := hooks.beforeRetry(ctx); err != nil {
			return err
		}
	}
	return Errorf(ErrConflict, "task %s keeps changing under this call; try again", tx.id)
}

// save stores t with its events. If the task has changed since it was loaded,
// the error matches [ErrConflict].
func (tx *transaction) save(ctx context.Context, t Task, events []Event, now time.Time) error {
	t.UpdatedAt, events = now, slices.Concat(tx.foreignFindings(now), tx.editEvents, events)
	doc, err := tx.codec.save(ctx, tx.document, t.withoutEndedStop(events), events)
	if err == nil {
		tx.adopt(ctx, doc) // a sync may have brought other signers
		tx.events = append(tx.events, events...)
	}
	return err
}

// saved reports whether the transaction has saved an event that matches.
func (tx *transaction) saved(match func(Event) bool) bool {
	return slices.ContainsFunc(tx.events, match)
}
