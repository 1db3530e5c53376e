package e2e

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/internal/testrig/testpg"
	"github.com/longhaul/longhaul/task"
)

// from returns a pool whose commands are processes that start in dir.
func (p pool) from(dir testenv.Dir) pool {
	p = p.inProcesses()
	p.cwd = dir.Path
	return p
}

// twoProjects has one profile create a task in shop, and then one in blog.
func twoProjects(t *testing.T) (p pool, shop, blog testenv.Dir) {
	p, shop, blog = newPool(t), testenv.NewRepo(t, "src/f", ""), testenv.NewRepo(t)
	p.from(shop).ok("create", id("shop"), `"name":"Shop","workdir":"."`, phases(step("a"), step("b")))
	p.from(blog).ok("create", id("blog"), `"name":"Blog","workdir":"."`, phases(step("a"), step("b")))
	return p, shop, blog
}

func TestACallWithNoIDMeansTheProjectsTask(t *testing.T) {
	p, shop, blog := twoProjects(t)
	blog.Write("half-done", "")
	inShop := p.from(shop.Sub("src"))
	assert.Equal(t, "shop", inShop.ok("advance").ID)
	assert.Contains(t, inShop.do("list"), "*  shop")
	assert.Equal(t, task.Completed, inShop.ok("advance").Status)
	assert.Contains(t, inShop.refused(task.ErrConflict, "advance").Error, "task shop is completed")
	assert.Equal(t, "?? half-done", blog.Git("status", "--short"))

	elsewhere := p.from(testenv.NewRepo(t))
	assert.Contains(t, elsewhere.refused(task.ErrNotFound, "advance").Error, "blog, works in "+blog.Path)
	assert.Contains(t, elsewhere.fails("pause"), "blog")
	assert.NotContains(t, elsewhere.do("list"), "*")
	assert.Equal(t, "a", elsewhere.ok("status", id("blog")).StepID)
	assert.Equal(t, "blog", p.from(testenv.NewDir(t)).status().ID, "outside any repository it is the profile's")
	assert.JSONEq(t, `{"default":"blog"}`, p.Read(".active_tasks.json"))
}

func TestEachHookSessionGetsItsProjectsTask(t *testing.T) {
	p, shop, blog := twoProjects(t)
	for name := range promptEvents {
		context := func(dir testenv.Dir) string { return (&hookHost{pool: p, name: name, project: dir}).prompt() }
		assert.Contains(t, context(shop), "task=shop ", name)
		assert.Contains(t, context(blog), "task=blog ", name)
		assert.Empty(t, context(testenv.NewRepo(t)), name)
		assert.Contains(t, context(testenv.NewDir(t)), "task=blog ", name)
	}
}

func TestAnMCPServerMeansItsProjectsTask(t *testing.T) {
	p, shop, _ := twoProjects(t)
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: p.from(shop).command("mcp")}, nil)
	require.NoError(t, err)
	defer session.Close()
	res, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "sag_task_advance"})
	require.NoError(t, err)
	assert.Contains(t, res.Content[1].(*mcp.TextContent).Text, "task=shop status=active phase=p step=b")
	assert.Equal(t, "a", p.ok("status", id("blog")).StepID)
}

func TestSubmodulesAndWorktreesBelongToTheirTask(t *testing.T) {
	p, shop, blog := twoProjects(t)
	shop.Git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", blog.Path, "lib")
	assert.Equal(t, "shop", p.from(shop.Sub("lib")).status().ID)

	shop.Git("init", "--quiet", "unrelated")
	p.from(shop.Sub("unrelated")).refused(task.ErrNotFound, "status")
	shop.Remove("unrelated")

	p.from(shop).plan(subtask("x"))
	x := p.from(shop).worktree("x")
	assert.Equal(t, "shop", p.from(x).status().ID)
}

func TestProjectsKeepTheirTasksInADatabase(t *testing.T) {
	url := testpg.Database(t)
	p, shop, _ := twoProjects(t)
	p.do("migrate", "--to", url)
	assert.Equal(t, "shop", p.with("--store", url).from(shop).ok("advance").ID)
}
