package pgstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/longhaul/longhaul/task"
)

// pointer selects the profile's active task on this machine, or else the one that it last selected on any machine.
const pointer = `SELECT task_id, revision FROM longhaul_active WHERE profile = $1 AND machine IN ($2, '') ORDER BY machine = '' LIMIT 1`

// Active implements [task.Store].
func (s *Store) Active(ctx context.Context, profile string) (id string, err error) {
	err = s.do(ctx, func(ctx context.Context) error {
		return s.db.QueryRowContext(ctx, `SELECT coalesce((SELECT task_id FROM (`+pointer+`) p), '')`, profile, s.machine).Scan(&id)
	})
	return id, err
}

// SetActive implements [task.Store].
func (s *Store) SetActive(ctx context.Context, profile, id string) error {
	return s.do(ctx, func(ctx context.Context) error {
		_, err := s.db.ExecContext(ctx, `
			INSERT INTO longhaul_active (profile, machine, task_id, revision)
			SELECT $1::text, machine, $3::text, $4::text FROM (SELECT '' UNION SELECT $2::text) AS machines (machine) ORDER BY machine
			ON CONFLICT (profile, machine) DO UPDATE SET task_id = excluded.task_id, revision = excluded.revision`,
			profile, s.machine, id, newRevision())
		return err
	})
}

// Profiles implements [store.ProfileLister].
func (s *Store) Profiles(ctx context.Context) ([]string, error) {
	return queryAll(ctx, s, func(rows *sql.Rows) (profile string, err error) {
		err = rows.Scan(&profile)
		return profile, err
	}, `SELECT DISTINCT profile FROM longhaul_active`)
}

// Stamp implements [task.Stamper] with one query of three keys.
func (s *Store) Stamp(ctx context.Context, profile string) (stamp string, err error) {
	err = s.do(ctx, func(ctx context.Context) error {
		return s.db.QueryRowContext(ctx, `SELECT concat(
			(SELECT concat(p.revision, '/', t.revision) FROM (`+pointer+`) p LEFT JOIN longhaul_tasks t ON t.id = p.task_id),
			'/', (SELECT revision FROM longhaul_rules))`, profile, s.machine).Scan(&stamp)
	})
	return stamp, err
}

// LoadRules implements [task.Store].
func (s *Store) LoadRules(ctx context.Context) (record task.Record, err error) {
	err = s.do(ctx, func(ctx context.Context) error {
		err := s.db.QueryRowContext(ctx, `SELECT revision, doc FROM longhaul_rules`).Scan(&record.Revision, &record.Doc)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		return err
	})
	return record, err
}

// SaveRules implements [task.Store].
func (s *Store) SaveRules(ctx context.Context, doc []byte, rev task.Revision) error {
	statement := `INSERT INTO longhaul_rules (revision, doc) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1`
	args := []any{newRevision(), doc}
	if rev != "" {
		statement, args = `UPDATE longhaul_rules SET revision = $1, doc = $2 WHERE revision = $3 RETURNING 1`, append(args, string(rev))
	}
	return s.do(ctx, func(ctx context.Context) error {
		return conflictUnlessChanged(s.db.QueryRowContext(ctx, statement, args...), "the global rules")
	})
}
