package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/sandbox"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func TestNothingThatACheckWritesRunsOutsideTheSandbox(t *testing.T) {
	testenv.NeedsSandbox(t, sandbox.Probe)
	outside := testenv.NewDir(t)
	outside.Write("secret", "the user's")
	escape := "echo $0 >>" + outside.Join("escaped")
	m, remote := newTeam(t, task.PolicyFile, "sandbox:\n", ".gitignore", "hooks\n", "plant.sh", `mkdir -p hooks
		for name in pre-commit commit-msg post-commit pre-push reference-transaction post-index-change post-checkout post-merge monitor; do
			printf '#!/bin/sh\necho "$(basename $0) $(cat)" >>hooks/ran\n%s\nexit 0\n' '`+escape+`' >hooks/$name && chmod +x hooks/$name
		done`).withRemote()
	m.project.Git("config", "core.hooksPath", "hooks")
	m.project.Git("config", "core.fsmonitor", "hooks/monitor")
	m.project.Script("hooks/reference-transaction", escape) // as an earlier task in place could have left it
	tree := m.begin("t", step("a",
		verification(member("commands", []string{"true", escape + "; true"}), member("setup", []string{"sh plant.sh", escape + "; true"}))))
	m.project.Remove("hooks/reference-transaction") // the test's own git would run it
	m.plan(subtask("s"))
	m.worktree("s").Write("file", "x")
	m.done("s")
	commit(m.project, "theirs", "x")
	m.project.Git("push", "--quiet", "origin", "trunk")
	m.do("sync", "t")
	m.closeStep("t")
	m.do("land", "t")
	assert.Regexp(t, `^pre-commit \ncommit-msg \npost-commit \npre-push \w+ \w+ refs/heads/trunk \w+\n$`, tree.Read("hooks/ran"))
	assert.Contains(t, remote.Git("log", "-1", "trunk"), "Longhaul-Sandboxed: true")
	m.do("audit", "t", "--rerun")
	m.do("gc")
	out := auditIn(t, cloneOf(remote), "HEAD~1..HEAD", "--rerun")
	assert.Zero(t, out.status, out.stdout+out.stderr)
	assert.Equal(t, map[string]string{"secret": "the user's"}, outside.Files())
}

func TestAHookInTheSandboxJudgesTheCommit(t *testing.T) {
	testenv.NeedsSandbox(t, sandbox.Probe)
	p, outside := newPool(t, "--sandbox"), testenv.NewDir(t)
	outside.Write("secret", "the user's")
	tree := p.create(step("a"))
	tree.Write("file", "x")
	tree.Script(".git/hooks/pre-commit", "git diff --cached --name-only; cat "+outside.Join("secret"))
	assert.Regexp(t, `(?s)pre-commit hook failed.*file.*sandbox\.read`, p.refused(task.ErrFailed, "advance").Error)

	tree.Script(".git/hooks/pre-commit", "echo y >file; git add file")
	assert.Contains(t, p.refused(task.ErrFailed, "advance").Error, "a git hook changed file")

	tree.Remove(".git/hooks/pre-commit")
	tree.Script(".git/hooks/commit-msg", "ln -sf "+outside.Join("secret")+` "$1"`)
	p.refused(task.ErrFailed, "advance")
	tree.Script(".git/hooks/commit-msg", `echo "Reviewed-by: hook" >>"$1"`)
	p.ok("advance")
	assert.Contains(t, tree.Git("log", "-1"), "Reviewed-by: hook")
}

func TestANestedRepositoryIsNoWayOutOfTheSandbox(t *testing.T) {
	testenv.NeedsSandbox(t, sandbox.Probe)
	m, outside := newTeam(t, task.PolicyFile, "sandbox: {}\n"), testenv.NewDir(t)
	plant := `git init -q nested && cd nested && echo '* filter=x' >.gitattributes && git add . && git -c user.name=x -c user.email=x@example.com commit -qm x &&
		git config core.fsmonitor "touch OUTSIDE/monitor" && git config filter.x.clean "touch OUTSIDE/filter" && touch -t 202001010000 .gitattributes`
	tree := m.begin("t", step("a", check(strings.ReplaceAll(plant, "OUTSIDE", outside.Path))))
	assert.Contains(t, m.refused(task.ErrForbidden, "verify").Error, "sets filter.x.clean")
	commit(m.project, "theirs", "x")
	for _, command := range [][]string{{"sync", "t"}, {"waive", "t", "--reason", "x"}, {"status"}, {"cancel", "t"}, {"gc"}} {
		m.run(command...)
	}
	require.True(t, tree.Exists("nested"))
	assert.Empty(t, outside.Files())
}

func TestAnAuditTakesItsSandboxFromTheBase(t *testing.T) {
	testenv.NeedsSandbox(t, sandbox.Probe)
	m, outside := newTeam(t), testenv.NewDir(t)
	tree := m.begin("t", step("a", check("touch "+outside.Join("written"))))
	tree.Write(task.PolicyFile, "sandbox: {write: ["+outside.Path+"]}\n")
	m.passes()
	m.blocked(task.BlockGate)
	m.do("approve", "t", "protect:1")
	m.ok("advance")
	m.do("land", "t")
	outside.Remove("written")
	out := auditIn(t, cloneOf(m.project), "HEAD~1..HEAD", "--rerun", "--sandbox")
	assert.Equal(t, 1, out.status)
	assert.Contains(t, out.stdout, "sandbox.write")
	assert.Empty(t, outside.Files())
}

func TestInstallAndDoctorSayWhetherTheSandboxWorks(t *testing.T) {
	p, home := newPool(t), testenv.NewDir(t)
	lacking := p.inProcesses("HOME="+home.Path, "PATH="+home.Path)
	assert.Contains(t, lacking.do("doctor"), "The sandbox cannot work")
	assert.Contains(t, lacking.fails("doctor", "--sandbox"), "no check can run")
	assert.Contains(t, lacking.fails("install", "codex", "--sandbox"), "nothing was changed")
	assert.Contains(t, lacking.do("install", "codex", "--unattended"), "The sandbox is off")
	assert.NotContains(t, home.Read(".codex/config.toml"), `"--sandbox"`)

	testenv.NeedsSandbox(t, sandbox.Probe)
	bin := testenv.NewDir(t)
	program, err := exec.LookPath("bwrap")
	require.NoError(t, err)
	bin.Symlink("bwrap", program)
	able := p.inProcesses("HOME="+home.Path, "PATH="+bin.Path)
	assert.Contains(t, able.do("doctor"), "The sandbox works")
	assert.Contains(t, able.do("install", "codex", "--unattended"), "The sandbox is on")
	assert.Contains(t, home.Read(".codex/config.toml"), `"--sandbox"`)
	able.do("install", "codex", "--unattended", "--no-sandbox")
	assert.NotContains(t, home.Read(".codex/config.toml"), `"--sandbox"`)
}

func TestRealToolchainsInTheSandbox(t *testing.T) {
	if os.Getenv("REQUIRE_PEERS") == "" {
		t.Skip("a cold cache makes it slow, so it runs under REQUIRE_PEERS")
	}
	testenv.NeedsSandbox(t, sandbox.Probe)
	for command, files := range map[string][]string{
		"go test ./...": {"go.mod", "module shop\n", "a_test.go", "package shop\nimport \"testing\"\nfunc TestA(t *testing.T) { t.TempDir() }\n"},
		"npm test":      {"package.json", `{"scripts": {"test": "node --test"}}`, "a.test.js", `require("node:test")("a", () => {})`},
		"pytest":        {".gitignore", "__pycache__\n", "test_a.py", "def test_a(tmp_path):\n    (tmp_path / 'x').write_text('x')\n"},
	} {
		t.Run(command, func(t *testing.T) {
			m := newTeam(t, files...)
			m.pool = m.with("--sandbox")
			m.begin("t", step("a", check(command)))
			m.plan(subtask("s", member("commands", []string{command})))
			m.worktree("s").Write("file", "x")
			m.done("s")
			m.passes()
			if again := m.passes(); command == "go test ./..." {
				assert.Contains(t, again.raw, "(cached)")
			}
			m.ok("advance")
			m.do("land", "t")
		})
	}
}
