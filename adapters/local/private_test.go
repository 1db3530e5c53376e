//go:build unix

package local_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/sessionstore"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func modeOf(t *testing.T, path string) fs.FileMode {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode().Perm()
}

// fill makes a task with a repository of its own, and a branch task, whose file must have the mode that it has in the project.
func fill(t *testing.T, pool string, store task.Store) {
	project := testenv.NewRepo(t, "file", "content\n")
	project.Git("branch", "-M", "main")
	project.Remove("file")
	project.Git("checkout", "file")
	host, err := local.Open(pool, &local.Options{Store: store, AllowWorkdirs: []string{project.Path}})
	require.NoError(t, err)
	phases := []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{{ID: "a", Name: "A"}}}}
	_, err = host.Tasks.Create(t.Context(), task.CreateRequest{ID: "own", Name: "Own", Phases: phases})
	require.NoError(t, err)
	branch := task.CreateRequest{ID: "branch", Name: "B", Phases: phases, Workdir: project.Path, BaseBranch: "main"}
	res, err := host.Tasks.Create(t.Context(), branch)
	require.NoError(t, err)
	assert.Equal(t, modeOf(t, project.Join("file")), modeOf(t, filepath.Join(res.Dir, "file")))
}

func TestAPoolIsItsOwnersAlone(t *testing.T) {
	for name, store := range map[string]task.Store{"files": nil, "another store": memstore.New()} {
		pool := filepath.Join(t.TempDir(), "pool")
		fill(t, pool, store)
		assert.EqualValues(t, 0o700, modeOf(t, pool), name)

		require.NoError(t, os.Chmod(pool, 0o755))
		_, err := local.Open(pool, &local.Options{Store: store})
		require.NoError(t, err)
		assert.EqualValues(t, 0o700, modeOf(t, pool), "as an earlier release left it, with %s", name)
	}

	pool := filepath.Join(t.TempDir(), "pool")
	sessions, err := sessionstore.New(filepath.Join(pool, ".longhaul", "agents"))
	require.NoError(t, err)
	_, err = sessions.Log().Write([]byte("{}\n"))
	require.NoError(t, err)
	assert.EqualValues(t, 0o700, modeOf(t, pool), "made by a log")
}

func TestASharedDirectoryKeepsItsModeAndHidesWhatWeAdd(t *testing.T) {
	pool := testenv.NewDir(t)
	pool.Write("notes.txt", "someone else's\n")
	require.NoError(t, os.Chmod(pool.Path, 0o755))
	before := modeOf(t, pool.Join("notes.txt"))
	fill(t, pool.Path, nil)

	assert.EqualValues(t, 0o755, modeOf(t, pool.Path))
	entries, err := os.ReadDir(pool.Path)
	require.NoError(t, err)
	for _, entry := range entries {
		if mode := modeOf(t, pool.Join(entry.Name())); entry.Name() == "notes.txt" {
			assert.Equal(t, before, mode)
		} else {
			assert.Zero(t, mode&0o077, entry.Name())
		}
	}
}
