package filestore

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

func open(t testing.TB, dir string) *Store {
	store, err := New(dir, nil)
	require.NoError(t, err)
	return store
}

func TestConformance(t *testing.T) {
	tasktest.TestStore(t, func(t *testing.T) task.Store { return open(t, filepath.Join(t.TempDir(), "new")) })
}

func update(rev task.Revision, doc string, events ...string) task.Update {
	u := task.Update{Summary: task.Summary{ID: "t"}, Revision: rev, Doc: []byte(doc)}
	for _, event := range events {
		u.Events = append(u.Events, []byte(event))
	}
	return u
}

func save(t *testing.T, store *Store, u task.Update) task.Revision {
	t.Helper()
	rev, err := store.Save(t.Context(), u)
	require.NoError(t, err)
	return rev
}

func events(t *testing.T, store *Store) (lines []string) {
	for line, err := range store.Events(t.Context(), "t") {
		require.NoError(t, err)
		lines = append(lines, string(line))
	}
	return lines
}

func TestCrashLeavesAnUpdateWholeOrAbsent(t *testing.T) {
	commit := func(t *testing.T, f taskFiles) { require.NoError(t, f.root.Rename(f.staged(), f.state())) }
	appendPart := func(n int) func(*testing.T, taskFiles, entry) {
		return func(t *testing.T, f taskFiles, e entry) {
			commit(t, f)
			e.Events = e.Events[:n]
			require.NoError(t, f.appendEvents(t.Context(), e))
		}
	}
	for name, test := range map[string]struct {
		crashAfter func(*testing.T, taskFiles, entry)
		committed  bool
	}{
		"staging": {func(*testing.T, taskFiles, entry) {}, false},
		"half a journal": {func(t *testing.T, f taskFiles, _ entry) {
			require.NoError(t, f.root.WriteFile(f.journal(), []byte(`{"lo`), 0o644))
		}, false},
		"the rename":    {func(t *testing.T, f taskFiles, _ entry) { commit(t, f) }, true},
		"half an event": {appendPart(4), true},
		"one event":     {appendPart(8), true},
		"all events":    {appendPart(16), true},
	} {
		for _, cleaned := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				pool := testenv.NewDir(t)
				store := open(t, pool.Path)
				rev := save(t, store, update("", `{"v":1}`, `{"n":1}`))
				require.NoError(t, store.inPool(func(root *os.Root) error {
					f := taskFiles{root, "t", zap.NewNop()}
					e, err := f.stage(t.Context(), update(rev, `{"v":2}`, `{"n":2}`, `{"n":3}`))
					test.crashAfter(t, f, e)
					return err
				}))
				if cleaned {
					pool.Remove("t/" + stateName)
					pool.Remove("t/" + logName)
				}

				wantDoc, wantEvents := `{"v":1}`, []string{`{"n":1}`}
				if test.committed {
					wantDoc, wantEvents = `{"v":2}`, []string{`{"n":1}`, `{"n":2}`, `{"n":3}`}
				}
				record, err := store.Load(t.Context(), "t")
				require.NoError(t, err)
				assert.Equal(t, wantDoc, string(record.Doc))
				assert.Equal(t, wantEvents, events(t, store))
				save(t, store, update(record.Revision, `{"v":3}`, `{"n":4}`))
				assert.Equal(t, append(wantEvents, `{"n":4}`), events(t, store))
			})
		}
	}
}

func TestCopiedPoolRejoinsItsLogs(t *testing.T) {
	original, copied := testenv.NewDir(t), testenv.NewDir(t)
	rev := save(t, open(t, original.Path), update("", `{"v":1}`, `{"n":1}`))
	require.NoError(t, os.CopyFS(copied.Path, os.DirFS(original.Path)))
	copied.Write("t/"+logName, copied.Read("t/"+logName)+"{\"by\":\"SagTask\"}\n")

	store := open(t, copied.Path)
	save(t, store, update(rev, `{"v":2}`, `{"n":2}`))
	copied.Remove("t/" + logName)
	assert.Equal(t, []string{`{"n":1}`, `{"by":"SagTask"}`, `{"n":2}`}, events(t, store))
}

func TestEditByAnotherProgramIsAConflict(t *testing.T) {
	pool := testenv.NewDir(t)
	store := open(t, pool.Path)
	rev := save(t, store, update("", `{"v":1}`))
	pool.Write("t/"+stateName, `{"v":9}`)
	_, err := store.Save(t.Context(), update(rev, `{"v":2}`))
	require.ErrorIs(t, err, task.ErrConflict)
}

func TestActivePointersSurviveMigrationAndDamage(t *testing.T) {
	pool := testenv.NewDir(t)
	store := open(t, pool.Path)
	pool.Write(oldActiveName, "old\n")
	require.NoError(t, store.SetActive(t.Context(), "builder", "new"))
	assert.JSONEq(t, `{"default":"old","builder":"new"}`, pool.Read(activeName))
	assert.False(t, pool.Exists(oldActiveName))

	pool.Write(activeName, "")
	id, err := store.Active(t.Context(), "default")
	require.NoError(t, err)
	assert.Equal(t, "old", id)

	pool.Remove(ownDir)
	pool.Write(activeName, `{"default": "cut sh`)
	_, err = store.Active(t.Context(), "default")
	require.ErrorIs(t, err, task.ErrCorrupt)
	require.NoError(t, store.SetActive(t.Context(), "default", "fresh"))
	assert.JSONEq(t, `{"default":"fresh"}`, pool.Read(activeName))
}

func TestAListingSeesEveryChangeToAState(t *testing.T) {
	pool := testenv.NewDir(t)
	store, old := open(t, pool.Path), time.Now().Add(-time.Hour)
	write := func(file, name string, at time.Time) {
		pool.Write(file, `{"name":"`+name+`","status":"active","phases":[]}`)
		require.NoError(t, os.Chtimes(pool.Join(file), at, at))
	}
	listed := func() (names string) {
		summaries, err := store.List(t.Context())
		require.NoError(t, err)
		for _, s := range summaries {
			names += s.Name
		}
		return names
	}
	const state = "t/" + stateName
	write(state, "one", old)
	assert.Equal(t, "oneone", listed()+listed())
	write(state, "two", old.Add(time.Millisecond))
	assert.Equal(t, "two", listed(), "the same size")
	write("other", "six", old.Add(time.Millisecond))
	require.NoError(t, os.Rename(pool.Join("other"), pool.Join(state)))
	assert.Equal(t, "six", listed(), "the same size and time, in another file")
	require.NoError(t, os.RemoveAll(pool.Join("t")))
	assert.Empty(t, listed())
}
