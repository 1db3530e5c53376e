// Package pgstore keeps a pool of tasks in PostgreSQL, for machines to share.
//
// Start with [New]. It works on a [sql.DB] that the host opens, and links no driver itself. Its tables
// have the prefix longhaul_ and lie in the first schema of the connection's search_path. The first call
// creates them, and any number of hosts may start at once. The tables of an earlier release are refused
// until a person calls [Store.Upgrade].
//
// Documents and events are stored as bytes, so any text survives as it does in
// a pool of files. Each call is one statement, which is repeated only if the
// server has rolled it back for clashing with another.
//
// It keeps no state in a database session, so it works through a pooler such as PgBouncer in transaction
// mode, provided that the driver does. For pgx, add default_query_exec_mode=exec to the URL.
package pgstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	mathrand "math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/longhaul/longhaul/internal/pure/pace"
	"github.com/longhaul/longhaul/task"
)

// Options holds a [Store]'s optional settings.
type Options struct {
	// Machine, if set, gives this host active tasks of its own, so that hosts with the same profile do not
	// change each other's. Until a profile has selected a task on this machine, its active task is the one
	// that it last selected on any machine.
	Machine string
	// Timeout limits each statement, including the wait for a connection. Zero means five seconds.
	Timeout time.Duration
}

// A Store is a [task.Store] in a database, with each of that port's optional interfaces.
type Store struct {
	db      *sql.DB
	machine string
	timeout time.Duration
	// current is set once the tables are known to be up to date.
	current atomic.Bool
}

// New returns the Store in db, which stays the caller's to close. It does not
// connect, so a host can start while the database is down. opts may be nil.
func New(db *sql.DB, opts *Options) (*Store, error) {
	opts = cmp.Or(opts, &Options{})
	if db == nil || opts.Timeout < 0 {
		return nil, task.Errorf(task.ErrInvalid, "a store needs a database, and its timeout cannot be negative")
	}
	return &Store{db: db, machine: opts.Machine, timeout: cmp.Or(opts.Timeout, 5*time.Second)}, nil
}

// do runs one statement on tables that are up to date. statement must be safe
// to call again after an error.
func (s *Store) do(ctx context.Context, statement func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	err := s.requireCurrent(limited)
	if err == nil {
		err = retryClashes(limited, statement)
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return s.explain(limited, err)
}

// retryClashes retries a statement after a serialization failure or a deadlock. Those occur on a server
// whose transactions are serializable by default.
func retryClashes(ctx context.Context, statement func(context.Context) error) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := statement(ctx)
		if state := sqlState(err); state != serializationFailure && state != deadlockDetected {
			return err
		}
		if pace.Sleep(ctx, mathrand.N(pause)) != nil {
			return err
		}
	}
}

// newRevision returns a random revision. A counter would repeat its values after a restore from a backup.
func newRevision() string { return rand.Text() }

// conflictUnlessChanged returns a conflict if a statement that should have written one row wrote none.
func conflictUnlessChanged(row *sql.Row, what string) error {
	var one int
	err := row.Scan(&one)
	if errors.Is(err, sql.ErrNoRows) {
		return task.Errorf(task.ErrConflict, "another caller has changed %s", what)
	}
	return err
}
