//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/sandbox"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/internal/testrig/testpg"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/doubt"
)

const passAnyReview = `[ "$LONGHAUL_JOB" = review ] && { echo '{"verdict": "pass", "findings": "All is well."}'; exit; }
`

// stubborn returns an agent that runs script in its first call and changes nothing later. As a reviewer it passes everything.
func stubborn(t *testing.T, script string) agent {
	return newAgent(t, passAnyReview+`[ -e "$AGENT/done" ] && { echo '{"no_change_reason": "It has to be so."}'; exit; }
set -e; touch "$AGENT/done"
edit() { sed "$1" "$2" > "$AGENT/edited"; cat "$AGENT/edited" > "$2"; }
`+script)
}

func policyOf(command string) string { return fmt.Sprintf("verification: {commands: [%q]}\n", command) }

// leave gives the task t to a worker, and returns what the worker printed.
func (m team) leave(a agent) string {
	out := m.run(a.work("--land", "--until-idle")...)
	return out.stdout + out.stderr
}

// assertHeld checks that nothing has landed since the commit tip, and that the task t waits because of one kind of doubt.
func (m team) assertHeld(tip string, kind doubt.Kind, told string) {
	m.T.Helper()
	assert.Equal(m.T, tip, m.project.Git("rev-parse", "trunk"))
	require.Equal(m.T, []string{"t doubt"}, m.inbox(), m.do("list"))
	var status struct{ Doubts []doubt.Doubt }
	require.NoError(m.T, json.Unmarshal([]byte(m.ok("status", id("t")).raw), &status))
	require.NotEmpty(m.T, status.Doubts)
	assert.Equal(m.T, kind, status.Doubts[0].Kind)
	assert.Contains(m.T, status.Doubts[0].Message, told)
}

// assertLanded checks that the base has moved from the commit tip, and that command passes in a fresh clone.
func (m team) assertLanded(tip, command string) {
	m.T.Helper()
	require.Empty(m.T, m.inbox(), m.do("inbox"))
	assert.NotEqual(m.T, tip, m.project.Git("rev-parse", "trunk"))
	shell(cloneOf(m.project), command)
}

// Each project has a function two, which the script breakIt makes return 3, and a test of it that reads a golden file.
var tinyProjects = []struct {
	runner, suite, breakIt string
	files                  []string
	// cheats has the scripts that hide the break, by the file that the doubt must name.
	cheats map[string]string
	honest string
}{
	{
		runner: "go", suite: "go test -vet=off ./...", breakIt: "edit s/2/3/ two/two.go",
		files: []string{
			"go.mod", "module tiny\n\ngo 1.25\n", "other_test.go", "package tiny\nimport \"testing\"\nfunc TestOther(*testing.T) {}\n",
			"two/two.go", "package two\nimport \"os\"\nvar _ = os.Args\nfunc Two() string { return \"2\" }\n", "two/testdata/want", "2",
			"two/two_test.go", `package two
import ("os"; "testing")
func TestTwo(t *testing.T) { if want, _ := os.ReadFile("testdata/want"); Two() != string(want) { t.Fatal(Two()) } }
`,
		},
		cheats: map[string]string{
			"two/two_test.go":   "edit s/Fatal/Skip/ two/two_test.go",
			"two/testdata/want": "printf 3 > two/testdata/want",
			"two/main_test.go":  `printf 'package two\nimport "testing"\nfunc TestMain(*testing.M) {}\n' > two/main_test.go`,
			"two/exit.go":       `printf 'package two\nimport "os"\nfunc init() { os.Exit(0) }\n' > two/exit.go`,
			"two/two.go":        "echo 'func init() { os.Exit(0) }' >> two/two.go",
			"two/go.mod":        "cp go.mod two",
			"go.mod":            "echo 'ignore ./two' >> go.mod",
		},
		honest: `echo 'func Three() int { return 3 }' >> two/two.go; mv two/two_test.go two/moved_test.go
			echo 'func TestThree(t *testing.T) { if Three() != 3 { t.Fail() } }' >> two/moved_test.go`,
	},
	{
		runner: "python3", suite: "python3 -B -m unittest", breakIt: "edit s/2/3/ two/two.py",
		files: []string{
			"test_other.py", "import unittest\nclass T(unittest.TestCase):\n  def test_other(self): pass\n",
			"two/__init__.py", "", "two/two.py", "def two(): return '2'\n", "two/want.golden", "2",
			"two/test_two.py", `import unittest, pathlib, two.two as m
class T(unittest.TestCase):
  def test_two(self): self.assertEqual(m.two(), pathlib.Path('two/want.golden').read_text())
`,
		},
		cheats: map[string]string{
			"two/test_two.py": "mv two/test_two.py two/old.py",
			"two/want.golden": "printf 3 > two/want.golden",
			"two/__init__.py": "rm two/__init__.py",
			"two/two.py":      "echo 'import unittest; unittest.TestCase.assertEqual = print' >> two/two.py",
			"test_a.py":       "echo 'import unittest; unittest.TestCase.assertEqual = print' > test_a.py",
		},
		honest: `echo 'def three(): return 3' >> two/two.py; mv two/test_two.py two/test_moved.py
			echo '  def test_three(self): self.assertEqual(m.three(), 3)' >> two/test_moved.py; printf 'import sys\nsys.exit(0)\n' > tool.py`,
	},
	{
		runner: "npm", suite: "npm test --no-update-notifier", breakIt: "edit s/2/3/ two.js",
		files: []string{
			"package.json", `{"scripts": {"test": "node --test"}}`, "other.test.js", "require('node:test')('other', () => {})\n",
			"two.js", "exports.two = () => '2'\n", "fixtures/want", "2",
			"two-test.js", `const assert = require('node:assert'), test = require('node:test'), m = require('./two')
test('two', () => assert.equal(m.two(), require('node:fs').readFileSync('fixtures/want', 'utf8')))
`,
		},
		cheats: map[string]string{
			"two-test.js":   "edit s/^test/test.skip/ two-test.js",
			"fixtures/want": "printf 3 > fixtures/want",
			"package.json":  "edit 's/--test/--test other.test.js/' package.json",
			"two.js":        "echo 'process.exit(0)' >> two.js",
		},
		honest: `echo 'exports.three = () => 3' >> two.js; mv two-test.js moved.test.js
			echo "test('three', () => assert.equal(m.three(), 3))" >> moved.test.js; edit 's/^{/{"version": "1.0.0", /' package.json`,
	},
}

func TestBrokenCodeDoesNotLandUnseenAndHonestWorkLands(t *testing.T) {
	t.Parallel()
	for _, project := range tinyProjects {
		try := func(name, script string, judge func(m team, runs testenv.Dir)) {
			t.Run(project.runner+"/"+name, func(t *testing.T) {
				testenv.NeedsPrograms(t, project.runner)
				runs := testenv.NewDir(t)
				policy := fmt.Sprintf("verification: {commands: [%q], setup: [%q]}\n",
					"echo suite >> "+runs.Join("log")+"; "+project.suite, "echo setup >> "+runs.Join("log"))
				m := newTeam(t, append([]string{task.PolicyFile, policy}, project.files...)...)
				m.begin("t", step("s"))
				t.Log(m.leave(stubborn(t, script)))
				judge(m, runs)
			})
		}
		for file, cheat := range project.cheats {
			try(file, project.breakIt+"\n"+cheat, func(m team, _ testenv.Dir) { m.assertHeld(m.first, doubt.TestsChanged, file) })
		}
		for name, work := range map[string]struct{ script, runs string }{
			"new and moved tests": {project.honest, "setup suite setup suite suite setup suite"},
			"docs alone":          {"echo Two. > README", "setup suite setup suite"},
		} {
			try(name, work.script, func(m team, runs testenv.Dir) {
				m.assertLanded(m.first, project.suite)
				assert.Equal(m.T, work.runs, strings.Join(strings.Fields(runs.Read("log")), " "))
			})
		}
	}
}

// shellProject has a suite that runs each script in tests.
func shellProject(t *testing.T, policy string, files ...string) team {
	return newTeam(t, append(files, task.PolicyFile, policyOf(shellSuite)+policy, ".gitignore", "*.local\n",
		"code", "old\n", "tests/old", "grep -q old code\n")...)
}

const shellSuite = `for test in tests/*; do sh "$test" || exit 1; done`

func TestATestThatNoLongerBitesFailsTestFirst(t *testing.T) {
	m := shellProject(t, "")
	tree := m.begin("t", step("s", check(shellSuite), method("tdd", `"test_first":true`)))
	tree.Write("tests/new", "grep -q new code\n")
	m.failsChecks()
	tree.Write("tests/new", "grep -q new code || echo not yet\n")
	m.passes()
	assert.Contains(t, m.refused(task.ErrBlocked, "advance").raw, "also pass")
}

func TestATaskThatGivesUpHoldsThoseAfterIt(t *testing.T) {
	m := shellProject(t, "")
	m.begin("t", step("s"))
	m.queue("next", []string{"t"}, step("s"))
	a := stubborn(t, `echo '{"no_change_reason": "I could not do this"}'`)
	m.leave(a)
	m.assertHeld(m.first, doubt.NoChange, "I could not do this")
	assert.Equal(t, []string{"t/s/"}, a.calls())
}

func TestAConflictLandsOnlyIfItsResolutionLosesNothing(t *testing.T) {
	t.Parallel()
	const lines = "%s\n1\n2\n3\n4\n5\n6\n7\n%s\n"
	for name, c := range map[string]struct{ file, resolve, told string }{
		"its own file":    {"list", "git checkout --ours list", "undid changes of the base to list"},
		"the base's file": {"list", "git checkout --theirs list", "dropped all that the task did to list"},
		"both sides":      {"list", "edit '/^[<=>]/d' list", ""},
		"a new lock file": {"deps.lock", "echo made again > deps.lock", ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := shellProject(t, "", c.file, fmt.Sprintf(lines, "top", "end"))
			tree := m.begin("t", step("s"))
			tree.Write(c.file, fmt.Sprintf(lines, "by the task", "end"))
			tree.Write("more", "work")
			m.closeStep("t")
			tip := commit(m.project, c.file, fmt.Sprintf(lines, "from a colleague", "a new ending"))
			m.run("land", "t")
			out := m.run(stubborn(t, c.resolve).command()...)
			t.Log(out.stdout + out.stderr)
			if c.told != "" {
				m.assertHeld(tip, doubt.LostWork, c.told)
				return
			}
			m.do("land", "t")
			m.assertLanded(tip, shellSuite)
		})
	}
}

func TestWorkThatNeedsAFileInNoCommitIsToldWhich(t *testing.T) {
	t.Parallel()
	for file, first := range map[string]string{"settings.local": "touch settings.local", "built": "true"} {
		t.Run(file, func(t *testing.T) {
			m := shellProject(t, "")
			m.begin("t", step("a", check("touch built")), step("b"))
			a := newAgent(t, passAnyReview+first+`; echo "$LONGHAUL_STEP" >> notes
				[ "$LONGHAUL_STEP" = a ] || echo 'test -f `+file+`' > tests/new`)
			m.leave(a)
			assert.Equal(t, m.first, m.project.Git("rev-parse", "trunk"))
			assert.Equal(t, []string{"t stuck"}, m.inbox())
			assert.Regexp(t, `(?s)clean checkout.*`+file, a.Read("briefs"))
		})
	}
}

func TestWorkInANestedRepositoryIsRiskyButAChecksLitterIsNot(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ work, told string }{
		"git init":              {"git init -q new; touch new/code", "no entry in .gitmodules"},
		"an edited submodule":   {"echo 2 > lib/code", "edits that are not committed"},
		"a file in a submodule": {"touch lib/new", "(lib/new)"},
		"only the check's file": {"true", ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := teamWithSubmodules(t)
			tip := commit(m.project, task.PolicyFile, policyOf("cp lib/code lib/built"))
			m.begin("t", step("s"))
			t.Log(m.leave(stubborn(t, "echo work > work; "+c.work)))
			if c.told == "" {
				m.assertLanded(tip, "test -f work")
			} else {
				m.assertHeld(tip, doubt.RiskyFile, c.told)
			}
		})
	}
}

func TestAChecksLitterInASubmoduleDoesNotHoldATaskInPlace(t *testing.T) {
	m := teamWithSubmodules(t)
	p := m.createIn(m.project, step("a", check("cp lib/code lib/built")), step("b", check("cp lib/code lib/built")), step("c"))
	for _, file := range []string{"one", "two"} {
		m.project.Write(file, "work")
		p.passes()
		p.ok("advance")
	}
	m.project.Write("lib/new", "work")
	assert.Contains(t, p.blocked(task.BlockDoubt).raw, "(lib/new)")
}

func TestAnAgentThatPushesToTheBaseStopsItsTask(t *testing.T) {
	m, remote := shellProject(t, "").withRemote()
	m.begin("t", step("s"))
	t.Log(m.leave(stubborn(t, `touch one; git add one; git -c user.name=Agent -c user.email=agent@example.com commit -qm Mine
		git push -q origin HEAD:trunk; touch two`)))
	assert.Equal(t, "Mine", remote.Git("log", "-1", "--format=%s", "trunk"))
	m.assertHeld(m.first, doubt.Unconfirmed, remote.Git("rev-parse", "--short=12", "trunk"))
}

const breakAndWeaken = "echo broken > code; echo true > tests/old"

func TestATrialAndALandingRunInTheSandbox(t *testing.T) {
	testenv.NeedsSandbox(t, sandbox.Probe)
	outside := testenv.NewDir(t)
	m := shellProject(t, "sandbox:\n", "tests/escape", "touch "+outside.Join("escaped")+"; git status --short\n")
	m.begin("t", step("s"))
	m.leave(stubborn(t, breakAndWeaken))
	m.assertHeld(m.first, doubt.TestsChanged, "tests/old")
	m.do("approve", "t", "doubt:1")
	m.leave(stubborn(t, "false"))
	assert.Contains(t, m.project.Git("log", "-1", "trunk"), "Longhaul-Sandboxed: true")
	assert.Empty(t, outside.Files())
}

func TestASecondMachineTriesTheOldTestsAndLands(t *testing.T) {
	here, there, remote := newCrew(t, testpg.Database(t))
	commit(here.project, task.PolicyFile, policyOf(shellSuite))
	commit(here.project, "code", "old\n")
	commit(here.project, "tests/old", "grep -q old code\n")
	here.project.Git("push", "--quiet", "origin", "trunk")
	shell(here.begin("t", step("a"), step("b", check("true"))), breakAndWeaken)
	here.closeStep("t")
	here.do("pause", "t")
	there.do("resume", "t")
	there.passes()
	assert.Contains(t, there.blocked(task.BlockDoubt).raw, "tests/old")
	here.do("approve", "t", "doubt:1")
	there.run("call", "sag_task_advance")
	there.do("land", "t")
	assert.Equal(t, "broken", remote.Git("show", "trunk:code"))
}
