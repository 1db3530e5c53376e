package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/generated"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/internal/system/gitenv"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task/repo"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A doomedTree is the worktree of a branch task that a test fills and then removes.
type doomedTree struct {
	testenv.Dir
	tree *Worktree
}

func ignoringProject(t *testing.T) testenv.Dir {
	return testenv.NewRepo(t, ".gitignore", "lib/\nnode_modules/\n*.local\n", "src/main.sh", "", ".worktreeinclude", "*.local\n")
}

func newDoomedTree(t *testing.T, project testenv.Dir) doomedTree {
	owner := Owner{
		RepoID: orchestrate.RepoID{TaskID: "t", Workdir: project.Path, BaseBranch: "trunk"},
		Pool:   git.Pool{Dir: t.TempDir(), Git: git.Find(nil)},
	}
	tree, err := owner.OnBranch("longhaul/t")
	require.NoError(t, err)
	_, warnings, err := tree.Ensure(t.Context(), project.Git("rev-parse", "HEAD"))
	require.NoError(t, err)
	require.Empty(t, warnings)
	return doomedTree{testenv.Dir{T: t, Path: tree.Dir()}, tree}
}

// run stands for setup or a check.
func (d doomedTree) run(commands func()) {
	defer generated.Watch(d.T.Context(), d.Path, zap.NewNop())()
	commands()
}

// remove checks that a dry run and the removal both name want, and returns the trash.
func (d doomedTree) remove(want ...string) testenv.Dir {
	d.T.Helper()
	return d.removeWith(d.T.Context(), want...)
}

func (d doomedTree) removeWith(ctx context.Context, want ...string) testenv.Dir {
	d.T.Helper()
	var trash repo.Trash
	for _, dryRun := range []bool{true, false} {
		removal, err := d.tree.Remove(ctx, repo.RemoveOptions{DryRun: dryRun})
		require.NoError(d.T, err)
		trash = removal.Trash
		assert.Equal(d.T, want, trash.Paths)
	}
	assert.NoDirExists(d.T, d.Path)
	return testenv.Dir{T: d.T, Path: trash.Dir}
}

func (d doomedTree) writeMany(folder string) {
	for i := range 20 {
		d.Write(fmt.Sprintf("%s/%d.js", folder, i), "code")
	}
}

func TestWhatCommandsGeneratedIsDeleted(t *testing.T) {
	t.Parallel()
	project := ignoringProject(t)
	project.Write("settings.local", "copied")
	project.Script(".git/hooks/pre-commit", "echo cache > hook.local")
	d := newDoomedTree(t, project)
	store := testenv.NewDir(t)
	store.Write("shared.js", "code")
	d.run(func() {
		d.writeMany("node_modules/x")
		require.NoError(t, os.Link(store.Join("shared.js"), d.Join("node_modules/shared.js")))
		d.Symlink("node_modules/store", store.Path)
		d.Write("report.out", "not ignored yet")
		d.Write("lib/dep/code", "")
		d.Sub("lib/dep").Git("init")
		d.Sub("lib/dep").CommitAll("cloned")
	})
	require.NoError(t, os.Link(store.Join("shared.js"), store.Join("another-work-tree.js")))
	d.Sub("lib/dep").Git("update-index", "--force-write-index")
	project.Write(".git/info/exclude", "*.out\n")
	draft := repo.Draft{Parent: d.Git("rev-parse", "HEAD"), Tree: d.Git("rev-parse", "HEAD^{tree}"), Message: "Step\n"}
	_, err := d.tree.owner.Prepare(t.Context(), draft)
	require.NoError(t, err)
	require.True(t, d.Exists("hook.local") && d.Exists("settings.local"))

	d.remove()
	assert.NoDirExists(t, filepath.Join(d.tree.owner.Pool.Dir, ".longhaul", "trash"))
	assert.True(t, store.Exists("shared.js"))
}

func TestIgnoredWorkGoesToTheTrash(t *testing.T) {
	t.Parallel()
	project := ignoringProject(t)
	project.Write("settings.local", "copied")
	d := newDoomedTree(t, project)
	d.Write("src/lib/util.sh", "draft")
	d.Write("notes.md", "ignored only later")
	elsewhere := testenv.NewDir(t)
	elsewhere.Write("data/old.csv", "older than the run")
	d.run(func() {
		d.writeMany("node_modules/x")
		d.Remove("src/lib/util.sh")
		d.Write("src/lib/util.sh", "formatted")
	})
	before, err := os.Stat(d.Join("node_modules/x/1.js"))
	require.NoError(t, err)
	d.Write("node_modules/x/1.js", "edit")
	require.NoError(t, os.Chtimes(d.Join("node_modules/x/1.js"), before.ModTime(), before.ModTime()))
	d.Write("node_modules/x/patch.js", "patch")
	d.Write("settings.local", "edited")
	d.writeMany("node_modules/own")
	require.NoError(t, os.Rename(elsewhere.Join("data"), d.Join("node_modules/data")))
	project.Write(".git/info/exclude", "notes.md\n")
	d.run(func() { d.Write("node_modules/.cache", "") })

	trash := d.remove("node_modules/data/old.csv", "node_modules/own/", "node_modules/x/1.js", "node_modules/x/patch.js",
		"notes.md", "settings.local", "src/lib/util.sh")
	assert.Equal(t, "formatted", trash.Read("src/lib/util.sh"))
	assert.Equal(t, "edit", trash.Read("node_modules/x/1.js"))
	assert.Len(t, trash.Files(), 26)
}

func TestNestedHistoryGoesToTheTrashWhole(t *testing.T) {
	t.Parallel()
	d := newDoomedTree(t, ignoringProject(t))
	start := func(folder string) {
		d.Sub(folder).Git("init")
		d.Sub(folder).CommitAll("first")
	}
	d.run(func() {
		d.Write("lib/cloned/code", "")
		start("lib/cloned")
	})
	d.Sub("lib/cloned").Git("commit", "--allow-empty", "--message=second")
	d.Write("lib/own/code", "")
	start("lib/own")
	start("src")

	trash := d.remove("lib/cloned/.git/", "lib/own/.git/", "lib/own/code", "src/.git/")
	assert.Equal(t, "second\nfirst", trash.Sub("lib/cloned").Git("log", "--format=%s"))
	assert.Equal(t, "first", trash.Sub("src").Git("log", "--format=%s"))
}

func TestIgnoredWorkInASubmoduleGoesToTheTrash(t *testing.T) {
	t.Parallel()
	project, library := ignoringProject(t), testenv.NewRepo(t, ".gitignore", "*.tmp\n", "code", "")
	project.Git("-c", "protocol.file.allow=always", "submodule", "add", library.Path, "vendor")
	project.CommitAll("submodule")
	d := newDoomedTree(t, project)
	d.run(func() { d.Write("vendor/built.tmp", "") })
	d.Write("vendor/draft.tmp", "ignored by the submodule")
	d.Write("vendor/draft.local", "ignored by the project")
	assert.Len(t, d.remove("vendor/draft.local", "vendor/draft.tmp").Files(), 2)
}

func TestAWorkTreeWithNoRecordKeepsEveryIgnoredFile(t *testing.T) {
	t.Parallel()
	d := newDoomedTree(t, ignoringProject(t))
	d.run(func() { d.writeMany("node_modules/x") })
	require.NoError(t, os.Remove(filepath.Join(gitenv.GitDir(d.Path), generated.FileName)))
	assert.Len(t, d.remove("node_modules/").Files(), 20)
}

func TestANameThatIsNotUTF8IsKept(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems refuse such a name")
	}
	t.Parallel()
	d := newDoomedTree(t, ignoringProject(t))
	d.Write("caf\xe9.local", "work")
	assert.Equal(t, "work", d.remove("caf\xe9.local").Read("caf\xe9.local"))
}

func TestTheTrashMayBeOnAnotherFileSystem(t *testing.T) {
	d := newDoomedTree(t, ignoringProject(t))
	d.writeMany("lib")
	d.Write("a.local", "work")
	ctx := fault.WithHook(t.Context(), func(name string, do func() error) error {
		if strings.HasPrefix(name, "rename "+d.tree.owner.Pool.Dir) {
			return syscall.EXDEV
		}
		return do()
	})
	assert.Len(t, d.removeWith(ctx, "a.local", "lib/").Files(), 21)
}

func TestARemovalThatIsCutOffLosesNothing(t *testing.T) {
	for failAt, cutOff := 1, true; cutOff; failAt++ {
		d := newDoomedTree(t, ignoringProject(t))
		// Once this .gitignore has gone to the trash, git no longer ignores the file beside it.
		d.Write("env/.gitignore", "*\n")
		d.Write("env/work", "work")
		calls := 0
		ctx := fault.WithHook(t.Context(), func(name string, do func() error) error {
			if !strings.HasPrefix(name, "git ") {
				calls++
			}
			if calls >= failAt {
				return errors.New("cut off")
			}
			return do()
		})
		first, err := d.tree.Remove(ctx, repo.RemoveOptions{})
		cutOff = err != nil
		trash := testenv.Dir{T: t, Path: first.Trash.Dir}
		if len(first.Trash.Paths) == 0 {
			trash = d.remove("env/.gitignore", "env/work")
		}
		assert.Equal(t, map[string]string{"env/.gitignore": "*\n", "env/work": "work"}, trash.Files(), "cut off at %d", failAt)
	}
}
