package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func (p pool) turn(session string, flags ...string) string {
	p.T.Helper()
	return p.do(append([]string{"context", "--session", session}, flags...)...)
}

func TestOneShotProcessesKeepSessionsAndProfilesApart(t *testing.T) {
	p := newPool(t).inProcesses()
	assert.Empty(t, p.turn("s"))
	p.create(step("a"))
	other := p.with("--profile", "other")
	other.ok("create", id("theirs"), `"name":"Theirs"`, phases(step("x")))

	first := p.turn("s")
	assert.Equal(t, "[SagTask] task=t status=active phase=p step=a\n", p.turn("s"))
	assert.Contains(t, other.turn("s"), "Task: Theirs")
	assert.Equal(t, "[SagTask] task=t status=active phase=p step=a\n", p.turn("s"))
	assert.Equal(t, first, p.turn("../s"))
	assert.Equal(t, first, p.turn("s", "--reset"))
	assert.LessOrEqual(t, len(p.turn("small", "--budget", "300")), 300)

	p.ok("resume", id("theirs"))
	assert.Contains(t, p.turn("s"), "[rule-12]", "another task starts afresh")
}

func TestWarmHostSeesEachChangeOnTheNextTurn(t *testing.T) {
	p := newPool(t).inProcesses()
	tree := p.create(step("a"), step("b"))
	p.with("--profile", "other").ok("create", id("u"), `"name":"U"`, phases(step("x")))
	host, err := local.Open(p.Path, nil)
	require.NoError(t, err)
	turn := func() string {
		block, err := host.Context(t.Context(), plugin.Turn{Session: "s"})
		require.NoError(t, err)
		return block
	}
	for _, change := range []struct {
		make  func()
		shows string
	}{
		{func() { p.ok("advance") }, "step=b"},
		{func() { p.ok("rules", `"action":"add"`, `"content":"Mind the gap."`) }, "Mind the gap."},
		{func() { tree.Write(stateFile, strings.Replace(tree.Read(stateFile), "Step b", "Stop b", 1)) }, "Stop b"},
		{func() { tree.Git("clean", "-xfd") }, "was restored"},
		{func() { p.ok("resume", id("u")) }, "task=u"},
		{func() { p.Remove(".longhaul"); p.Write("u/"+stateFile, "") }, "status=unreadable"},
	} {
		// Only once the store gives a stamp is the block served from memory.
		require.Eventually(t, func() bool { stamp, _ := host.Tasks.Stamp(t.Context()); return stamp != "" }, time.Minute, 5*time.Millisecond)
		turn()
		require.NotContains(t, turn(), "\n")
		change.make()
		assert.Contains(t, turn(), change.shows)
	}
}

func TestSagTaskRulesAndMetricsCarryOver(t *testing.T) {
	p := sagTaskPool(t)
	block := p.turn("s")
	for _, want := range []string{
		"verify=failed", "TDD phase: RED", "In progress: st-2", "[rule-9] Each probe gets its own fixture.", "[celsius]",
	} {
		assert.Contains(t, block, want)
	}
	assert.NotContains(t, block, "rule-6")
	assert.NotContains(t, block, "Brainstorm")

	want := `{"ok":true,"scope":"task","step_id":"hold",
		"verification":{"total_runs":2,"passed":1,"failed":1,"pass_rate":0.5,"last_result":"failed","streak":-1},
		"coverage":{"current":70,"history":[70],"trend":"stable"},
		"throughput":{"subtasks_total":4,"subtasks_done":2,"subtasks_failed":1}}`
	assert.JSONEq(t, want, p.do("metrics", "--json"))
	p.ok("pause")
	p.Write("kiln/"+eventLog, "")
	assert.JSONEq(t, want, p.do("metrics", "--json"), "from the first write on, the totals are in the state")
}

func TestCoverageOfARealGoModule(t *testing.T) {
	p := newPool(t)
	cover := func(commands ...string) string {
		return step("a", method("tdd", `"coverage_threshold":60`), check(commands...))
	}
	tree := p.create(cover("seq 3000; go test -coverprofile=c.out ./...; seq 3000"))
	tree.Write("go.mod", "module m\n\ngo 1.22\n")
	for name, calls := range map[string]string{"full": "F(); G()", "half": "F()"} {
		tree.Write(name+"/p.go", "package p\nfunc F() { println() }\nfunc G() { println() }\n")
		tree.Write(name+"/p_test.go", "package p\nimport \"testing\"\nfunc Test(*testing.T) { "+calls+" }\n")
	}
	assert.Contains(t, p.passes().Message, "50% is the lowest of 2 packages")
	p.blocked(task.BlockCoverage)

	p.ok("amend", phases(cover("seq 3000; go test -coverprofile=c.out ./...; seq 3000", "go tool cover -func=c.out")))
	p.passes()
	assert.Contains(t, p.do("metrics"), "▅▇ 75%")
	p.ok("advance")
}

func TestPersonChoosesAnOption(t *testing.T) {
	p := newPool(t)
	p.create(step("a", method("brainstorm", `"min_options":2`)), step("b"))
	p.fails("choose", "t", "0")
	p.ok("brainstorm", `"options":[]`, `"selected_option":0`, `"design_title":""`)
	p.blocked(task.BlockMethod)
	p.ok("brainstorm", `"options":[{"title":"Table"},{"title":"Chart","description":"bars"}]`)
	assert.Contains(t, p.do("status"), "2. Chart: bars")
	p.fails("choose", "t", "3")
	p.inProcesses("LONGHAUL_CHILD=1").fails("choose", "t", "1")
	p.ok("pause")
	assert.Equal(t, "Chose option 2: Chart.\n", p.do("choose", "t", "2"))
	p.ok("resume")
	assert.Contains(t, p.turn("s"), "Brainstorm: selected option 2: Chart")
	p.ok("advance")
	assert.Contains(t, p.fails("choose", "t", "1"), "no brainstorm")
}

func TestEightProcessesEditTheGlobalRules(t *testing.T) {
	p := newPool(t).inProcesses()
	p.Write(".rules.json", "\uFEFF"+`{"version":1,"team":"studio","rules":[{"id":"mine","content":"Be kind.","since":1}]}`)
	together(processes, func(i int) { p.ok("rules", `"action":"add"`, member("content", strings.Repeat("x", i+1))) })
	assert.Contains(t, p.ok("rules", `"action":"list"`).raw, `"count":9`)
	assert.Contains(t, p.Read(".rules.json"), `"team": "studio"`)
	assert.Contains(t, p.Read(".rules.json"), `"since": 1`)
}

func TestRulesAsPeopleSaveThem(t *testing.T) {
	p := newPool(t)
	const clean = "{\"version\": 1,\n\"rules\": [{\"id\": \"mine\", \"content\": \"Sei höflich.\", \"enabled\": false}]}\n"
	p.Write(".rules.json", clean)
	want := p.ok("rules", `"action":"list"`).raw
	require.Contains(t, want, "Sei höflich.")
	for name, saved := range map[string]string{
		"BOM and CRLF": "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":       inUTF16(clean),
		"key case":     strings.NewReplacer("rules", "Rules", "content", "CONTENT", "enabled", "Enabled").Replace(clean),
		"version 1.0":  strings.Replace(clean, "1", "1.0", 1),
	} {
		p.Write(".rules.json", saved)
		assert.Equal(t, want, p.ok("rules", `"action":"list"`).raw, name)
	}
}

func TestUnreadableRulesAreReportedAndNotOverwritten(t *testing.T) {
	p := newPool(t)
	const broken = `{"version":1,"rules":[{"id":"mine","content":"Be kind."},]}`
	p.Write(".rules.json", broken)
	listed := p.ok("rules", `"action":"list"`)
	assert.Contains(t, listed.raw, `"count":12`)
	assert.Contains(t, listed.Warnings[0], "line 1")
	p.refused(task.ErrCorrupt, "rules", `"action":"add"`, `"content":"x"`)
	assert.Empty(t, cmp.Diff(broken, p.Read(".rules.json")))
}

func TestWorkflowFindsTheRootAndStaysInsideIt(t *testing.T) {
	p := newPool(t)
	repo := testenv.NewRepo(t, "todo.md", "- [ ] one\n- [x] two\n", "manual/a.md", "", "src/deep/a_test.go", "")
	outside := testenv.NewDir(t)
	outside.Write("secret", "- [ ] the secret\n")
	repo.Git("worktree", "add", "--quiet", outside.Join("linked"))
	repo.Symlink("ROADMAP.md", outside.Join("secret"))
	outside.Symlink("shortcut", repo.Join("src"))
	before := repo.Files()

	for _, dir := range []string{outside.Join("shortcut"), repo.Join("src/deep"), outside.Join("linked/src")} {
		assert.JSONEq(t, `{"enabled":true,"todo":{"present":true,"lines":2,"open":1,"done":1},
			"roadmap":{"present":false,"lines":0,"open":0,"done":0},"docs":{"present":true,"files":1},"tests":1,"nudges":0}`,
			p.with("--docs-dir", "manual").do("workflow", dir, "--json"))
		prompt := p.do("workflow", dir, "--prompt")
		assert.Contains(t, prompt, "- [ ] one")
		assert.NotContains(t, prompt, "secret")
	}
	assert.Empty(t, p.with("--workflow=false").do("workflow", repo.Path, "--prompt"))
	assert.Contains(t, p.do("workflow", repo.Path), "2 lines, 1 open, 1 done")
	assert.Contains(t, p.with("--docs-dir", "../up").fails("workflow", repo.Path), "docsDir")
	assert.Empty(t, cmp.Diff(before, repo.Files()))

	outside.Write("TODO.md", "- [ ] not in a repository\n")
	assert.Empty(t, p.do("workflow", outside.Path, "--prompt"))
}

func timed(fn func()) time.Duration {
	start := time.Now()
	fn()
	return time.Since(start)
}
