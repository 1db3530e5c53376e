package bench

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/pgstore"
	"github.com/longhaul/longhaul/internal/testrig/testpg"
	"github.com/longhaul/longhaul/task"
)

const (
	poolSize = 10_000
	clients  = 32
)

// A counter counts the statements that a connection sends.
type counter struct{ atomic.Int64 }

func (c *counter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.Add(1)
	return ctx
}

func (*counter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

type database struct {
	*sql.DB
	store      *pgstore.Store
	statements *counter
}

func newDatabase(t testing.TB) database {
	config, err := pgx.ParseConfig(testpg.Database(t))
	require.NoError(t, err)
	d := database{statements: &counter{}}
	config.Tracer = d.statements
	d.DB = stdlib.OpenDB(*config)
	d.SetMaxIdleConns(clients)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	d.store, err = pgstore.New(d.DB, &pgstore.Options{Machine: "m"})
	require.NoError(t, err)
	return d
}

func TestASteadyTurnIsOneQuery(t *testing.T) {
	d := newDatabase(t)
	host, _ := newHost(t, &local.Options{Store: d.store, Machine: "m"})
	turn := steadyTurn(t, host)
	require.NoError(t, turn())
	before := d.statements.Load()
	require.NoError(t, repeated(10, turn)())
	assert.Equal(t, before+10, d.statements.Load())
}

// everyClient gives each client ten of its own tasks to work on, other ones on each call.
func everyClient(fn func(i int) error) func() error {
	round := 0
	return func() error {
		var wg sync.WaitGroup
		errs := make([]error, clients)
		for c := range clients {
			wg.Go(func() {
				for n := range 10 {
					errs[c] = errors.Join(errs[c], fn((round*10+n)%(poolSize/clients)*clients+c))
				}
			})
		}
		wg.Wait()
		round++
		return errors.Join(errs...)
	}
}

func BenchmarkPostgres(b *testing.B) {
	d, ctx := newDatabase(b), b.Context()
	host, _ := newHost(b, &local.Options{Store: d.store, Machine: "m"})
	record, err := d.store.Load(ctx, "t")
	require.NoError(b, err)
	for _, statement := range []string{
		// Each row is as the store would have written it, with its place in the queue.
		fmt.Sprintf(`INSERT INTO longhaul_tasks (id, revision, summary, doc, lane, created_at, machine, unsettled)
			SELECT 't' || n, revision, summary, doc, lane, created_at, machine, 't' || n FROM longhaul_tasks, generate_series(0, %d) n`, poolSize-1),
		`CREATE TABLE bare_tasks AS SELECT id, doc FROM longhaul_tasks`, `ALTER TABLE bare_tasks ADD PRIMARY KEY (id)`,
		`CREATE TABLE bare_events (task_id text, event bytea)`, `ANALYZE`,
	} {
		_, err := d.ExecContext(ctx, statement)
		require.NoError(b, err)
	}
	event := []byte(`{"ts":"2030-01-02T03:04:05.000006Z","event":"debug_update","step_id":"s0","phase_id":"p","holder":"m"}`)
	bare := everyClient(func(i int) error {
		tx, err := d.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		_, updateErr := tx.ExecContext(ctx, `UPDATE bare_tasks SET doc = $2 WHERE id = $1`, fmt.Sprint("t", i), record.Doc)
		_, insertErr := tx.ExecContext(ctx, `INSERT INTO bare_events VALUES ($1, $2)`, fmt.Sprint("t", i), event)
		return errors.Join(updateErr, insertErr, tx.Commit())
	})

	b.Run("store", func(b *testing.B) {
		stored, err := task.UpdateOf("t", record.Doc)
		require.NoError(b, err)
		entry := stored.Entry
		revisions := make([]task.Revision, poolSize)
		for i := range revisions {
			current, err := d.store.Load(ctx, fmt.Sprint("t", i))
			require.NoError(b, err)
			revisions[i] = current.Revision
		}
		compare(b, "x-transaction", everyClient(func(i int) (err error) {
			u := task.Update{
				Summary: task.Summary{ID: fmt.Sprint("t", i)}, Revision: revisions[i], Doc: record.Doc, Events: [][]byte{event}, Entry: entry,
			}
			revisions[i], err = d.store.Save(ctx, u)
			return err
		}), bare)
	})
	b.Run("service", func(b *testing.B) {
		var n atomic.Int64
		compare(b, "x-transaction", everyClient(func(i int) error {
			_, err := host.Tasks.Debug(ctx, task.DebugRequest{TaskID: fmt.Sprint("t", i), Hypothesis: fmt.Sprint("guess ", n.Add(1))})
			return err
		}), bare)
	})
	b.Run("turn", func(b *testing.B) {
		compare(b, "x-lookup", steadyTurn(b, host), func() error {
			return d.QueryRowContext(ctx, `SELECT id FROM bare_tasks WHERE id = $1`, "t").Scan(new(string))
		})
	})
	b.Run("list", func(b *testing.B) {
		compare(b, "x-documents", func() error {
			_, err := host.Tasks.List(ctx)
			return err
		}, func() error {
			_, err := d.ExecContext(ctx, `SELECT doc FROM bare_tasks`)
			return err
		})
	})
}
