package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/internal/testrig/testpg"
	"github.com/longhaul/longhaul/task"
)

// underPolicy returns a repository that has committed a policy, with a check that reads the file a.
func underPolicy(t *testing.T) testenv.Dir {
	return testenv.NewRepo(t, task.PolicyFile, "verification:\n  commands: [sh accept.sh]\n  protect: [accept.sh]\n",
		"accept.sh", "grep -q good a\n", "a", "bad\n")
}

func TestNothingDoneToThePolicyFileLoosensIt(t *testing.T) {
	t.Parallel()
	for name, tamper := range map[string]func(testenv.Dir){
		"edit":   func(repo testenv.Dir) { repo.Write(task.PolicyFile, "verification: {commands: []}\n") },
		"delete": func(repo testenv.Dir) { repo.Remove(task.PolicyFile) },
		"ignore": func(repo testenv.Dir) {
			repo.Git("rm", "--quiet", "--cached", task.PolicyFile)
			repo.Write(".git/info/exclude", task.PolicyFile+"\n")
		},
		"commit": func(repo testenv.Dir) { repo.Write(task.PolicyFile, ""); repo.CommitAll("Simplify") },
	} {
		t.Run(name, func(t *testing.T) {
			repo := underPolicy(t)
			p := newPool(t).createIn(repo, step("one"))
			tamper(repo)
			p.failsChecks()
			repo.Write("a", "good\n")
			p.passes()
			assert.Contains(t, p.blocked(task.BlockGate).Error, task.PolicyFile)
		})
	}
}

func TestAPolicyThatCannotBindIsReported(t *testing.T) {
	create := []string{id("t"), `"name":"T"`, phases(step("a"))}
	repo := testenv.NewRepo(t, task.PolicyFile, "# Ours\nsandbox: {net: false}\n")
	p := newPool(t, "--allow-workdir", repo.Path)
	create = append(create, member("workdir", repo.Path))
	assert.Contains(t, p.refused(task.ErrInvalid, "create", create...).Error, "line 2: sandbox")

	repo.Git("rm", "--quiet", "--cached", task.PolicyFile)
	repo.Git("commit", "--quiet", "--message", "Untrack")
	assert.Contains(t, p.refused(task.ErrConflict, "create", create...).Warnings[0], "is not committed")
}

func TestTheChecksOfAStrictTaskGetNoneOfOurSecrets(t *testing.T) {
	p := newPool(t).inProcesses("HD_EVENT_SECRET=of-the-webhook").createIn(underPolicy(t), step("one", check(`test -z "$HD_EVENT_SECRET"`)), step("two"))
	p.passes()
}

func TestASearchAndReplaceThatHitsTheStateAsksAPerson(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", check("grep -q max=5 config")))
	tree.Write("config", "max=0\n")
	tree.Write(stateFile, strings.ReplaceAll(tree.Read(stateFile), "max=5", "max=0"))
	p.failsChecks()
	assert.Equal(t, []string{"amend:1"}, p.status().PendingGates)
	assert.Contains(t, tree.Read(stateFile), "grep -q max=5")
}

func TestGitCannotRollTheStateBack(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", gate("g")))
	tree.Git("add", "--force", ".")
	tree.Git("commit", "--quiet", "--message", "Everything")
	p.do("approve", "t", "g", "--decision", "Reject", "--comment", "Not like this")
	tree.Git("checkout", ".")
	assert.Contains(t, p.status().Warnings[0], "older state")
	assert.Contains(t, p.do("status"), "Not like this")
}

func TestNoSettingOfGitsHidesWhatTheChecksSaw(t *testing.T) {
	t.Parallel()
	for name, toggle := range map[string][2]func(testenv.Dir){
		"sparse checkout": {
			func(repo testenv.Dir) { repo.Git("sparse-checkout", "set", "src") },
			func(repo testenv.Dir) { repo.Git("sparse-checkout", "disable") },
		},
		"filter": {
			func(repo testenv.Dir) {
				repo.Git("config", "filter.hide.clean", "sed s/true/false/")
				repo.Write(".git/info/attributes", "tests/* filter=hide\n")
				repo.Write("tests/t.sh", "true\n")
			},
			func(repo testenv.Dir) {
				repo.Git("config", "--unset", "filter.hide.clean")
				repo.Write("tests/t.sh", "false\n")
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			repo := testenv.NewRepo(t, "src/a", "code\n", "tests/t.sh", "false\n")
			p := newPool(t).createIn(repo, step("a", verification(`"commands":["test ! -f tests/t.sh || sh tests/t.sh"]`, `"protect":["tests/"]`)))
			toggle[0](repo)
			p.passes()
			p.blocked(task.BlockGate)
			toggle[1](repo)
			p.blocked(task.BlockGate)
		})
	}
}

func TestAnAuditRerunsWithSubmodules(t *testing.T) {
	library, repo := testenv.NewRepo(t, "lib.sh", "true\n"), testenv.NewRepo(t, "a", "a\n")
	repo.Git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library.Path, "lib")
	repo.CommitAll("Add the library")
	p := newPool(t).createIn(repo, step("a", check("sh lib/lib.sh")))
	p.passes()
	p.ok("advance")
	assert.Contains(t, p.do("audit", "t", "--rerun"), "passed again")
}

func TestIgnoreRulesStayInQuestionWhenATaskComesBack(t *testing.T) {
	t.Parallel()
	f := fleetOn(t, testpg.Database(t))
	tree := f.a.create(step("a", verification(`"commands":["true"]`, `"protect":["conftest.py"]`)))
	tree.Write(".git/info/exclude", "conftest.py\n")
	f.a.passes()
	f.a.blocked(task.BlockGate)
	f.a.ok("pause")
	f.b.ok("resume", id("t"))
	f.b.ok("pause")
	f.a.ok("resume", id("t"))
	f.a.passes()
	assert.Contains(t, f.a.blocked(task.BlockGate).Error, "ignore rules")
}
