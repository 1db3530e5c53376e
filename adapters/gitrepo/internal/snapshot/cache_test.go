package snapshot

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task/repo"
)

// cachedRepo has enough files for the cache, and all of them in it.
func cachedRepo(t *testing.T) (testenv.Dir, Scanner) {
	t.Parallel()
	var files []string
	for i := range minCachedFiles + 50 {
		files = append(files, fileName(i), fmt.Sprintf("line %03d\r\n", i))
	}
	dir := testenv.NewRepo(t, files...)
	r := scannerOf(dir)
	require.Eventually(t, func() bool {
		_, err := r.Snapshot(t.Context(), nil)
		info, statErr := os.Stat(dir.Join(".git/" + statCacheName))
		return err == nil && statErr == nil && info.Size() == 8*(minCachedFiles+50)
	}, time.Minute, 20*time.Millisecond)
	return dir, r
}

// fileName gives names that sort differently as files and as directories.
func fileName(i int) string {
	return fmt.Sprintf("%s/%d/f%d", []string{"d", "d.x", "d-", "d0"}[i%4], i%7, i)
}

// treeByGit has git read every file.
func treeByGit(dir testenv.Dir) string {
	index := "GIT_INDEX_FILE=" + testenv.NewDir(dir.T).Join("index")
	cmd := exec.Command("sh", "-c",
		"git ls-files -sz | "+index+" git update-index -z --index-info && export "+index+" && git add -A && git write-tree")
	cmd.Dir = dir.Path
	out, err := cmd.Output()
	require.NoError(dir.T, err)
	return strings.TrimSpace(string(out))
}

func editKeepingSizeAndTime(dir testenv.Dir, name, content string) {
	info, err := os.Stat(dir.Join(name))
	require.NoError(dir.T, err)
	dir.Write(name, fmt.Sprintf("%*s", info.Size(), content)[:info.Size()])
	require.NoError(dir.T, os.Chtimes(dir.Join(name), info.ModTime(), info.ModTime()))
}

func TestTheCacheSparesOnlyWhatHasNotChanged(t *testing.T) {
	dir, r := cachedRepo(t)
	dir.Git("config", "core.trustctime", "false")
	dir.Git("config", "core.checkStat", "minimal")
	dir.Git("config", "filter.count.clean", "echo %f >> .git/read; cat")
	dir.Write(".git/info/attributes", "f1* filter=count\n")
	snapshot := func() repo.Snapshot {
		dir.Write(".git/read", "")
		s, err := r.Snapshot(t.Context(), nil)
		require.NoError(t, err)
		return s
	}
	before := snapshot()
	assert.Contains(t, dir.Read(".git/read"), fileName(10), "a new setting outdates the cache")
	editKeepingSizeAndTime(dir, fileName(1), "changed")
	assert.NotEqual(t, before.Tree, snapshot().Tree)
	assert.Equal(t, []string{fileName(1)}, slices.Compact(strings.Fields(dir.Read(".git/read"))))
}

func TestASnapshotIsWhatGitWouldAddWhateverHappensToTheFiles(t *testing.T) {
	dir, r := cachedRepo(t)
	random := rand.New(rand.NewPCG(1, 2))
	edits := []func(name, parent string){
		func(name, _ string) { editKeepingSizeAndTime(dir, name, fmt.Sprint(random.IntN(1000))) },
		func(name, _ string) { require.NoError(t, os.Chmod(dir.Join(name), 0o755)) },
		func(name, _ string) { dir.Remove(name) },
		func(name, _ string) { dir.Remove(name); dir.Write(name+"/now a directory", "x") },
		func(name, _ string) { dir.Remove(name); dir.Symlink(name, "elsewhere") },
		func(name, _ string) { dir.Write(name+"\t\"new\"\n", "x") },
		func(_, parent string) { dir.Remove(parent); dir.Write(parent, "now a file") },
		func(_, parent string) { // the files keep their change times
			require.NoError(t, os.Rename(dir.Join(parent), dir.Join(parent+"-moved")))
			dir.Symlink(parent, dir.Join(parent+"-moved"))
		},
		func(_, parent string) {
			dir.Write(parent+"/.gitattributes", "* text\n")
			dir.Write(parent+"/.gitignore", ".git*\n")
		},
		func(name, _ string) {
			dir.Git("update-index", "--assume-unchanged", name)
			editKeepingSizeAndTime(dir, name, "hidden")
		},
		func(name, _ string) { dir.Git("rm", "--quiet", "--cached", "--force", name) },
		func(string, string) { dir.Git("add", "--all") },
		func(string, string) { dir.CommitAll("more") },
	}
	for round, i := range random.Perm(minCachedFiles)[:3*len(edits)] {
		name := fileName(i)
		parent := name[:strings.LastIndexByte(name, '/')]
		if above, err := os.Lstat(dir.Join(parent)); err != nil || !above.IsDir() {
			continue
		}
		edits[round%len(edits)](name, parent)
		preview, err := r.Preview(t.Context(), dir.Git("rev-parse", "HEAD"), nil)
		require.NoError(t, err)
		snapshot, err := r.Snapshot(t.Context(), nil)
		require.NoError(t, err)
		dir.Git("ls-tree", "-r", "-l", snapshot.Tree) // all of it is stored
		want := treeByGit(dir)
		require.Equal(t, want+want, preview.Tree+snapshot.Tree, "edit %d of %s", round%len(edits), name)
	}
}

func TestAPreviewWritesTheCacheOnlyUnderTheLock(t *testing.T) {
	dir, sc := cachedRepo(t)
	cache := ".git/" + statCacheName
	dir.Remove(cache)
	for _, locked := range []bool{false, true} {
		sc.Memo.Locked.Store(locked)
		_, err := sc.Preview(t.Context(), dir.Git("rev-parse", "HEAD"), nil)
		require.NoError(t, err)
		assert.Equal(t, locked, dir.Exists(cache))
	}
}
