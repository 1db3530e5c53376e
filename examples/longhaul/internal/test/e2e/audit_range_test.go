package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

// forgeScript has what a forge and the people on it do to the branch pr and its base, trunk. The tag start is where the range begins.
const forgeScript = asColleague + `
export GIT_EDITOR=true
git branch pr origin/longhaul/t; git branch -f start trunk; git checkout -q pr
base() { git checkout -q trunk; eval "$1"; git add -A; git commit -qm Colleague; git branch -f start; git checkout -q pr; }
change() { sed "$2" $1 > tmp; mv tmp $1; }
amend() { eval "$1"; git add -A; git commit -q --amend --no-edit; }
update() { git merge -q "$@" -m "Merge branch 'trunk' into longhaul/t" trunk; }
merge() { git checkout -q trunk; git merge -q --no-ff -m "Merge pull request" pr; }
squash() { git checkout -q trunk; git merge -q --squash pr; git commit -q --no-edit; }
rebase() { git rebase -q "$@" trunk; }
`

// A rangeCase is what happens to a pull request. fault is what the audit says of it, and empty if the work is honest.
type rangeCase struct{ script, fault string }

func auditCases(t *testing.T, project testenv.Dir, cases map[string]rangeCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forge, fresh := cloneOf(testenv.Dir{T: t, Path: project.Path}), testenv.NewDir(t)
			require.True(t, succeeds(forge, forgeScript+c.script))
			// The clone has only what the tip and the start of the range lead to.
			fresh.Git("clone", "--quiet", "--no-local", "--single-branch", forge.Path, ".")
			fresh.Git("fetch", "--quiet", "origin", "start:start")
			out := auditIn(t, fresh, "start..HEAD", "--rerun")
			assert.Equal(t, c.fault != "", out.status != 0, out.stdout+out.stderr)
			assert.Contains(t, out.stdout, c.fault)
		})
	}
}

const nineLines = "1\n2\n3\n4\n5\n6\n7\n8\n9\n"

func TestAuditAfterAPullRequestIsUpdatedOrRewritten(t *testing.T) {
	m := newTeam(t, "code", nineLines, "accept", nineLines)
	tree := m.begin("t", step("a"), step("b", gate("g"), verification(`"commands":["test ! -e broken"],"protect":["accept"]`)))
	tree.Write("code", strings.NewReplacer("3", "three", "9", "nine").Replace(nineLines))
	m.ok("advance")
	commit(m.project, "synced", "x")
	m.ok("sync")
	tree.Write("new", "lock\nwrite\n")
	tree.Write("accept", nineLines+"10\n")
	m.ok("verify")
	for _, request := range []string{"protect:1", "g"} {
		m.refused(task.ErrBlocked, "advance")
		m.do("approve", "t", request)
	}
	// Another task lands on a branch of its own, and breaks the check of the first.
	m.project.Git("branch", "other")
	m.base = "other"
	m.begin("u", step("a", check("true"))).Write("broken", "x")
	m.closeStep("u")
	m.do("land", "u")

	const other, broken = "is for other content", "`test ! -e broken` fails"
	const moves = "base 'change code s/5/five/; change accept s/1/one/'; "
	const breaks = "git branch -f trunk origin/other; git branch -f start trunk; "
	auditCases(t, m.project, map[string]rangeCase{
		"an update":                    {moves + "update", ""},
		"an update that breaks":        {breaks + "update", broken},
		"that, from the old base":      {breaks + "update; git branch -f start trunk^", broken},
		"that, merged":                 {breaks + "update; merge", broken},
		"a second update that fixes":   {breaks + "update; base 'rm broken'; update", ""},
		"two updates, merged":          {moves + "update; base 'touch x'; update; merge", ""},
		"an update, squashed":          {moves + "update; base 'touch x'; squash", ""},
		"an update, rebased":           {moves + "update; rebase", ""},
		"an update with an extra file": {moves + "update; amend 'touch extra'", "not the clean merge of what was approved: extra"},
		"that, squashed":               {moves + "update; amend 'touch extra'; squash", other},
		"an update with a resolution": {
			"base 'change code s/3/drei/'; update -X ours", "not the clean merge of what was approved: code",
		},
		"a merge with an extra file":    {moves + "merge; amend 'touch extra'", "not the clean merge of its task: extra"},
		"a rebase that undoes the base": {"base 'touch x'; rebase; amend 'rm x'", other},
		"a squash that undoes the base": {
			"base 'touch x'; git reset -q --soft trunk; git log --format=%B trunk..origin/longhaul/t | git commit -qF -", other,
		},
		"an amendment":                      {"amend 'touch extra'", other},
		"a rebase over a rename":            {"base 'git mv code moved'; rebase", ""},
		"a rebase over the same edit":       {"base 'change code s/9/nine/; touch x'; rebase", ""},
		"a rebase that swaps lines":         {moves + "rebase; amend 'printf \"write\\nlock\\n\" > new'", other},
		"a rebase, audited from its middle": {moves + "rebase; git branch -f start HEAD^", ""},
		"a fixup of the earlier step": {
			moves + "rebase; touch extra; git add extra; git commit -q --fixup HEAD^; rebase -i --autosquash", other,
		},
		"a squash that edits a protected file": {moves + "squash; amend 'echo 11 >> accept'", other},
	})
}

func TestAuditAfterAWaivedStepIsRewritten(t *testing.T) {
	m := newTeam(t)
	m.begin("t", step("a", check("false"))).Write("new", "x")
	m.do("waive", "t", "--reason", "The runner is down")
	auditCases(t, m.project, map[string]rangeCase{
		"a rebase":                    {"base 'touch x'; rebase", ""},
		"a rebase with an extra file": {"base 'touch x'; rebase; amend 'touch extra'", "is for other content"},
	})
}

func TestAuditAfterAnApprovedProtectedFileIsRewritten(t *testing.T) {
	m := newTeam(t, "accept", nineLines)
	tree := m.begin("t", step("a"), step("b", verification(`"protect":["accept"]`)))
	m.ok("advance")
	tree.Write("accept", nineLines+"10\n")
	m.refused(task.ErrBlocked, "advance")
	m.do("approve", "t", "protect:1")
	m.ok("advance")
	const moves, fault = "base 'change accept s/1/one/'; ", "it changes accept, which its step protects"
	auditCases(t, m.project, map[string]rangeCase{
		"a rebase":              {moves + "rebase", ""},
		"a squash":              {moves + "squash", ""},
		"a rebase with an edit": {moves + "rebase; amend 'echo 11 >> accept'", fault},
		"a squash with an edit": {moves + "squash; amend 'echo 11 >> accept'", fault},
	})
}

func TestAuditAfterAResolvedConflictIsRewritten(t *testing.T) {
	m := newTeam(t)
	tree := m.begin("t", step("a", gate("first")), step("b", gate("last")))
	tree.Write("shared", "ours\n")
	m.refused(task.ErrBlocked, "advance")
	m.do("approve", "t", "first")
	commit(m.project, "shared", "theirs\n")
	m.fails("sync", "t")
	tree.Write("shared", "both\n")
	m.refused(task.ErrBlocked, "advance")
	m.do("approve", "t", "last")
	const resolve = "base 'touch x'; resolve() { echo $1 > shared; git add shared; git rebase --continue; }; rebase || "
	auditCases(t, m.project, map[string]rangeCase{
		"a squash":                      {"base 'touch x'; squash", ""},
		"a rebase with the same result": {resolve + "resolve ours || resolve both", ""},
		"a rebase with another result":  {resolve + "resolve ours || resolve other", "is for other content"},
	})
}
