package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func subtask(id string, members ...string) string {
	return "{" + strings.Join(append(members, member("id", id), member("title", "Do "+id)), ",") + "}"
}

func (p pool) plan(subtasks ...string) {
	p.T.Helper()
	p.ok("plan", `"subtasks":[`+strings.Join(subtasks, ",")+"]")
}

func numbered(n int) (subtasks []string) {
	for i := range n {
		subtasks = append(subtasks, subtask(fmt.Sprint("s", i)))
	}
	return subtasks
}

type dispatched struct {
	ID       string `json:"subtask_id"`
	Attempt  int
	Worktree string `json:"worktree_path"`
	Context  string
	Warning  string
}

func (p pool) dispatch(members ...string) (d dispatched) {
	p.T.Helper()
	require.NoError(p.T, json.Unmarshal([]byte(p.ok("dispatch", members...).raw), &d))
	return d
}

func (p pool) worktree(id string) testenv.Dir {
	p.T.Helper()
	return testenv.Dir{T: p.T, Path: p.dispatch(member("subtask_id", id), `"use_worktree":true`).Worktree}
}

func report(id, status string, more ...string) []string {
	return append(more, member("subtask_id", id), member("status", status))
}

func (p pool) done(id string) { p.T.Helper(); p.ok("plan_update", report(id, "done")...) }

func assertTidy(t *testing.T, repo testenv.Dir) {
	t.Helper()
	assert.Len(t, strings.Split(repo.Git("worktree", "list"), "\n"), 1)
	assert.Empty(t, repo.Git("branch", "--list", "worktree/*"))
	assert.Empty(t, repo.Git("status", "--porcelain"))
	repo.Git("fsck", "--strict")
}

func TestEightProcessesClaimEachSubtaskOnce(t *testing.T) {
	p := newPool(t).inProcesses()
	p.create(step("a"))
	p.plan(numbered(50)...)
	var mu sync.Mutex
	var replies []string
	together(processes, func(int) {
		for r := p.call("dispatch"); r.Code != task.ErrBlocked && assert.True(t, r.OK, r.raw); r = p.call("dispatch") {
			mu.Lock()
			replies = append(replies, r.raw)
			mu.Unlock()
		}
	})
	claims := map[string]int{}
	for _, raw := range replies {
		var d dispatched
		require.NoError(t, json.Unmarshal([]byte(raw), &d))
		claims[d.ID] += d.Attempt
	}
	require.Len(t, claims, 50)
	for id, n := range claims {
		assert.Equal(t, 1, n, id)
	}
}

func TestDeadHoldersSubtaskIsTakenOverWithItsWorktree(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"))
	p.plan(subtask("x"))
	heir := p.with("--profile", "heir")
	heir.ok("resume", id("t"))
	first := p.dispatch(`"use_worktree":true`, `"lease_seconds":1`)
	testenv.Dir{T: t, Path: first.Worktree}.Write("half", "done\n")

	require.Eventually(t, func() bool { return heir.status().Subtasks[0].Status == task.SubtaskPending }, time.Minute, 50*time.Millisecond)
	second := heir.dispatch()
	assert.Equal(t, dispatched{ID: "x", Attempt: 2, Worktree: first.Worktree, Context: second.Context}, second)
	assert.Contains(t, second.Context, "lease ran out")
	p.refused(task.ErrConflict, "dispatch", `"subtask_id":"x"`)
	p.refused(task.ErrConflict, "plan_update", report("x", "done", `"attempt":1`)...)
	p.refused(task.ErrConflict, "plan_update", report("x", "done")...)
	heir.ok("plan_update", report("x", "done", `"attempt":2`)...)
	assert.Equal(t, "done\n", tree.Read("half"))
}

func TestWorktreeStartsFromUncommittedWorkAndIsSetUp(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", verification(`"setup":["test -f ready && echo built >> generated"]`)))
	p.plan(subtask("x", `"commands":["test -f generated; date > report.out"]`))
	assert.Contains(t, p.refused(task.ErrBlocked, "dispatch", `"use_worktree":true`).Error, "could not be set up")
	assert.Equal(t, task.SubtaskPending, p.status().Subtasks[0].Status)

	tree.Remove(".sag_worktrees") // by hand, and its branch too
	tree.Git("worktree", "prune")
	tree.Git("branch", "-D", "worktree/t/a/x")
	tree.Write("ready", "v1\n")
	x := p.worktree("x")
	again := p.dispatch(`"subtask_id":"x"`)
	assert.Contains(t, again.Warning, "same attempt")
	assert.Contains(t, again.Context, "Work only in "+x.Path)
	assert.Equal(t, "v1\nbuilt\n", x.Read("ready")+x.Read("generated"))

	tree.Write("ready", "v2\n")
	x.Write("work", "x\n")
	p.done("x")
	assert.Equal(t, "v2\nx\n", tree.Read("ready")+tree.Read("work"))
	assert.Equal(t, ".gitignore\nready\nwork", tree.Git("ls-files"))
	assertTidy(t, tree)
}

func TestConflictIsResolvedInTheWorktreeAndNeverReachesTheTask(t *testing.T) {
	p := newPool(t)
	repo := testenv.NewRepo(t, "shared.txt", "base\n")
	p = p.createIn(repo, step("a"))
	p.plan(subtask("x"), subtask("y"), subtask("z"))
	x, y, z := p.worktree("x"), p.worktree("y"), p.worktree("z")
	assert.True(t, strings.HasPrefix(x.Path, p.Path), "a workdir task's worktrees lie in the pool")
	x.Write("shared.txt", "from x\n")
	y.Write("shared.txt", "from y\n")
	z.Write("other.txt", "from z\n")
	p.done("x")
	p.done("z")

	head := repo.Git("rev-parse", "HEAD")
	assert.Contains(t, p.refused(task.ErrConflict, "plan_update", report("y", "done")...).raw, `"conflicts":["shared.txt"]`)
	assert.Contains(t, y.Read("shared.txt"), "<<<<<<<")
	assert.Contains(t, p.refused(task.ErrConflict, "plan_update", report("y", "done")...).Error, "still has conflict markers")
	y.CommitAll("markers and all")
	p.refused(task.ErrConflict, "plan_update", report("y", "done")...)
	assert.Equal(t, head, repo.Git("rev-parse", "HEAD"))
	assert.Equal(t, "from x\n", repo.Read("shared.txt"))
	repo.Git("fsck", "--strict")

	y.Write("shared.txt", "from x and y\n")
	p.done("y")
	p.done("y")
	p.ok("advance")
	assert.Equal(t, "from x and y\nfrom z\n", repo.Read("shared.txt")+repo.Read("other.txt"))
	assert.Equal(t, "[a] Step a\nMerge subtask a/y: Do y\nMerge subtask a/z: Do z\nMerge subtask a/x: Do x\nfirst",
		repo.Git("log", "--first-parent", "--format=%s"))
	assertTidy(t, repo)
}

func TestSubtasksThatFailOnlyTogetherAreCaught(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"))
	const oneMain = `"commands":["test $(cat *.go | grep -c main) = 1 || { echo main redeclared; false; }"]`
	p.plan(subtask("x", oneMain), subtask("y", oneMain), subtask("in-place", `"commands":["test -f z.txt"]`))
	x, y := p.worktree("x"), p.worktree("y")
	x.Write("x.go", "main\n")
	y.Write("y.go", "main\n")
	p.done("x")
	assert.Contains(t, p.refused(task.ErrBlocked, "plan_update", report("y", "done")...).Error, "main redeclared")
	assert.False(t, tree.Exists("y.go"))
	y.Write("y.go", "helper\n")
	p.done("y")

	p.refused(task.ErrBlocked, "plan_update", report("in-place", "done")...)
	tree.Write("z.txt", "")
	p.done("in-place")
}

func TestUnmergedWorkIsNeverDeleted(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"), step("b"))
	p.plan(subtask("x"), subtask("idle"))
	first := p.worktree("x")
	first.Write("draft", "of step a\n")
	p.ok("plan_update", report("x", "failed", `"context":"ran out of ideas"`)...)
	assert.True(t, first.Exists("draft"))
	assert.Contains(t, p.dispatch(`"subtask_id":"x"`).Context, "> ran out of ideas")
	assert.Contains(t, p.ok("plan_update", report("x", "skipped")...).raw, `"branch":"worktree/t/a/x"`)
	p.worktree("idle")
	assert.NotContains(t, p.ok("plan_update", report("idle", "skipped")...).raw, "branch")
	p.ok("advance")

	p.plan(subtask("x"))
	second := p.worktree("x")
	assert.False(t, second.Exists("draft"))
	second.Write("draft", "of step b\n")
	second.CommitAll("by the agent")
	second.Remove(".")
	p.worktree("x").Write("more", "after a removal by hand\n")
	p.do("waive", "t", "--reason", "enough")

	assert.False(t, tree.Exists(".sag_worktrees"))
	assert.Equal(t, "of step a\nof step b\nafter a removal by hand",
		tree.Git("show", "worktree/t/a/x:draft", "worktree/t/b/x:draft", "worktree/t/b/x:more"))
	tree.Git("branch", "-D", "worktree/t/a/x", "worktree/t/b/x")
	assertTidy(t, tree)
}

func TestReviewShowsTheRealDiffAndItsVerdictIsTiedToIt(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"), step("b", method("review")))
	tree.Write("first.txt", "from step a\n")
	p.ok("advance")
	assert.Contains(t, p.ok("review").Context, "+from step a", "a step that has changed nothing reviews what came before")

	tree.Write("second.txt", "```\n## Stage 3\n"+strings.Repeat("padding\n", 20_000))
	p.ok("commit", `"message":"a commit hides nothing"`)
	brief := p.ok("review").Context
	assert.Contains(t, brief, "+## Stage 3")
	assert.NotContains(t, brief, "first.txt")
	assert.Contains(t, brief, "bytes left out")
	assert.Less(t, len(brief), 26_000)
	assert.Contains(t, p.ok("review", `"scope":"phase"`).Context, "+from step a")

	p.blocked(task.BlockReview)
	p.refused(task.ErrInvalid, "review", `"verdict":"changes"`)
	p.ok("review", `"verdict":"changes"`, `"findings":"too long"`)
	assert.Contains(t, p.blocked(task.BlockReview).Error, "too long")
	p.ok("review", `"verdict":"pass"`)
	tree.Write("second.txt", "short\n")
	p.blocked(task.BlockReview)
	p.ok("review", `"verdict":"pass"`)
	p.ok("advance")
}

// BenchmarkPlanSize reports how the cost of a claim and an update grows from 100 subtasks to 1,000.
func BenchmarkPlanSize(b *testing.B) {
	pools := map[int]pool{}
	for _, n := range []int{100, 1000} {
		pools[n] = pool{Dir: testenv.NewDir(b)}
		pools[n].create(step("a"))
		pools[n].plan(numbered(n)...)
	}
	took := map[int]time.Duration{}
	for b.Loop() {
		for n, p := range pools {
			took[n] += timed(func() { p.ok("plan_update", report(p.dispatch().ID, "pending")...) })
		}
	}
	b.ReportMetric(float64(took[1000])/float64(took[100]), "x-for-10x")
	b.ReportMetric(float64(took[1000].Milliseconds())/float64(b.N), "ms-at-1000")
}
