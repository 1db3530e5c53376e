package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func TestLateDoneDoesNotLandASuccessorsFailedWork(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"))
	p.plan(subtask("x"))
	heir := p.with("--profile", "heir")
	heir.ok("resume", id("t"))
	p.dispatch(`"use_worktree":true`, `"lease_seconds":1`)
	require.Eventually(t, func() bool { return heir.status().Subtasks[0].Status == task.SubtaskPending }, time.Minute, 50*time.Millisecond)
	heir.worktree("x").Write("broken", "\n")
	heir.ok("plan_update", report("x", "failed")...)

	p.refused(task.ErrConflict, "plan_update", report("x", "done")...)
	assert.False(t, tree.Exists("broken"))
	assert.Contains(t, p.refused(task.ErrBlocked, "dispatch").Error, "x (failed)")
}

// clash has subtasks x and y write one file, and lands x. It returns the task's tree and y's.
func (p pool) clash(file, fromX, fromY string) (tree, y testenv.Dir) {
	tree = p.create(step("a"))
	p.plan(subtask("x"), subtask("y"))
	p.worktree("x").Write(file, fromX)
	y = p.worktree("y")
	y.Write(file, fromY)
	p.done("x")
	return tree, y
}

func TestMarkersDoNotLandByWayOfASkip(t *testing.T) {
	p := newPool(t)
	tree, y := p.clash("f", "from x\n", "from y\n")
	p.refused(task.ErrConflict, "plan_update", report("y", "done")...)
	p.ok("plan_update", report("y", "failed")...)
	assert.Contains(t, p.dispatch(`"subtask_id":"y"`).Context, "has not landed")
	p.ok("plan_update", report("y", "skipped")...)

	p.refused(task.ErrConflict, "plan_update", report("y", "done")...)
	assert.Equal(t, "from x\n", tree.Read("f"))
	y.Write("f", "from both\n")
	p.done("y")
	assert.Equal(t, "from both\n", tree.Read("f"))
}

func TestConflictWithoutMarkersStandsUntilItIsDecided(t *testing.T) {
	p := newPool(t)
	tree, y := p.clash("f.bin", "\x00x", "\x00y")
	for range 2 {
		assert.Contains(t, p.refused(task.ErrConflict, "plan_update", report("y", "done")...).raw, `"conflicts":["f.bin"]`)
	}
	assert.Equal(t, "\x00x", tree.Read("f.bin"))
	y.Git("add", "f.bin")
	p.done("y")
	assert.Equal(t, "\x00y", tree.Read("f.bin"))
}

func TestNestedRepositoryIsNotDeletedWithItsWorktree(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"untracked", "staged", "once a file"} {
		t.Run(kind, func(t *testing.T) {
			p := newPool(t)
			tree := p.create(step("a"))
			if kind == "once a file" {
				tree.Write("lib", "")
			}
			p.plan(subtask("x"))
			x := p.worktree("x")
			x.Remove("lib")
			lib := x.Sub("lib")
			lib.Write("code.go", "package lib\n")
			lib.Git("init")
			lib.CommitAll("own history")
			if kind == "staged" {
				x.Git("add", "lib")
			}

			assert.Contains(t, p.refused(task.ErrConflict, "plan_update", report("x", "done")...).Error, "repository of its own")
			assert.Contains(t, p.ok("plan_update", report("x", "skipped")...).raw, "left as it is")
			lib.Remove(".git")
			if kind == "staged" {
				assert.Contains(t, p.refused(task.ErrConflict, "plan_update", report("x", "done")...).Error, "git rm --cached --force")
				x.Git("rm", "--cached", "--force", "lib")
			}
			p.done("x")
			assert.Equal(t, "package lib\n", tree.Read("lib/code.go"))
		})
	}
}

func TestACopyOfAPoolHasWorktreesOfItsOwn(t *testing.T) {
	p := newPool(t)
	p.create(step("a"))
	p.plan(subtask("x"))
	p.worktree("x").Write("x", "work")
	copied := pool{Dir: testenv.NewDir(t).Sub("copy")}
	require.NoError(t, os.CopyFS(copied.Path, os.DirFS(p.Path)))
	before := p.Files()

	copied.done("x")
	assert.Equal(t, "work", copied.tree().Read("x"))
	assertTidy(t, copied.tree())
	assert.Equal(t, before, p.Files())
}

func TestAMergeThatIsCutOffWhileWritingIsTakenBack(t *testing.T) {
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	for name, end := range map[string]string{"killed": "kill -9 $PPID", "disk full": "exit 128"} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			tree := p.create(step("a"))
			tree.Write("changed", "old text")
			tree.Write("deleted", "old text")
			p.plan(subtask("x"), subtask("y"))
			x := p.worktree("x")
			for _, file := range []string{"added", "changed", "edited"} {
				x.Write(file, "new text")
			}
			x.Remove("deleted")

			bin := testenv.NewDir(t)
			bin.Script("git", `case $* in *"read-tree -m -u"*) rm deleted; printf new >added; printf ne >changed; `+end+`;; *) exec '`+git+`' "$@";; esac`)
			failing := p.inProcesses("PATH=" + bin.Path + ":" + os.Getenv("PATH"))
			require.NotZero(t, failing.run("call", "sag_task_plan_update", "{"+strings.Join(report("x", "done"), ",")+"}").status)

			tree.Write("edited", "by hand")
			p.worktree("y")
			assert.Equal(t, ".gitignore\nchanged\ndeleted\nedited", tree.Git("ls-files"))
			assert.Equal(t, "old text, by hand", tree.Read("changed")+", "+tree.Read("edited"))
			tree.Remove("edited")
			p.done("x")
			assert.Equal(t, "new text, new text", tree.Read("added")+", "+tree.Read("changed"))
		})
	}
}

func TestByProductsGiveWayToWork(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", `"verification":{"commands":["echo check > report"],"setup":["echo setup > deps.lock"]}`))
	p.ok("verify")
	p.plan(subtask("x"), subtask("y", `"commands":["touch made"]`))
	x := p.worktree("x")
	p.worktree("y").Write("other", "\n")
	x.Write("report", "from x\n")
	x.Write("deps.lock", "from x\n")

	p.refused(task.ErrInvalid, "plan_update", report("x", "done", member("context", strings.Repeat("x", 300_000)))...)
	assert.False(t, tree.Exists("deps.lock"))
	p.done("x")
	assert.Contains(t, p.ok("plan_update", report("y", "done")...).raw, "did not land: made")
	assert.Equal(t, "from x\nfrom x\n", tree.Read("report")+tree.Read("deps.lock"))
	assertTidy(t, tree)
}

func TestAByProductMakesWayForTheSameFileFromAnotherSubtask(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"))
	p.plan(subtask("x", `"commands":["echo same >generated; test -e work"]`), subtask("y"))
	x, y := p.worktree("x"), p.worktree("y")
	p.refused(task.ErrBlocked, "plan_update", report("x", "done")...)
	y.Write("generated", "same\n")
	p.done("y")
	x.Write("work", "x")
	p.done("x")
	assert.Equal(t, "xsame\n", tree.Read("work")+tree.Read("generated"))
}
