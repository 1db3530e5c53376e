package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

const (
	stateFile = ".sag_task_state.json"
	eventLog  = ".sag_metrics.jsonl"
)

const processes = 8

func together(n int, fn func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { fn(i) })
	}
	wg.Wait()
}

func TestEightProcessesUpdateOneTask(t *testing.T) {
	p := newPool(t).inProcesses()
	tree := p.create(step("a"))
	const rounds = 3
	together(processes, func(i int) {
		for round := range rounds {
			subtask := fmt.Sprintf("s%d-%d", i, round)
			p.ok("plan", `"subtasks":[{"title":"T",`+member("id", subtask)+`}]`)
			p.ok("plan_update", member("subtask_id", subtask), `"status":"done"`)
		}
	})
	subtasks := p.status().Subtasks
	assert.Len(t, subtasks, processes*rounds)
	for _, s := range subtasks {
		assert.Equal(t, task.SubtaskDone, s.Status)
	}
	assert.Equal(t, processes*rounds, strings.Count(tree.Read(eventLog), "subtask_complete"))
}

func TestEightProfilesKeepTheirActiveTasks(t *testing.T) {
	p := newPool(t).inProcesses()
	as := func(i int) pool { return p.with("--profile", fmt.Sprint("p", i)) }
	together(processes, func(i int) { as(i).ok("create", id(fmt.Sprint("t", i)), `"name":"T"`, phases(step("a"))) })
	for i := range processes {
		assert.Equal(t, fmt.Sprint("t", i), as(i).ok("status").ID)
	}
}

func TestOneOfRacingCallsWins(t *testing.T) {
	p := newPool(t).inProcesses()
	for _, call := range [][]string{{"create", id("t"), `"name":"T"`, phases(step("a"), step("b"), step("c"))}, {"advance", `"from_step":"a"`}} {
		codes := make([]task.Code, processes)
		together(processes, func(i int) { codes[i] = p.call(call[0], call[1:]...).Code })
		count := map[task.Code]int{}
		for _, code := range codes {
			count[code]++
		}
		assert.Equal(t, 1, count[""], "%v", codes)
		assert.Equal(t, processes-1, count[task.ErrExists]+count[task.ErrConflict], "%v", codes)
	}
	assert.Equal(t, "b", p.status().StepID)
	assert.Equal(t, "2", p.tree().Git("rev-list", "--count", "HEAD"))
}

// waitFor is a command that says it has started, and then waits to be let go.
func waitFor(signals testenv.Dir) string {
	return fmt.Sprintf(`echo $$ > '%[1]s/pid'; touch '%[1]s/started'; until [ -e '%[1]s/go' ]; do sleep 0.02; done`, signals.Path)
}

func TestSlowVerifyNeitherBlocksNorUndoesOthers(t *testing.T) {
	p, signals := newPool(t).inProcesses(), testenv.NewDir(t)
	slow := check(waitFor(signals))
	p.create(step("a", slow), step("b", slow), step("c"))

	during := func(others func()) (verified reply) {
		signals.Remove("started")
		signals.Remove("go")
		together(2, func(i int) {
			if i == 0 {
				verified = p.call("verify")
				return
			}
			defer signals.Write("go", "")
			signals.Await("started")
			others()
		})
		return verified
	}
	assert.True(t, during(func() { p.ok("amend", phases(step("a", slow), step("b", slow), step("c"), step("d"))) }).Passed)
	assert.Contains(t, string(p.status().Phases), `"d"`)
	assert.Empty(t, p.status().Blockers)

	assert.Equal(t, task.ErrConflict, during(func() {
		p.ok("advance")
		p.tree().Write("work-of-b", "x")
	}).Code)
	assert.Empty(t, p.status().ByProducts)
	assert.Equal(t, "b", p.status().StepID)
	p.blocked(task.BlockUnverified)
}

func TestKillDuringAdvanceIsFinishedOrUndoneByTheNextCall(t *testing.T) {
	for _, hook := range []string{"pre-commit", "post-commit"} {
		t.Run(hook, func(t *testing.T) {
			p, signals := newPool(t), testenv.NewDir(t)
			tree := p.create(step("a"), step("b"), step("c"))
			tree.Write("f", "work\n")
			tree.Script(".git/hooks/"+hook, waitFor(signals))
			advance := p.command("call", "sag_task_advance")
			require.NoError(t, advance.Start())
			signals.Await("started")
			require.NoError(t, advance.Process.Kill())
			require.Error(t, advance.Wait())
			require.Eventually(t, func() bool { return !signals.Alive("pid") }, time.Minute, 10*time.Millisecond, "the hook ends with its host")
			tree.Remove(".git/hooks/" + hook)

			assert.Equal(t, "b", p.ok("advance").Step, "the retry closes step a, and only that")
			assert.Equal(t, "WIP: [a] Step a\nInitial commit", tree.Git("log", "--format=%s"))
			assert.Equal(t, "## step/p/b", tree.Git("status", "--short", "--branch"))
			assert.Equal(t, 1, strings.Count(tree.Read(eventLog), "step_advance"))
		})
	}
}

func TestDamagedStateLosesNothing(t *testing.T) {
	for name, damage := range map[string]func(testenv.Dir){
		"git clean": func(d testenv.Dir) { d.Git("clean", "-xfd"); d.Git("reset", "--hard") },
		"emptied":   func(d testenv.Dir) { d.Write(stateFile, "") },
		"cut short": func(d testenv.Dir) { d.Write(stateFile, d.Read(stateFile)[:200]) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			tree := p.create(step("a"), step("b", check("true")))
			p.ok("advance")
			p.ok("plan", `"subtasks":[{"title":"T"}]`)
			p.ok("plan_update", `"subtask_id":"st-1"`, `"status":"done"`)
			p.passes()
			p.ok("pause", `"notes":"remember this"`)
			state, log := tree.Read(stateFile), tree.Read(eventLog)

			damage(tree)
			listed := p.ok("list")
			assert.Equal(t, task.Paused, listed.Tasks[0].Status)
			require.Len(t, listed.Warnings, 1)
			if _, kept, found := strings.Cut(listed.Warnings[0], "kept as "); assert.Equal(t, name == "cut short", found) && found {
				damaged, err := os.ReadFile(kept)
				require.NoError(t, err)
				assert.Equal(t, state[:200], string(damaged))
			}
			assert.Equal(t, state, tree.Read(stateFile))
			assert.Equal(t, log, tree.Read(eventLog))
			assert.Contains(t, p.ok("resume").Recovery, "remember this")
			assert.Equal(t, task.Proven, p.ok("advance").Outcome)
		})
	}
}

func TestDeletedTaskStaysDeleted(t *testing.T) {
	p := newPool(t)
	p.create(step("old"))
	p.ok("pause")
	p.Remove("t")
	assert.Empty(t, p.ok("list").Tasks)
	tree := p.create(step("new"))
	assert.Equal(t, "new", p.status().StepID)
	assert.NotContains(t, tree.Read(eventLog), "task_pause")
}

func TestUnreadableTaskHidesNeitherItselfNorOthers(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"))
	p.Write("empty/"+stateFile, "")
	p.Write("newer/"+stateFile, `{"name":"N","schema_version":9,"phases":{"shape":"unknown"}}`)
	p.Write("ours-newer/"+stateFile, strings.Replace(tree.Read(stateFile), `"format": 3`, `"format": 99`, 1))
	p.Write("not a task/readme", "")
	before := p.Files()

	tasks := p.ok("list").Tasks
	require.Len(t, tasks, 4)
	for _, unreadable := range tasks[:3] {
		assert.Equal(t, task.Unreadable, unreadable.Status)
		assert.Contains(t, unreadable.Error, stateFile)
	}
	assert.Equal(t, task.Active, tasks[3].Status)
	p.refused(task.ErrCorrupt, "status", id("empty"))
	p.refused(task.ErrExists, "create", id("empty"), `"name":"N"`, phases(step("a")))
	p.refused(task.ErrUnsupported, "pause", id("newer"))
	p.refused(task.ErrUnsupported, "pause", id("ours-newer"))
	assert.Contains(t, p.fails("doctor"), "fault: empty")
	assert.Equal(t, before, p.Files())
}

func TestCreateGetsPastAGitThatWasKilledInInit(t *testing.T) {
	p := newPool(t)
	bin := testenv.NewDir(t)
	bin.Script("git", `mkdir -p .git/refs; echo "ref: refs/heads/main" >.git/HEAD; kill -9 $PPID`)
	killed := p.inProcesses("PATH=" + bin.Path + ":" + os.Getenv("PATH"))
	require.Equal(t, -1, killed.run("call", "sag_task_create", "{"+id("t")+`,"name":"T",`+phases(step("a"))+"}").status)

	tree := p.create(step("a"))
	p.ok("advance")
	assert.Empty(t, tree.Git("status", "--short"))
}

func TestEventAfterHalfALineIsKept(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a"))
	tree.Write(eventLog, tree.Read(eventLog)+`{"ts": "2026-`)
	p.ok("pause", member("reason", "one\u2028two"))
	lines := strings.Split(strings.TrimSpace(tree.Read(eventLog)), "\n")
	require.Len(t, lines, 3)
	assert.Contains(t, lines[2], `"event":"task_pause"`)
	assert.Contains(t, lines[2], `one\u2028two`, "escaped, because SagTask splits lines at it")
}
