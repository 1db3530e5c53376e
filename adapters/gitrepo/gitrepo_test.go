package gitrepo

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/orchestrate/orchestratetest"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/tasktest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func workspace(t *testing.T, withGit bool) *Workspace {
	w, err := New(t.TempDir(), nil)
	require.NoError(t, err)
	if !withGit {
		w.pool.Git.Path = ""
	}
	return w
}

func eachEngine(t *testing.T, test func(t *testing.T, withGit bool)) {
	t.Parallel()
	for name, withGit := range map[string]bool{"program": true, "go-git alone": false} {
		t.Run(name, func(t *testing.T) {
			if !withGit && os.Getenv("GIT_DEFAULT_REF_FORMAT") == "reftable" {
				t.Skip("go-git cannot open the repositories that this run makes")
			}
			t.Parallel()
			test(t, withGit)
		})
	}
}

func TestConformance(t *testing.T) {
	eachEngine(t, func(t *testing.T, withGit bool) {
		tasktest.TestRepo(t, func(t *testing.T) tasktest.RepoFixture {
			r := workspace(t, withGit).Own("t")
			dir := testenv.Dir{T: t, Path: r.Dir()}
			t.Cleanup(func() { dir.Git("fsck", "--strict") })
			return tasktest.RepoFixture{Repo: r, Write: dir.Write, Remove: dir.Remove}
		})
	})
}

// readsByProgram is a task's own repository that is read as a workdir would be.
type readsByProgram struct {
	task.Repo
	own task.Repo
}

func (r readsByProgram) Init(ctx context.Context, screens ...repo.FileFilter) error {
	return r.own.Init(ctx, screens...)
}

func TestConformanceInPlace(t *testing.T) {
	t.Parallel()
	tasktest.TestRepo(t, func(t *testing.T) tasktest.RepoFixture {
		w := workspace(t, true)
		dir := testenv.Dir{T: t, Path: w.Own("t").Dir()}
		return tasktest.RepoFixture{Repo: readsByProgram{w.InPlace(dir.Path), w.Own("t")}, Write: dir.Write, Remove: dir.Remove}
	})
}

func TestWorktreesConform(t *testing.T) {
	t.Parallel()
	orchestratetest.TestWorktrees(t, func(t *testing.T) orchestratetest.Fixture {
		w := workspace(t, true)
		return orchestratetest.Fixture{
			Worktrees: w, ID: orchestrate.RepoID{TaskID: "t"}, Repo: w.Own("t"),
			Write: func(dir, path, content string) { testenv.Dir{T: t, Path: dir}.Write(path, content) },
			Read: func(dir, path string) string {
				data, _ := os.ReadFile(filepath.Join(dir, path)) // the suite expects "" for a missing file
				return string(data)
			},
		}
	})
}

func TestTheRemoteConforms(t *testing.T) {
	t.Parallel()
	tasktest.TestCarrier(t, func(t *testing.T) tasktest.CarrierFixture {
		remote, err := NewRemote(filepath.Join(t.TempDir(), "{id}.git"), nil)
		require.NoError(t, err)
		machine := func() tasktest.Machine {
			r := workspace(t, true).Own("t")
			dir := testenv.Dir{T: t, Path: r.Dir()}
			return tasktest.Machine{RepoFixture: tasktest.RepoFixture{Repo: r, Write: dir.Write, Remove: dir.Remove}, Carrier: remote}
		}
		return tasktest.CarrierFixture{TaskID: "t", Here: machine(), There: machine()}
	})
}

func treeOf(t *testing.T, r task.Repo) string {
	t.Helper()
	s, err := r.Snapshot(t.Context(), nil)
	require.NoError(t, err)
	return s.Tree
}

func TestSnapshotIsWhatGitWouldCommit(t *testing.T) {
	eachEngine(t, func(t *testing.T, withGit bool) {
		dir := testenv.NewRepo(t, "was-file", "x", "was-dir/f", "x", "was-dir-now-link/f", "x")
		dir.Write(".gitignore", strings.Join([]string{
			"\uFEFF*.log", "!keep.log", "/root-only", "build/**", "!build/keep.txt", "cache/**/", "**/tmp/**", "**/bin/Debug/",
			"[[:digit:]]*.txt", "[!a]x.dat", "dead/", "!dead/alive", `\#hash`, "# comment", "a/**/z", "spaces   ", "q?.c", "é(1)+", "",
		}, "\r\n"))
		dir.Write("only/.gitignore", "*\n!*/\n!*.go\n!.gitignore\n")
		dir.Write(".git/info/exclude", "excluded\n")
		for name := range strings.FieldsSeq(`x.log d/x.log keep.log root-only d/root-only build/out build/keep.txt cache/f cache/d/f
			other/tmp more/tmp/f bin/x/bin/Debug/f 1.txt a1.txt ax.dat bx.dat dead/alive #hash a/z a/b/c/z b/a/z spaces q1.c q12.c é(1)+
			only/d/a.go only/d/secret excluded a.b a-b`) {
			dir.Write(name, name)
		}
		dir.Script("run.sh", "true")
		dir.Symlink("link", "/nowhere")
		for _, name := range []string{"was-file", "was-dir", "was-dir-now-link"} {
			dir.Remove(name)
		}
		dir.Write("was-file/f", "y")
		dir.Write("was-dir", "y")
		dir.Symlink("was-dir-now-link", "was-file")

		index := dir.Read(".git/index")
		tree := treeOf(t, workspace(t, withGit).InPlace(dir.Path))
		assert.Equal(t, index, dir.Read(".git/index"), "what the user has staged is untouched")
		dir.CommitAll("all")
		assert.Equal(t, dir.Git("ls-tree", "-r", "HEAD"), dir.Git("ls-tree", "-r", tree))
		assert.Equal(t, dir.Git("rev-parse", "HEAD^{tree}"), tree)
	})
}

func TestLinkedWorktreeWithPackedRefs(t *testing.T) {
	eachEngine(t, func(t *testing.T, withGit bool) {
		main, linked := testenv.NewRepo(t, "f", "1"), testenv.NewDir(t).Sub("linked")
		main.Git("worktree", "add", "--quiet", "-b", "side", linked.Path)
		main.Git("gc", "--quiet")
		linked.Write("f", "2")
		r := workspace(t, withGit).InPlace(linked.Path)
		commit, err := r.CreateCommit(t.Context(), repo.Draft{Parent: main.Git("rev-parse", "side"), Tree: treeOf(t, r), Message: "m\n"})
		require.NoError(t, err)
		require.NoError(t, r.AdvanceBranch(t.Context(), "side", commit))
		assert.Equal(t, "2", main.Git("show", "side:f"))
		assert.Empty(t, linked.Git("status", "--porcelain")+main.Git("status", "--porcelain"))
	})
}

func TestWhatOnlyTheProgramCanDo(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(testenv.Dir){
		"autocrlf":   func(d testenv.Dir) { d.Git("config", "core.autocrlf", "input"); d.Write("crlf", "a\r\n") },
		"attributes": func(d testenv.Dir) { d.Write(".gitattributes", "* text=auto\n"); d.Write("crlf", "a\r\n") },
		"include":    func(d testenv.Dir) { d.Git("config", "include.path", "more") },
		"sparse":     func(d testenv.Dir) { d.Git("sparse-checkout", "set", "in") },
		"nested":     func(d testenv.Dir) { d.Git("init", "--quiet", "n"); d.Sub("n").CommitAll("first") },
	} {
		t.Run(name, func(t *testing.T) {
			dir := testenv.NewRepo(t, "in/f", "1", "out/f", "1")
			prepare(dir)
			_, err := workspace(t, false).InPlace(dir.Path).Snapshot(t.Context(), nil)
			require.ErrorIs(t, err, task.ErrUnsupported)
			tree := treeOf(t, workspace(t, true).InPlace(dir.Path))
			dir.CommitAll("all")
			assert.Equal(t, dir.Git("rev-parse", "HEAD^{tree}"), tree)
		})
	}
}

func TestPoolInsideARepositoryIsNotPartOfIt(t *testing.T) {
	outer := testenv.NewRepo(t)
	require.NoError(t, os.MkdirAll(outer.Join("pool/t"), 0o755))
	t.Setenv("GIT_DIR", outer.Join(".git")) // as in a hook
	w, err := New(outer.Join("pool"), nil)
	require.NoError(t, err)
	_, err = w.Own("t").Head(t.Context())
	require.ErrorIs(t, err, task.ErrNotFound)
	require.NoError(t, w.Own("t").Init(t.Context()))
	assert.Equal(t, "first", outer.Git("log", "--all", "--format=%s"))
}

func TestStoredIDsCannotBecomeOptions(t *testing.T) {
	dir := testenv.NewRepo(t)
	_, err := workspace(t, true).InPlace(dir.Path).Diff(t.Context(), "--output="+dir.Join("written"), dir.Git("rev-parse", "HEAD"))
	require.Error(t, err)
	assert.False(t, dir.Exists("written"))
}

func TestReadHasNoSizeForAFileThatAFilterStores(t *testing.T) {
	dir := testenv.NewRepo(t, ".gitattributes", "*.bin filter=lfs\n")
	r := workspace(t, true).InPlace(dir.Path)
	for name, want := range map[string]int64{"model.bin": 0, "dump.sql": 200 << 20} {
		dir.Write(name, "")
		require.NoError(t, os.Truncate(dir.Join(name), 200<<20))
		previewed := repo.File{Path: name, ID: git.FileID("100644", strings.Repeat("1", len(dir.Git("rev-parse", "HEAD"))))}
		size := int64(-1)
		require.NoError(t, r.Read(t.Context(), []repo.File{previewed}, 10, func(c repo.Content) { size = c.Size }))
		assert.Equal(t, want, size, name)
	}
}

func TestWatchNamesAFileThatWasPutBackWithItsTime(t *testing.T) {
	dir := testenv.NewRepo(t, "swapped", "original")
	r := workspace(t, true).InPlace(dir.Path)
	content, err := r.Snapshot(t.Context(), nil)
	require.NoError(t, err)
	was, err := os.Stat(dir.Join("swapped"))
	require.NoError(t, err)
	written := r.Watch(t.Context(), content.Tree)
	time.Sleep(20 * time.Millisecond) // file systems stamp coarsely
	require.NoError(t, os.WriteFile(dir.Join("swapped"), []byte("original"), 0o644))
	require.NoError(t, os.Chtimes(dir.Join("swapped"), was.ModTime(), was.ModTime()))
	assert.Equal(t, []string{"swapped"}, written())
}
