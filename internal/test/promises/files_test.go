//go:build unix

package promises

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

// crowded is a few paths, of which many are above or below each other.
var crowded = []string{"a", "a/b", "a/b/c", "a/d", "e", "e/f", "g", "src/h", "src/old"}

// put makes a file, a link or an empty directory, unless something is in the way.
func put(random *rand.Rand, dir testenv.Dir, name, content, linkTarget string) (made bool) {
	for above := filepath.Dir(name); above != "."; above = filepath.Dir(above) {
		if info, err := os.Lstat(dir.Join(above)); err == nil && !info.IsDir() {
			return false
		}
	}
	if dir.Exists(name) {
		return false
	}
	switch random.IntN(5) {
	case 0:
		dir.Symlink(name, linkTarget)
	case 1:
		require.NoError(dir.T, os.MkdirAll(dir.Join(name), 0o755))
	default:
		dir.Write(name, content)
	}
	return true
}

// describe says what is at a path, without following a link.
func describe(dir testenv.Dir, name string) string {
	info, err := os.Lstat(dir.Join(name))
	switch {
	case err != nil:
		return "nothing"
	case info.IsDir():
		return "a directory"
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := os.Readlink(dir.Join(name))
		return "a link to " + target
	}
	return "a file of " + dir.Read(name)
}

func TestNoMergeLosesAFileOfTheUsers(t *testing.T) {
	seeds := testenv.Scale(6, 20, 500)
	var landed, refused int
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			pick := func() string { return crowded[random.IntN(len(crowded))] }
			repo, outside := testenv.NewRepo(t, "src/old", "tracked", ".gitignore", "/a\n/e/\nh\n"), testenv.NewDir(t)
			host, err := local.Open(t.TempDir(), &local.Options{AllowWorkdirs: []string{repo.Path}})
			require.NoError(t, err)
			req := definition("t", task.Step{ID: "s", Name: "S"})
			req.Workdir = repo.Path
			_, err = host.Tasks.Create(t.Context(), req)
			require.NoError(t, err)
			subtasks := []task.Subtask{{ID: "x", Title: "X"}, {ID: "y", Title: "Y"}}
			_, err = host.Tasks.Plan(t.Context(), task.PlanRequest{Subtasks: subtasks})
			require.NoError(t, err)

			for _, s := range subtasks {
				d, err := host.Orchestrator.Dispatch(t.Context(), orchestrate.DispatchRequest{
					ClaimRequest: task.ClaimRequest{SubtaskID: s.ID}, Worktree: true,
				})
				require.NoError(t, err)
				worktree := testenv.Dir{T: t, Path: d.Worktree}
				if random.IntN(4) == 0 {
					worktree.Remove("src")
					put(random, worktree, "src", "in place of a directory", "nowhere")
				}
				for range 1 + random.IntN(2) {
					put(random, worktree, pick(), "from "+s.ID, "nowhere")
				}
				if random.IntN(2) == 0 {
					worktree.Write(".gitignore", "")
				} else {
					worktree.Git("add", "--force", ".")
				}
			}
			users := map[string]string{}
			for range 3 {
				if name := pick(); put(random, repo, name, "the user's "+name, outside.Path) {
					users[name] = describe(repo, name)
				}
			}

			for _, s := range subtasks {
				// The report is the reason that a worktree needs if chance has left it with no change.
				done := task.UpdateSubtaskRequest{SubtaskID: s.ID, Status: task.SubtaskDone, Report: "That is all."}
				_, err := host.Orchestrator.Report(t.Context(), done)
				if err == nil {
					landed++
				} else {
					refused++
					require.ErrorIs(t, err, task.ErrConflict)
					assert.True(t, slices.ContainsFunc(append(crowded, "src"), func(name string) bool {
						return strings.Contains(err.Error(), " "+name)
					}), err)
				}
				for name, was := range users {
					require.Equal(t, was, describe(repo, name), "%s after subtask %s: %v", name, s.ID, err)
				}
				require.Empty(t, outside.Files(), "nothing is written through a link")
			}
		})
	}
	t.Log(landed, "landed and", refused, "were refused")
	assert.Greater(t, min(landed, refused), seeds/4, "both happen")
}
