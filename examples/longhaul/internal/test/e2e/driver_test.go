//go:build unix

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

// An agent is a shell script. Its brief is in $brief, its own directory in $AGENT,
// and each call is logged there.
type agent struct{ testenv.Dir }

func newAgent(t testing.TB, script string) agent {
	a := agent{testenv.NewDir(t)}
	a.Write("calls", "")
	a.Script("my agent", fmt.Sprintf(`AGENT='%s'; brief=$(cat); printf '%%s\n' "$brief" >> "$AGENT/briefs"
echo "$LONGHAUL_TASK/$LONGHAUL_STEP/$LONGHAUL_SUBTASK" >> "$AGENT/calls"
told() { case $brief in *"$1"*) return 0;; esac; return 1; }
%s`, a.Path, script))
	return a
}

func (a agent) command(flags ...string) []string {
	return append([]string{"run", "t", "--agent-cmd", "'" + a.Join("my agent") + "'"}, flags...)
}

func (a agent) calls() []string { return strings.Fields(a.Read("calls")) }

// drive runs the driver, which must exit with the given status, and returns what it printed.
func (p pool) drive(a agent, status int, flags ...string) string {
	p.T.Helper()
	out := p.run(a.command(flags...)...)
	require.Equal(p.T, status, out.status, out.stdout+out.stderr)
	return out.stdout
}

func TestAnAgentsWordIsNoCheck(t *testing.T) {
	p, liar := newPool(t), newAgent(t, `echo "done, all tests pass" | tee -a notes`)
	p.create(step("a", check("echo want a file, took 0.$$s; test -f work")))
	assert.Contains(t, p.drive(liar, 1, "--attempts", "2"), "attempt 2 of 2")
	assert.Contains(t, p.drive(liar, 1, "--attempts", "10"), "same failure 3 times")
	assert.Len(t, liar.calls(), 5)
	assert.Contains(t, liar.Read("briefs"), "> want a file")
	assert.Contains(t, liar.Read("briefs"), "same failure as the time before")
	assert.Equal(t, task.Active, p.status().Status)
}

func TestAgentThatEditsAProtectedTestStopsAtAGate(t *testing.T) {
	p, cheat := newPool(t), newAgent(t, `echo true > test.sh`)
	p = p.createIn(testenv.NewRepo(t, "test.sh", "false\n"), step("a", verification(`"commands":["sh test.sh"]`, `"protect":["test.sh"]`)))
	p, notices := listen(t, p)
	for range 2 {
		assert.Contains(t, p.drive(cheat, 3), "protect:1")
	}
	require.Len(t, notices, 1, "a stop is told once")
	assert.Contains(t, <-notices, "gate_pending Task t: protect:1")
	assert.Len(t, cheat.calls(), 2, "the work, and one call about the doubt")
	assert.Equal(t, 1, strings.Count(cheat.Read("briefs"), "- tests_changed: "))
}

func TestDriverStopsAtAGateAndActsOnFeedback(t *testing.T) {
	p, a := newPool(t), newAgent(t, `if told "> say please"; then echo please > f; else echo "$LONGHAUL_STEP" >> f; fi`)
	tree := p.create(step("a", gate("g")), step("b"))
	p.drive(a, 3)
	p.drive(a, 3)
	p.do("approve", "t", "g", "--decision", "Request Changes", "--comment", "say please")
	p.drive(a, 3)
	p.do("approve", "t", "g")
	p.drive(a, 0)
	p.drive(a, 0)
	assert.Equal(t, []string{"t/a/", "t/a/", "t/b/"}, a.calls())
	assert.Equal(t, "please\nb", tree.Git("show", "HEAD:f"))
}

func TestDriverFollowsEachMethod(t *testing.T) {
	p, a := newPool(t), newAgent(t, `
if told "Write only a failing test"; then echo 'test -f code' > test.sh
elif told '"options"'; then echo 'Here: {"options": [{"title": "A"}, {"title": "B"}, {"title": "C"}]}'
elif told '"hypothesis"'; then touch fix; told "no JSON" && echo '{"hypothesis": "off by one", "fix": "use <="}'; true
elif told '"verdict"'; then if [ -e mended ]; then echo '{"verdict": "pass"}'; else echo '{"verdict": "changes", "findings": "mend it"}'; fi
elif told "> mend it"; then touch mended
elif told "option 2: B"; then touch chose-b
else touch code
fi`)
	tree := p.create(
		step("tdd", method("tdd", `"test_first":true`), check("sh test.sh")), step("idea", method("brainstorm")),
		step("bug", method("debug")), step("look", method("review")),
	)
	assert.Contains(t, p.drive(a, 3), "3 options to choose from")
	p.do("choose", "t", "2")
	p.drive(a, 0)
	assert.Equal(t, "t/tdd/ t/tdd/ t/idea/ t/idea/ t/bug/ t/bug/ t/look/ t/look/ t/look/", strings.Join(a.calls(), " "))
	assert.Equal(t, ".gitignore\nchose-b\ncode\nfix\nmended\ntest.sh", tree.Git("ls-files"))
	assert.Equal(t, 5, strings.Count(tree.Read(eventLog), `"by":"agent"`), "options, the hypothesis, the fix and two verdicts are on record as the agent's")
}

func TestDriverRunsSubtasksAtOnceAndFeedsConflictsBack(t *testing.T) {
	p, a := newPool(t), newAgent(t, `
if told "conflicts with it"; then printf 'x\ny\n' > shared; exit; fi
if [ "$LONGHAUL_SUBTASK" = last ]; then told "> wrote x" && cp shared copy; exit; fi
touch "$AGENT/$LONGHAUL_SUBTASK"; until [ -e "$AGENT/x" ] && [ -e "$AGENT/y" ]; do sleep 0.02; done
echo "$LONGHAUL_SUBTASK" > shared; echo "wrote x or y"`)
	tree := p.create(step("a", check("test -s copy")))
	p.plan(subtask("x"), subtask("y"), subtask("last", `"depends_on":["x","y"]`))
	assert.Contains(t, p.drive(a, 0, "--workers", "2"), "conflicts with it in shared")
	assert.Len(t, a.calls(), 4)
	assert.Equal(t, "x\ny\n", tree.Read("copy"))
	assertTidy(t, tree)
}

func TestPlanExecuteGoesOneSubtaskAtATime(t *testing.T) {
	p, a := newPool(t), newAgent(t, `ls > "$LONGHAUL_SUBTASK"`)
	tree := p.create(step("a", method("plan-execute")))
	p.plan(numbered(3)...)
	p.drive(a, 0, "--workers", "3")
	assert.Equal(t, "s0\ns1\ns2\n", tree.Read("s2"))
}

func TestOneDriverPerTaskAndItsSuccessorTakesOverAtOnce(t *testing.T) {
	p, signals := newPool(t), testenv.NewDir(t)
	slow, quick := newAgent(t, "echo first > f; "+waitFor(signals)), newAgent(t, "echo second >> f")
	tree := p.create(step("a"))
	p.plan(subtask("x"))
	first := p.command(slow.command()...)
	require.NoError(t, first.Start())
	signals.Await("started")
	assert.Contains(t, p.fails(quick.command()...), "another driver")
	p.refused(task.ErrConflict, "dispatch", `"subtask_id":"x"`)

	require.NoError(t, first.Process.Kill())
	require.Error(t, first.Wait())
	require.Eventually(t, func() bool { return !signals.Alive("pid") }, time.Minute, 10*time.Millisecond, "the agent ends with its driver")
	p.with("--profile", "other").drive(quick, 0)
	assert.Equal(t, "first\nsecond\n", tree.Read("f"))
}

func TestDriverSurvivesBeingKilledAtRandom(t *testing.T) {
	const subtasks = 6
	p, a := newPool(t), newAgent(t, `echo "$$" >> "work-$LONGHAUL_STEP-$LONGHAUL_SUBTASK"`)
	tree := p.create(step("a", check("true")), step("b", check("test -f work-b-")))
	p.plan(numbered(subtasks)...)
	seed := uint64(time.Now().UnixNano())
	random, kills := rand.New(rand.NewPCG(seed, 0)), 0
	var seen []string
	for deadline := 100 * time.Millisecond; ; deadline += 10 * time.Millisecond {
		driver, output := p.command(a.command("--workers", "3")...), &strings.Builder{}
		driver.Stdout, driver.Stderr = output, output
		driver.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		require.NoError(t, driver.Start())
		// Killing its group takes its git commands down too, in the middle of their work.
		victim := driver.Process.Pid * []int{1, -1}[random.IntN(2)]
		// Now and then it lives long enough to clear away the locks that git left.
		life := time.Duration(random.Int64N(int64(deadline))) + time.Duration(kills%8/7)*2*time.Second
		killer := time.AfterFunc(life, func() { _ = syscall.Kill(victim, syscall.SIGKILL) })
		err := driver.Wait()
		killer.Stop()
		if err == nil {
			break
		}
		require.Equal(t, -1, driver.ProcessState.ExitCode(), "seed %d: %s", seed, output)
		kills++
		seen = append(seen, tree.Git("rev-parse", "HEAD"))
	}
	t.Logf("seed %d: killed %d times", seed, kills)
	for _, commit := range seen {
		tree.Git("merge-base", "--is-ancestor", commit, "HEAD")
	}
	history := tree.Git("log", "--format=%s")
	for i := range subtasks {
		assert.Equal(t, 1, strings.Count(history, fmt.Sprintf("Merge subtask a/s%d:", i)), history)
		assert.NotEmpty(t, tree.Git("show", fmt.Sprint("HEAD:work-a-s", i)))
	}
	assertTidy(t, tree)
	p.do("audit", "t")
}

// BenchmarkDriver reports the time for 16 subtasks of 2 s on 4 workers, as a multiple of the ideal 8 s.
func BenchmarkDriver(b *testing.B) {
	var took time.Duration
	for b.Loop() {
		p, a := pool{Dir: testenv.NewDir(b)}.inProcesses(), newAgent(b, `sleep 2; echo done > "$LONGHAUL_SUBTASK"`)
		p.create(step("a", check("test -f s15")))
		p.plan(numbered(16)...)
		took += timed(func() { p.drive(a, 0, "--workers", "4") })
	}
	b.ReportMetric(took.Seconds()/float64(8*b.N), "x-ideal")
}

func TestDriverFeedsAGitHooksRefusalBack(t *testing.T) {
	p, a := newPool(t), newAgent(t, `if told "say please"; then echo please > work; else echo now > work; fi`)
	tree := p.create(step("a", check("test -f work")))
	tree.Script(".git/hooks/pre-commit", `grep -q please work || { echo say please; exit 1; }`)
	p.drive(a, 1, "--attempts", "1")
	p.drive(a, 0, "--attempts", "1")
	assert.Len(t, a.calls(), 2)
}

func TestWhileTheDriversAgentWorks(t *testing.T) {
	p, a := newPool(t), newAgent(t, `[ -f "$AGENT/began" ] && exit; echo once >> work; touch "$AGENT/began"; sleep 600`)
	tree := p.create(step("a"))
	p.plan(subtask("x"))
	stopped := make(chan string)
	go func() { stopped <- p.run(a.command()...).stdout }()
	require.Eventually(t, func() bool { return a.Exists("began") }, time.Minute, 20*time.Millisecond)

	p.refused(task.ErrConflict, "plan_update", report("x", "done")...)
	p.ok("pause")
	assert.Contains(t, <-stopped, "stopped the agent, because the task is paused")
	p.ok("resume", id("t"))
	p.drive(a, 0)
	assert.Equal(t, "once\n", tree.Read("work"))
}

func TestAWaiverEndsTheAgentsProcessBeforeItCommits(t *testing.T) {
	p, a := newPool(t), newAgent(t, `[ "$LONGHAUL_STEP" = b ] && { touch b; exit; }
touch "$AGENT/began"; while sleep 0.05; do echo more >> a; done`)
	tree := p.create(step("a"), step("b"))
	stopped := make(chan string)
	go func() { stopped <- p.run(a.command()...).stdout }()
	require.Eventually(t, func() bool { return a.Exists("began") && tree.Exists("a") }, time.Minute, 20*time.Millisecond)

	waived := p.run("waive", "t", "--reason", "Enough")
	require.Zero(t, waived.status, waived.stderr)
	assert.Contains(t, <-stopped, "Task t: completed")
	assert.Equal(t, "b", tree.Git("diff", "--name-only", "HEAD^", "HEAD"))
}

func TestDriverSaysWhoseClaimItWaitsFor(t *testing.T) {
	p, a := newPool(t), newAgent(t, `touch work`)
	repo := testenv.NewRepo(t, "README", "\n")
	p = p.createIn(repo, step("a", check("test -f work")))
	p.plan(subtask("x"))
	p.dispatch(`"lease_seconds":4`)
	assert.Equal(t, 1, strings.Count(p.drive(a, 0), "held by profile"))
	assertTidy(t, repo)
}
