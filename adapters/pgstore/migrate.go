package pgstore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/longhaul/longhaul/task"
)

// migrations holds the statements of each version of the tables. A released
// version never changes: append another.
var migrations = [][]string{{
	`CREATE TABLE longhaul_tasks (
		id       text COLLATE "C" PRIMARY KEY,
		revision text NOT NULL,
		summary  bytea NOT NULL,
		doc      bytea NOT NULL
	)`,
	// A listing should find the summary in the row, and an update room on the page.
	`ALTER TABLE longhaul_tasks ALTER summary SET STORAGE MAIN, SET (fillfactor = 70)`,
	`CREATE TABLE longhaul_events (
		task_id text COLLATE "C" NOT NULL REFERENCES longhaul_tasks ON DELETE CASCADE,
		seq     bigint GENERATED ALWAYS AS IDENTITY,
		event   bytea NOT NULL,
		PRIMARY KEY (task_id, seq)
	)`,
	`CREATE TABLE longhaul_active (
		profile  text NOT NULL,
		machine  text NOT NULL,
		task_id  text COLLATE "C" NOT NULL,
		revision text NOT NULL,
		PRIMARY KEY (profile, machine)
	)`,
	`CREATE TABLE longhaul_rules (
		only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
		revision text NOT NULL,
		doc      bytea NOT NULL
	)`,
}}

// migrationLock is an advisory lock's key: "longhaul" in ASCII.
const migrationLock = 0x6c6f6e676861756c

// migrate brings the tables up to date, all at once or not at all. If they
// are, it only reads, so it needs no right to create anything.
func migrate(ctx context.Context, db *sql.DB, versions [][]string) error {
	const current = `SELECT coalesce(max(version), 0) FROM longhaul_migrations`
	var version int
	err := db.QueryRowContext(ctx, current).Scan(&version)
	if err != nil && sqlState(err) != undefinedTable || version == len(versions) {
		return err
	}
	if version > len(versions) {
		return tooNew(version, len(versions))
	}
	// At a stricter level, the host that waited would not see what the first has done.
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // after Commit it does nothing
	for _, statement := range []string{
		fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d)`, int64(migrationLock)),
		`CREATE TABLE IF NOT EXISTS longhaul_migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())`,
	} {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	if err := tx.QueryRowContext(ctx, current).Scan(&version); err != nil {
		return err
	}
	if version > len(versions) {
		return tooNew(version, len(versions))
	}
	for i, statements := range versions[version:] {
		for _, statement := range statements {
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO longhaul_migrations (version) VALUES ($1)`, version+i+1); err != nil {
			return err
		}
	}
	return tx.Commit()
}

func tooNew(version, known int) error {
	return task.Errorf(task.ErrUnsupported, "the database's tables are at version %d, and this release knows up to %d; update Longhaul", version, known)
}
