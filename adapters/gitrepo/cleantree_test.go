package gitrepo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/sandbox"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/repo"
)

// A branchTask is a project, and the worktree of a task on it.
type branchTask struct {
	t             *testing.T
	pool          string
	project, work testenv.Dir
	branch        repo.BranchRepo
	start         string
}

func startBranchTask(t *testing.T, project testenv.Dir) branchTask {
	w := workspace(t, true)
	b := branchTask{t: t, pool: w.pool.Dir, project: project, start: project.Git("rev-parse", "HEAD")}
	b.branch = w.Branch(project.Path, "t", project.Git("branch", "--show-current"))
	_, warnings, err := b.branch.Ensure(t.Context(), "longhaul/t", b.start)
	require.NoError(t, err)
	require.Empty(t, warnings)
	b.work = testenv.Dir{T: t, Path: b.branch.Dir()}
	return b
}

func (b branchTask) snapshot() string {
	b.t.Helper()
	snapshot, err := b.branch.Snapshot(b.t.Context(), nil)
	require.NoError(b.t, err)
	return snapshot.Tree
}

func checkOut(t *testing.T, r task.Repo, content string) (repo.CleanTree, testenv.Dir) {
	t.Helper()
	tree, err := r.CleanTree(t.Context())
	require.NoError(t, err)
	t.Cleanup(tree.Release)
	require.NoError(t, tree.Checkout(t.Context(), content))
	return tree, testenv.Dir{T: t, Path: tree.Dir()}
}

func withSubmodule(t *testing.T) (project, library testenv.Dir) {
	project, library = testenv.NewRepo(t, "main", "1"), testenv.NewRepo(t, "code", "1")
	project.Git("-c", "protocol.file.allow=always", "submodule", "add", library.Path, "lib")
	project.CommitAll("Add a library")
	return project, library
}

func TestGitWorksInACleanTreeAndLeavesTheProjectAlone(t *testing.T) {
	formats := map[string][]string{"plain": nil, "SHA-256": {"--object-format=sha256"}, "reftable": {"--ref-format=reftable"}}
	for name, flags := range formats {
		t.Run(name, func(t *testing.T) {
			if name == "reftable" {
				for _, variable := range testenv.NeedsReftable(t) {
					key, value, _ := strings.Cut(variable, "=")
					t.Setenv(key, value)
				}
			}
			project := testenv.NewDir(t)
			project.Git(append([]string{"init"}, flags...)...)
			project.Write("file", "1")
			project.CommitAll("First")
			project.Git("tag", "--annotate", "--message=One", "v1")
			b := startBranchTask(t, project)
			b.work.Write("file", "2")
			content, refs := b.snapshot(), project.Git("for-each-ref")

			tree, dir := checkOut(t, b.branch, content)
			assert.Equal(t, content+"\n"+b.start, dir.Git("rev-parse", "HEAD^{tree}", "HEAD^"))
			assert.Empty(t, dir.Git("status", "--porcelain"))
			assert.Contains(t, dir.Git("describe"), "v1-1-")
			assert.Empty(t, dir.Git("remote"))
			assert.NotContains(t, project.Git("worktree", "list"), dir.Path)

			dir.Write("file", "3")
			dir.CommitAll("By a run")
			dir.Git("tag", "--delete", "v1")
			dir.Git("gc", "--prune=now")
			assert.Equal(t, refs, project.Git("for-each-ref"))
			require.NoError(t, tree.Checkout(t.Context(), b.start))
			assert.Equal(t, "v1", dir.Git("describe"))
			assert.Equal(t, "1", dir.Read("file"))
		})
	}
}

func TestAShallowAndSparseProjectIsCheckedOutWhole(t *testing.T) {
	t.Parallel()
	server, project := testenv.NewRepo(t, "a/file", "1", "b/file", "1"), testenv.NewDir(t)
	server.Write("a/file", "2")
	server.CommitAll("Second")
	project.Git("clone", "--depth=1", "file://"+server.Path, ".")
	project.Git("sparse-checkout", "set", "a")
	project.Write("a/file", "3")
	r := workspace(t, true).InPlace(project.Path)
	snapshot, err := r.Snapshot(t.Context(), nil)
	require.NoError(t, err)

	_, dir := checkOut(t, r, snapshot.Tree)
	assert.Equal(t, "3 1", dir.Read("a/file")+" "+dir.Read("b/file"))
	assert.Equal(t, "2", dir.Git("rev-list", "--count", "HEAD"))
	assert.False(t, project.Exists("b"))

	scratch, remove, err := r.Scratch(t.Context(), snapshot.Tree)
	require.NoError(t, err)
	defer remove()
	assert.Equal(t, snapshot.Tree, testenv.Dir{T: t, Path: scratch}.Git("rev-parse", "HEAD^{tree}"))
}

func TestCheckoutRepairsWhatWasLeftAndRunsNothingOfIt(t *testing.T) {
	t.Parallel()
	outside := testenv.NewDir(t)
	outside.Write("file", "not ours")
	project := testenv.NewRepo(t, "dir/file", "1", "same", "1", ".gitattributes", "same filter=local\n")
	b := startBranchTask(t, project)
	trace := "touch " + outside.Join("ran")
	project.Git("config", "filter.local.smudge", trace)
	project.Git("config", "filter.local.required", "true")
	project.Script(".git/hooks/post-index-change", trace)
	project.Script(".git/hooks/post-checkout", trace)
	tree, dir := checkOut(t, b.branch, b.start)

	dir.Git("config", "core.fsmonitor", trace)
	dir.Write(".git/index.lock", "")
	dir.Remove("dir")
	dir.Symlink("dir", outside.Path)
	was, err := os.Stat(dir.Join("same"))
	require.NoError(t, err)
	dir.Write("same", "2")
	require.NoError(t, os.Chtimes(dir.Join("same"), was.ModTime(), was.ModTime()))
	dir.Write("locked/.git/HEAD", "")
	require.NoError(t, os.Chmod(dir.Join("locked"), 0o500))
	dir.Write("../conftest.py", "")
	changed, err := tree.Changed(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"dir/file", "same"}, changed)
	indexes, err := filepath.Glob(dir.Join("../../index/*"))
	require.NoError(t, err)
	require.Len(t, indexes, 1)
	require.NoError(t, os.WriteFile(indexes[0]+".lock", nil, 0o600))
	require.NoError(t, os.WriteFile(indexes[0], []byte("cut short"), 0o600))
	tree.Release()

	_, dir = checkOut(t, b.branch, b.start)
	assert.Equal(t, "1 1", dir.Read("dir/file")+" "+dir.Read("same"))
	assert.False(t, dir.Exists("locked") || dir.Exists("../conftest.py") || dir.Exists(".git/index.lock"))
	assert.Empty(t, dir.Git("status", "--porcelain", "--ignored"))
	assert.Equal(t, map[string]string{"file": "not ours"}, outside.Files())
}

func TestASwapTouchesOnlyWhatChangesAndNeverWithinOneSecond(t *testing.T) {
	t.Parallel()
	b := startBranchTask(t, testenv.NewRepo(t, "code.py", "x = 1", "other", ""))
	b.work.Write("code.py", "x = 2")
	edited := b.snapshot()
	tree, dir := checkOut(t, b.branch, b.start)
	modified := func(name string) time.Time {
		info, err := os.Stat(dir.Join(name))
		require.NoError(t, err)
		return info.ModTime()
	}
	code, other := modified("code.py"), modified("other")
	require.NoError(t, tree.Checkout(t.Context(), edited))
	assert.Greater(t, modified("code.py").Unix(), code.Unix())
	assert.False(t, modified("code.py").After(time.Now()))
	assert.Equal(t, other, modified("other"))
}

func TestSetupStartsAfreshAfterARunHasChangedAFileWithNoSpare(t *testing.T) {
	t.Parallel()
	b := startBranchTask(t, testenv.NewRepo(t, "file", ""))
	b.work.Write("version", "committed")
	withVersion := b.snapshot()
	tree, dir := checkOut(t, b.branch, b.start)
	require.NoError(t, tree.SetUp(t.Context(), "key", func() error {
		for i := range 501 {
			dir.Write(fmt.Sprint("deps/", i), "")
		}
		dir.Write("deps/deep/lib", "installed")
		dir.Write("version", "generated")
		return os.Mkdir(dir.Join("tmp"), 0o755)
	}))
	dir.Write("deps/deep/lib", "patched")
	dir.Write("tmp/left", "")
	require.NoError(t, tree.Checkout(t.Context(), withVersion))
	assert.Equal(t, "committed", dir.Read("version"))
	require.NoError(t, tree.Checkout(t.Context(), b.start))
	assert.Equal(t, "generated", dir.Read("version"))
	assert.True(t, dir.Exists("deps/deep/lib") && dir.Exists("deps/0") && dir.Exists("tmp"), "a swap leaves the setup usable")
	assert.False(t, dir.Exists("tmp/left"))
	tree.Release()

	_, dir = checkOut(t, b.branch, b.start)
	assert.False(t, dir.Exists("deps"))
}

func TestIncludedFilesComeFromTheUsersCheckout(t *testing.T) {
	t.Parallel()
	project := testenv.NewRepo(t, ".gitignore", "*.env\n", ".worktreeinclude", "a.env\nb.env\n")
	project.Write("a.env", "user")
	project.Write("b.env", "user")
	project.Write("unlisted.env", "user")
	b := startBranchTask(t, project)
	b.work.Write("a.env", "agent")
	b.work.Write(".worktreeinclude", "*.env\n")
	content := b.snapshot()
	tree, dir := checkOut(t, b.branch, content)
	assert.Equal(t, "user", dir.Read("a.env"))
	assert.False(t, dir.Exists("unlisted.env"))

	dir.Write("a.env", "run")
	project.Write("b.env", "newer")
	require.NoError(t, tree.Checkout(t.Context(), content))
	assert.Equal(t, "user newer", dir.Read("a.env")+" "+dir.Read("b.env"))
	project.Write(".worktreeinclude", "a.env\n")
	require.NoError(t, tree.Checkout(t.Context(), content))
	assert.False(t, dir.Exists("b.env"))

	project.Remove(".worktreeinclude")
	require.NoError(t, tree.Checkout(t.Context(), content))
	assert.True(t, dir.Exists("a.env"))
	assert.False(t, dir.Exists("unlisted.env"), "the agent's list cannot ask for more")
}

func TestACleanTreeHasItsSubmodules(t *testing.T) {
	project, library := withSubmodule(t)
	b := startBranchTask(t, project)
	b.work.Write("lib/code", "moved")
	b.work.Sub("lib").CommitAll("Move")
	moved := b.snapshot()
	b.work.Write("lib/code", "not committed")

	tree, dir := checkOut(t, b.branch, moved)
	assert.Equal(t, "moved", dir.Read("lib/code"))
	assert.Empty(t, dir.Git("status", "--porcelain"))
	dir.Write("lib/code", "by a run")
	dir.Write("lib/left", "")
	changed, err := tree.Changed(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"lib/code"}, changed)
	require.NoError(t, tree.Checkout(t.Context(), b.start))
	assert.Equal(t, "1", dir.Read("lib/code"))
	assert.False(t, dir.Exists("lib/left"))
	require.NoError(t, tree.Checkout(t.Context(), project.Git("rev-parse", "HEAD^")))
	assert.False(t, dir.Exists("lib"))

	library.Write("code", "only on its remote")
	library.CommitAll("Newer")
	project.Git("update-index", "--cacheinfo", "160000,"+library.Git("rev-parse", "HEAD")+",lib")
	t.Setenv("GIT_ALLOW_PROTOCOL", "file")
	require.NoError(t, tree.Checkout(t.Context(), project.Git("write-tree")))
	assert.Equal(t, "only on its remote", dir.Read("lib/code"))
}

func TestACleanTreeHasTheFilesOfGitLFS(t *testing.T) {
	t.Parallel()
	testenv.NeedsPrograms(t, "git-lfs")
	project := testenv.NewRepo(t, ".gitattributes", "*.bin filter=lfs -text\n")
	project.Git("lfs", "install", "--local", "--skip-repo")
	b := startBranchTask(t, project)
	b.work.Write("data.bin", "large")
	tree, dir := checkOut(t, b.branch, b.snapshot())
	assert.Equal(t, "large", dir.Read("data.bin"))
	assert.Contains(t, dir.Git("show", "HEAD:data.bin"), "oid sha256:")
	dir.Write("data.bin", "large")
	assert.Empty(t, dir.Git("status", "--porcelain"))
	changed, err := tree.Changed(t.Context())
	require.NoError(t, err)
	assert.Empty(t, changed)
}

func TestACleanTreeWorksInTheSandbox(t *testing.T) {
	t.Parallel()
	testenv.NeedsSandbox(t, sandbox.Probe)
	project, _ := withSubmodule(t)
	b := startBranchTask(t, project)
	b.work.Write("main", "2")
	b.work.Write("lib/code", "2")
	b.work.Sub("lib").CommitAll("Move")
	_, dir := checkOut(t, b.branch, b.snapshot())
	runner := sandbox.New(&sandbox.Options{Hide: []string{b.pool}, Caches: filepath.Join(b.pool, "caches")})
	for _, purpose := range []check.Purpose{check.ForCheck, check.ForSetup} {
		var out strings.Builder
		exit, err := runner.Run(t.Context(), task.Command{
			Purpose: purpose, Project: project.Path, Root: dir.Path, Stdout: &out, Stderr: &out,
			Script: "set -e; git status --porcelain; git show HEAD^:main HEAD:main; git -C lib show HEAD:code; test ! -e ../../record",
		})
		require.NoError(t, err)
		assert.Equal(t, "122", out.String())
		assert.Zero(t, exit)
	}
}

func TestAProjectHasAFewCleanTrees(t *testing.T) {
	t.Parallel()
	r := workspace(t, true).Own("t")
	require.NoError(t, r.Init(t.Context()))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for range 4 {
		tree, err := r.CleanTree(cancelled)
		require.NoError(t, err)
		defer tree.Release()
	}
	_, err := r.CleanTree(cancelled)
	require.ErrorIs(t, err, context.Canceled)

	_, err = workspace(t, false).Own("t").CleanTree(t.Context())
	require.ErrorIs(t, err, task.ErrUnsupported)
}

func TestOverlayLetsAFileAndAFolderReplaceEachOther(t *testing.T) {
	t.Parallel()
	b := startBranchTask(t, testenv.NewRepo(t, "a", "", "b/file", ""))
	b.work.Remove("a")
	b.work.Remove("b")
	b.work.Write("a/file", "")
	b.work.Write("b", "")
	tree, err := b.branch.Overlay(t.Context(), b.snapshot(), b.start, []string{"a", "b/file"})
	require.NoError(t, err)
	assert.Equal(t, b.project.Git("rev-parse", "HEAD^{tree}"), tree)
}

func TestIgnoredPathsStartWithWhatNoCommandGenerated(t *testing.T) {
	t.Parallel()
	b := startBranchTask(t, testenv.NewRepo(t, ".gitignore", "deps/\n*.local\n"))
	done := b.branch.Watch(t.Context(), b.snapshot())
	b.work.Write("deps/a/lib", "")
	b.work.Write("deps/b/lib", "")
	done()
	b.work.Write("src/code", "")
	b.work.Write("src/settings.local", "")
	paths, err := b.branch.IgnoredPaths(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"src/settings.local", "deps/"}, paths)
}

func TestNestedWorkIsWhatNobodyElseCouldGet(t *testing.T) {
	t.Parallel()
	project, library := withSubmodule(t)
	b := startBranchTask(t, project)
	lib := b.work.Sub("lib")
	found := func() string {
		work, err := b.branch.NestedWork(t.Context(), b.start, b.snapshot())
		require.NoError(t, err)
		return fmt.Sprint(work)
	}
	done := b.branch.Watch(t.Context(), b.snapshot())
	lib.Write("coverage.out", "")
	done()
	assert.Equal(t, "[]", found())
	lib.Remove("coverage.out")

	library.Write("code", "released")
	library.CommitAll("Release")
	lib.Git("fetch", library.Path)
	lib.Git("checkout", "FETCH_HEAD")
	assert.Equal(t, "[]", found())

	lib.Write("code", "edited")
	lib.Write("new", "")
	assert.Equal(t, "[{lib is a submodule with edits that are not committed, and new files that are not committed (lib/new)}]", found())
	lib.CommitAll("Edit")
	assert.Equal(t, "[{lib is a submodule with commits that are on none of its remotes}]", found())
	lib.Git("push", "origin", "HEAD:refs/heads/edit")
	assert.Equal(t, "[]", found())

	b.work.Write("tool/code", "")
	b.work.Sub("tool").Git("init")
	assert.Contains(t, found(), "{tool has no entry in .gitmodules")
	_, dir := checkOut(t, b.branch, b.snapshot())
	assert.False(t, dir.Exists("tool/code"))
	_, remove, err := b.branch.Scratch(t.Context(), b.snapshot())
	require.NoError(t, err)
	remove()
	b.work.Sub("tool").CommitAll("First")
	assert.Contains(t, found(), "{tool has no entry in .gitmodules")
}

func TestOwnCommitsAreThoseMadeWithGitInTheWorktree(t *testing.T) {
	t.Parallel()
	b := startBranchTask(t, testenv.NewRepo(t, "file", ""))
	b.work.Write("checkpoint", "")
	_, err := b.branch.CommitWork(t.Context(), "Checkpoint\n", nil)
	require.NoError(t, err)
	b.project.Write("theirs", "")
	b.project.CommitAll("Theirs")
	_, err = b.branch.Merge(t.Context(), b.project.Git("rev-parse", "HEAD"), nil)
	require.NoError(t, err)
	b.work.Write("ours", "")
	b.work.CommitAll("Ours")
	ours := b.work.Git("rev-parse", "HEAD")
	b.project.Git("merge", "--ff-only", ours)
	b.project.Write("later", "")
	b.project.CommitAll("Later")
	tip := b.project.Git("rev-parse", "HEAD")
	b.work.Git("merge", "--ff-only", tip)

	own, err := b.branch.OwnCommits(t.Context(), b.start, tip)
	require.NoError(t, err)
	assert.Equal(t, []string{ours}, own)
	own, err = b.branch.OwnCommits(t.Context(), ours, tip)
	require.NoError(t, err)
	assert.Empty(t, own)
}
