//go:build unix

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

const privateWords = "c0ffee-not-for-any-remote"

// assertNoLeak looks in every commit that any ref of a repository leads to.
func assertNoLeak(repo testenv.Dir) {
	repo.T.Helper()
	assert.NotContains(repo.T, repo.Git("log", "--all", "--patch", "-m", "--text"), privateWords)
}

func publications(repo testenv.Dir) []string {
	return strings.Fields(repo.Git("for-each-ref", "--format=%(refname)", "refs/longhaul/"))
}

func commitAll(tree testenv.Dir) {
	tree.Git("add", "--all")
	tree.Git("commit", "--quiet", "--message", "By the agent")
}

func TestNoRiskyFileIsPushedFromATasksOwnRepository(t *testing.T) {
	remote := testenv.NewDir(t).Sub("t.git")
	remote.Write("description", "")
	remote.Git("init", "--quiet", "--bare")
	p := newPool(t, "--remote", strings.TrimSuffix(remote.Path, "t.git")+"{id}.git")
	p.tree().Write(".env", privateWords)
	p.tree().Write("README", "was here")
	p.tree().Write(".gitignore", "settings\n")
	p.tree().Write("settings", privateWords)
	tree := p.create(step("one"), step("two"))
	tree.Write(".gitignore", "")
	assert.Equal(t, "was here", remote.Git("show", "main:README"))
	tree.Write("work", "1")
	assert.Contains(t, p.ok("commit", `"message":"Half"`).Warnings[0], "leaves out")
	assert.Equal(t, "1", remote.Git("show", "main:work"))
	refusal := p.blocked(task.BlockDoubt, task.BlockDoubt)
	assert.Contains(t, refusal.Blockers[0].Message, "(.env)")
	assert.Contains(t, refusal.Blockers[1].Message, "(settings)")

	commitAll(tree)
	tree.Remove("settings")
	tree.Remove(".env")
	assert.Contains(t, p.ok("commit", `"message":"Remove it"`).Warnings[0], "could not be pushed")
	tree.Write("work", "2")
	p.ok("advance")
	p.ok("advance")
	assert.Equal(t, "2", remote.Git("show", "main:work"))
	assertNoLeak(remote)
	p.do("audit", "t")
}

func TestAUsersIgnoredFileStaysOutOfTheirBranch(t *testing.T) {
	repo := testenv.NewRepo(t, ".gitignore", "local/\n")
	repo.Write("local/settings", privateWords)
	p := newPool(t).createIn(repo, step("one"))
	repo.Write("local/settings", privateWords+", and more")
	repo.Write("local/generated", "the agent's own")
	repo.Git("add", "--force", "local")
	repo.Git("commit", "--quiet", "--message", "By the agent")
	assert.Contains(t, p.blocked(task.BlockDoubt).raw, "before the step began (local/settings)")
	repo.Git("rm", "--quiet", "--cached", "local/settings")
	p.ok("advance")
	assert.Equal(t, "the agent's own", repo.Git("show", "HEAD:local/generated"))
	assertNoLeak(repo)
	p.do("audit", "t")
}

func TestASecretOfTheEnvironmentIsNeitherCommittedNorShown(t *testing.T) {
	p := newPool(t).inProcesses("BILLING_API_TOKEN=" + privateWords)
	tree := p.create(step("one"))
	tree.Write(".gitignore", "# "+privateWords+"\n")
	for _, shown := range []string{p.blocked(task.BlockDoubt).raw, p.ok("review").raw, p.do("diff", "t")} {
		assert.Contains(t, shown, "$BILLING_API_TOKEN")
		assert.NotContains(t, shown, privateWords)
	}
}

func TestRiskyFilesStayOnTheirMachine(t *testing.T) {
	f := newFleet(t)
	tree, remote := f.a.create(step("one")), f.remotes.Sub("t.git")
	f.a.ok("plan", `"subtasks":[{"id":"x","title":"X"}]`)
	tree.Write(".env", privateWords)
	tree.Write("work", "1")
	f.a.ok("dispatch", `"subtask_id":"x"`, `"use_worktree":true`)
	subtask := tree.Sub(".sag_worktrees/one/x")
	subtask.Write("id_rsa", privateWords)
	subtask.Write("part", "2")
	commitAll(subtask)
	f.a.refused(task.ErrBlocked, "advance")
	assert.Contains(t, f.a.fails("waive", "t", "--reason", "No time"), "doubt:1 waits")
	assert.Contains(t, f.b.do("diff", "t"), "work")
	f.b.do("approve", "t", "doubt:1", "--decision", "Reject", "--comment", "Not that")
	f.a.do("pause", "t")

	assert.Contains(t, f.b.run("resume", "t").stderr, "lacks the work in .env, id_rsa")
	assert.Equal(t, "1", f.b.tree().Read("work"))
	assert.Contains(t, f.b.tree().Git("log", "--branches", "--name-only"), "part")
	assert.Contains(t, f.a.do("gc"), "never published")
	assert.Len(t, publications(remote), 2, "the latest work, and the subtask's")
	f.b.do("pause", "t")
	f.a.do("resume", "t")
	assert.Equal(t, privateWords, tree.Read(".env"))
	assertNoLeak(remote)

	head := tree.Git("rev-parse", "HEAD")
	ofEarlierRelease, ofAnotherPool := "refs/longhaul/"+head, "refs/longhaul/published/t-1/1/"+head
	remote.Git("update-ref", ofEarlierRelease, head)
	remote.Git("update-ref", ofAnotherPool, head)
	f.a.do("cancel", "t")
	f.a.do("gc")
	assert.Equal(t, []string{ofAnotherPool}, publications(remote))
	assert.Empty(t, publications(tree))
}

func TestABranchTaskTravelsWithoutWhatWasCopiedIn(t *testing.T) {
	url, origin := newFleet(t).url, testenv.NewDir(t)
	seed := testenv.NewRepo(t, ".gitignore", "*.key\n", ".worktreeinclude", "config/master.key\n")
	origin.Git("clone", "--quiet", "--bare", seed.Path, ".")
	machine := func() (pool, testenv.Dir) {
		clone := testenv.NewDir(t)
		clone.Git("clone", "--quiet", origin.Path, ".")
		return pool{Dir: testenv.NewDir(t).Sub("pool"), flags: []string{"--store", url, "--allow-workdir", clone.Path}}, clone
	}
	a, clone := machine()
	b, _ := machine()
	clone.Write("config/master.key", privateWords)
	base := "origin/" + seed.Git("branch", "--show-current")
	for _, name := range []string{"other", "t"} {
		a.ok("create", id(name), `"name":"T"`, phases(step("one")), member("workdir", clone.Path), member("base", base))
	}
	tree := a.Sub(".worktrees/t")
	assert.Contains(t, a.do("publish"), "other: published")

	tree.Write(".gitignore", "node_modules\n")
	tree.Write("copy", privateWords+"\n")
	assert.Contains(t, a.blocked(task.BlockDoubt).raw, ".worktreeinclude (config/master.key, copy)")
	seed.Write("theirs", "1")
	commitAll(seed)
	seed.Git("push", "--quiet", origin.Path, "HEAD")
	a.do("sync", "t")
	tree.Write("work", "1")
	a.ok("commit", `"message":"Half"`)
	assertNoLeak(origin)

	b.do("takeover", "t", "--reason", "No answer")
	assert.Equal(t, "1", b.Sub(".worktrees/t").Read("work"))
	assert.Contains(t, b.ok("advance").raw, `"added_files":["work"]`)
	assert.Contains(t, a.do("gc"), "never published")
	require.Equal(t, privateWords+"\n", tree.Read("copy"))
	b.do("land", "t")
	b.do("gc")
	assertNoLeak(origin)
	require.Len(t, publications(origin), 1)
	assert.Contains(t, publications(origin)[0], "/other-")

	b.do("takeover", "other", "--reason", "No answer")
	a.do("gc")
	assert.False(t, a.Exists(".worktrees/other"))
	b.do("pause", "other")
	a.do("resume", "other")
	assert.True(t, a.Exists(".worktrees/other/config/master.key"))
}

func TestWhatWasCopiedIntoASubtaskIsRiskyInItsTask(t *testing.T) {
	repo := testenv.NewRepo(t, ".gitignore", "*.key\n", ".worktreeinclude", "master.key\n")
	repo.Write("master.key", privateWords)
	p := newPool(t).createIn(repo, step("one"))
	p.ok("plan", `"subtasks":[{"id":"x","title":"X"}]`)
	p.ok("dispatch", `"subtask_id":"x"`, `"use_worktree":true`)
	subtask := p.Sub(".worktrees/t.subtasks/one/x")
	subtask.Write("copy", subtask.Read("master.key"))
	subtask.Write("work", "1")
	assert.Contains(t, p.ok("plan_update", `"subtask_id":"x"`, `"status":"done"`).raw, ".worktreeinclude (copy)")
	p.blocked(task.BlockDoubt)
	repo.Remove("copy")
	p.ok("advance")
	assert.Equal(t, "1", repo.Git("show", "HEAD:work"))
	assertNoLeak(repo)
}
