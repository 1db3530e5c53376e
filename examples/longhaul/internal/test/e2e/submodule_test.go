package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

// teamWithSubmodules has lib checked out. Neither lib/inner nor unfilled is, and git will not fill them from a local URL.
func teamWithSubmodules(t *testing.T) team {
	const add = "git -c protocol.file.allow=always submodule add -q "
	m, lib, leaf := newTeam(t, ".gitignore", "*.o\n"), testenv.NewRepo(t, "code", "1"), testenv.NewRepo(t, "code", "1")
	shell(lib, add+leaf.Path+" inner; git commit -qm inner")
	shell(m.project, add+lib.Path+" lib; "+add+leaf.Path+" unfilled; git commit -qm both; git submodule -q deinit unfilled")
	return m
}

func TestWorkInASubmoduleOutlastsAMergeAndGC(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		work, undo, told string
		merges           bool
	}{
		"an edit":            {work: "echo 2 >lib/code", undo: "git -C lib checkout -q code", told: "has edits"},
		"a new file":         {work: "touch lib/new", undo: "rm lib/new", told: "lib/new"},
		"in an unfilled one": {work: "touch unfilled/new", undo: "rm unfilled/new", told: "unfilled/new"},
		"in one within it":   {work: "touch lib/inner/new", undo: "rm lib/inner/new", told: "lib/inner/new"},
		"a branch on the side": {
			work: "cd lib; git checkout -qb fix; git commit -q --allow-empty -m fix; git checkout -q --detach HEAD~",
			undo: "git -C lib branch -qD fix", told: "nowhere else", merges: true,
		},
		"a tag on the side": {
			work: "cd lib; git commit -q --allow-empty -m fix; git tag fix; git checkout -q --detach HEAD~",
			undo: "git -C lib tag -d fix", told: "nowhere else", merges: true,
		},
		"a stash": {work: "echo 2 >lib/code; git -C lib stash -q", undo: "git -C lib stash clear", told: "nowhere else", merges: true},
	} {
		t.Run(name, func(t *testing.T) {
			m := teamWithSubmodules(t)
			tree := m.begin("t", step("a"))
			m.plan(subtask("x"))
			x := m.worktree("x")
			x.Write("work", "x")
			shell(x, c.work)
			if c.merges {
				assert.Contains(t, m.ok("plan_update", report("x", "done")...).raw, c.told)
			} else {
				assert.Contains(t, m.refused(task.ErrConflict, "plan_update", report("x", "done")...).Error, c.told)
			}
			shell(x, c.undo)
			m.done("x")
			assert.NoDirExists(t, x.Path)

			m.ok("advance")
			m.do("land", "t")
			shell(tree, c.work)
			assert.Contains(t, m.do("gc"), c.told)
			shell(tree, c.undo)
			assert.Contains(t, m.do("gc"), "removed "+tree.Path)
		})
	}
}

func TestWhatChecksLeaveInASubmoduleIsNoWork(t *testing.T) {
	m := teamWithSubmodules(t)
	tree := m.begin("t", step("a"))
	m.plan(subtask("x", `"commands":["touch lib/output unfilled/output; test -e work"]`))
	x := m.worktree("x")
	m.refused(task.ErrBlocked, "plan_update", report("x", "done")...)
	assert.FileExists(t, x.Join("lib/output"))
	const ignored = "touch lib/a.o lib/inner/a.o unfilled/a.o; mkdir unfilled/empty"
	shell(x, "touch work; "+ignored)
	m.done("x")
	assert.NoDirExists(t, x.Path)

	shell(tree, ignored)
	m.ok("advance")
	m.do("land", "t")
	assert.Contains(t, m.do("gc"), "removed "+tree.Path)
}

func TestWhatChecksLeaveInASubmoduleIsWorkOnceEdited(t *testing.T) {
	m := teamWithSubmodules(t)
	m.begin("t", step("a"))
	m.plan(subtask("x", `"commands":["touch lib/output; git init -q lib/clone; test -e work"]`))
	x := m.worktree("x")
	m.refused(task.ErrBlocked, "plan_update", report("x", "done")...)
	shell(x, "touch work; echo mine | tee lib/output >lib/clone/notes")
	assert.Contains(t, m.refused(task.ErrConflict, "plan_update", report("x", "done")...).Error, "lib/clone/, lib/output")
	assert.Equal(t, "mine\n", x.Read("lib/output"))
}

func TestATagThatASubmoduleFetchedIsNoWork(t *testing.T) {
	m := teamWithSubmodules(t)
	m.begin("t", step("a"))
	m.plan(subtask("x"))
	x := m.worktree("x")
	shell(x, `touch work; cd lib; (cd "$(git remote get-url origin)"; git tag release $(git commit-tree -m release HEAD^{tree})); git fetch -q --tags; git show -s release`)
	m.done("x")
	assert.NoDirExists(t, x.Path)
}

func TestACheckMayPutAFileInThePlaceOfASubmodule(t *testing.T) {
	m := teamWithSubmodules(t)
	tree := m.begin("t", step("a"))
	m.plan(subtask("x", `"commands":["test -f unfilled || { rmdir unfilled; echo plain >unfilled; }"]`))
	m.worktree("x").Write("work", "x")
	m.done("x")
	assert.Equal(t, "x", tree.Read("work"))
}

func TestGCKeepsARepositoryThatATaskMade(t *testing.T) {
	m := newTeam(t)
	tree := m.begin("t", step("a"))
	lib := tree.Sub("lib")
	lib.Write("code.go", "package lib\n")
	lib.Git("init")
	lib.CommitAll("own history")
	assert.Contains(t, m.blocked(task.BlockDoubt).Error, "lib is a repository of its own, and it has no entry in .gitmodules")
	m.do("approve", "t", "doubt:1")
	m.do("land", "t")

	assert.Contains(t, m.do("gc"), "nowhere else")
	lib.Remove(".git")
	assert.Contains(t, m.do("gc"), "lib/code.go")
	assert.Equal(t, "package lib\n", lib.Read("code.go"))
	lib.Remove("code.go")
	assert.Contains(t, m.do("gc"), "removed "+tree.Path)
}
