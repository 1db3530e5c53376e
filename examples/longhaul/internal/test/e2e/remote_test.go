package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func TestRemoteReceivesEachStep(t *testing.T) {
	server := testenv.NewDir(t)
	p := newPool(t, "--remote", server.Join("{id}.git"))
	server.Git("init", "--quiet", "--bare", "t.git")
	bare := server.Sub("t.git")

	tree := p.create(step("a"), step("b"))
	tree.Write("f", "x")
	assert.Empty(t, p.ok("advance").Warnings)
	assert.Equal(t, tree.Git("rev-parse", "HEAD"), bare.Git("rev-parse", "step/p/b"))
	assert.Empty(t, p.ok("advance").Warnings)
	assert.Equal(t, tree.Git("rev-parse", "HEAD"), bare.Git("rev-parse", "main"))
	assert.Equal(t, bare.Path, tree.Git("remote", "get-url", "origin"))
}

func TestFailedPushIsATruthfulWarning(t *testing.T) {
	p := newPool(t, "--remote", testenv.NewDir(t).Join("absent/{id}.git"))
	tree := p.create(step("a"), step("b"))
	assert.Contains(t, strings.Join(p.ok("branch", `"branch_name":"idea"`).Warnings, ""), "idea could not be pushed")
	assert.Equal(t, "idea", tree.Git("branch", "--show-current"))
	assert.Contains(t, strings.Join(p.ok("advance").Warnings, ""), "step a is closed and committed here")
	assert.Contains(t, p.with("--remote", "no-placeholder").fails("list"), "{id}")
}

// standInGitHub returns a pool whose gh is a script and whose github.com is a directory.
func standInGitHub(t *testing.T, script string) (pool, testenv.Dir) {
	p, hub := newPool(t), testenv.NewDir(t)
	hub.Script("bin/gh", `[ "$1" != config ] || exec echo "${PROTOCOL:-ssh}"; cd "$HUB"; echo "$*" >> calls; `+script)
	return p.inProcesses("HUB="+hub.Path, "PATH="+hub.Join("bin")+string(os.PathListSeparator)+os.Getenv("PATH"),
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url."+hub.Path+"/.insteadOf",
		"GIT_CONFIG_VALUE_0=git@github.com:"), hub
}

func TestGitHubRepositoryIsOptInAndPrivate(t *testing.T) {
	p, hub := standInGitHub(t, `git init --quiet --bare "$3.git"`)
	p.ok("create", id("local"), `"name":"L"`, phases(step("a")))
	assert.False(t, hub.Exists("calls"))

	p = p.with("--github-owner", "acme")
	tree := p.create(step("a"))
	assert.Empty(t, p.ok("advance").Warnings)
	assert.Equal(t, "repo create acme/t --private\n", hub.Read("calls"))
	assert.Equal(t, tree.Git("rev-parse", "HEAD"), hub.Sub("acme/t.git").Git("rev-parse", "main"))
}

func TestNothingIsPushedToAPublicRepositoryOfTheSameName(t *testing.T) {
	p, hub := standInGitHub(t, `[ "$2" = view ] && echo false`)
	hub.Git("init", "--quiet", "--bare", "acme/t.git")
	created := p.with("--github-owner", "acme").ok("create", id("t"), `"name":"T"`, phases(step("a")))
	assert.Equal(t, task.Active, created.Status)
	assert.Contains(t, strings.Join(created.Warnings, ""), "not private")
	assert.Empty(t, hub.Sub("acme/t.git").Git("branch"))
}

func TestGitHubIsReachedTheWayThatGhIs(t *testing.T) {
	p, hub := standInGitHub(t, `git init --quiet --bare "$3.git"`)
	p = p.inProcesses("PROTOCOL=https", "GIT_CONFIG_VALUE_0=https://github.com/").with("--github-owner", "acme")
	tree := p.create(step("a"))
	assert.Empty(t, p.ok("advance").Warnings)
	assert.Equal(t, tree.Git("rev-parse", "HEAD"), hub.Sub("acme/t.git").Git("rev-parse", "main"))
	assert.Equal(t, "https://github.com/acme/t.git", tree.Git("config", "remote.origin.url"))
}
