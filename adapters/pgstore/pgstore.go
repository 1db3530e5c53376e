// Package pgstore keeps a pool of tasks in PostgreSQL, for machines to share.
//
// It works on a [sql.DB] that the host opens, and links no driver itself. Its
// tables have the prefix longhaul_ and lie in the first schema of the
// connection's search_path. The first call creates or upgrades them; any number
// of hosts may start at once.
//
// Documents and events are stored as bytes, so any text survives as it does in
// a pool of files. Each call is one statement, and is never repeated here.
package pgstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/longhaul/longhaul/internal/text"
	"github.com/longhaul/longhaul/task"
)

// Options holds a [Store]'s optional settings.
type Options struct {
	// Machine, if set, gives this host active tasks of its own, so that hosts
	// with the same profile do not change each other's. Until a profile has
	// selected a task here, it has the one last selected anywhere.
	Machine string
	// Timeout limits each statement, with the wait for a connection. Zero means
	// five seconds.
	Timeout time.Duration
}

// A Store is a [task.Stamper] in a database.
type Store struct {
	db       *sql.DB
	machine  string
	timeout  time.Duration
	migrated atomic.Bool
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

// do runs one statement on tables that are up to date.
func (s *Store) do(ctx context.Context, statement func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var err error
	if !s.migrated.Load() {
		err = migrate(limited, s.db, migrations)
		s.migrated.Store(err == nil)
	}
	if err == nil {
		err = statement(limited)
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return explain(err)
}

// explain classifies a driver's error by its SQLSTATE. One that has none did
// not come from the server, so the server is out of reach.
func explain(err error) error {
	if _, ours := errors.AsType[*task.Error](err); ours || err == nil {
		return err
	}
	cause := text.Brief(text.Redact(err.Error()), 400)
	// The classes are those of connections, resources and an operator's acts.
	if state := sqlState(err); len(state) < 2 || slices.Contains([]string{"08", "53", "57"}, state[:2]) {
		return task.Errorf(task.ErrFailed, "the PostgreSQL store is %w (%s); check that it is running, and try again", task.ErrUnavailable, cause)
	}
	return task.Errorf(task.ErrFailed, "the PostgreSQL store refused: %s", cause)
}

// Values of SQLSTATE.
const (
	undefinedTable       = "42P01"
	serializationFailure = "40001"
)

func sqlState(err error) string {
	var fromServer interface{ SQLState() string }
	if errors.As(err, &fromServer) {
		return fromServer.SQLState()
	}
	return ""
}

// newRevision is random, so that none comes up again after a restore from a backup.
func newRevision() string { return rand.Text() }

// conflictUnlessChanged reads the outcome of a statement that writes one row or none.
func conflictUnlessChanged(row *sql.Row, what string) error {
	var one int
	err := row.Scan(&one)
	if errors.Is(err, sql.ErrNoRows) || sqlState(err) == serializationFailure {
		return task.Errorf(task.ErrConflict, "another caller has changed %s", what)
	}
	return err
}
