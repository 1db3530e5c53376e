//go:build unix

package pooldir_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/system/pooldir"
)

func TestOnlyADirectoryThatIsOursAloneIsClosed(t *testing.T) {
	for _, c := range []struct {
		name       string
		mode, want fs.FileMode
		holds      []string
	}{
		{"empty", 0o775, 0o700, nil},
		{"old", 0o755, 0o700, []string{"t", ".worktrees", ".longhaul/tasks/t"}},
		{".longhaul", 0o755, 0o700, []string{"stray"}},
		{"home", 0o755, 0o755, nil},
		{"sag_tasks", 0o755, 0o755, nil},
		{"tmp", 0o777 | fs.ModeSticky, 0o777, nil},
		{"team", 0o775 | fs.ModeSetgid, 0o775, nil},
		{"adopted", 0o755, 0o755, []string{"t", ".worktrees"}},
	} {
		parent := t.TempDir()
		t.Setenv("HOME", filepath.Join(parent, "home"))
		pool := filepath.Join(parent, c.name)
		for _, dir := range append(c.holds, ".") {
			require.NoError(t, os.MkdirAll(filepath.Join(pool, dir), 0o755))
		}
		require.NoError(t, os.Chmod(pool, c.mode))
		modeOf := func(name string) fs.FileMode {
			info, err := os.Stat(filepath.Join(pool, name))
			require.NoError(t, err)
			return info.Mode().Perm()
		}

		require.NoError(t, pooldir.Make(pool))
		require.NoError(t, os.MkdirAll(filepath.Join(pool, ".longhaul/tasks/t"), 0o700))
		pooldir.Protect(pool)
		assert.Equal(t, c.want, modeOf("."), c.name)
		if c.want != 0o700 {
			assert.EqualValues(t, 0o700, modeOf(".longhaul"), c.name)
			assert.EqualValues(t, 0o700, modeOf(".worktrees"), c.name)
		}
	}
}
