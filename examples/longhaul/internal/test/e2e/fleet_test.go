//go:build unix

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/internal/testrig/testpg"
	"github.com/longhaul/longhaul/task"
)

func TestTwoMachinesRunEachTaskOnce(t *testing.T) {
	f := newFleet(t)
	a := newAgent(t, `pwd > "$LONGHAUL_STEP"`)
	var ids, want []string
	for i := range testenv.Scale(8, 20, 20) {
		name := fmt.Sprintf("t%02d", i)
		f.a.ok("create", id(name), `"name":"T"`, phases(step("one", check("test -f one")), step("two")))
		f.a.do("pause", name)
		ids, want = append(ids, name), append(want, name+"/one/", name+"/two/")
	}
	var ranOn sync.Map
	together(2, func(i int) {
		machine := []pool{f.a, f.b}[i].inProcesses()
		for _, name := range ids {
			resumed := machine.run("resume", name)
			// Whoever loses the race tries to run the task all the same.
			ran := machine.run("run", name, "--agent-cmd", "'"+a.Join("my agent")+"'")
			if resumed.status == 0 {
				assert.Zero(t, ran.status, ran)
				_, twice := ranOn.LoadOrStore(name, machine.Path)
				assert.False(t, twice, name)
			}
		}
	})
	assert.ElementsMatch(t, want, a.calls())
	var machines []string
	for _, name := range ids {
		root, _ := ranOn.Load(name)
		machines = append(machines, fmt.Sprint(root))
		for _, file := range []string{"one", "two"} {
			assert.Equal(t, fmt.Sprint(root, "/", name), f.remotes.Sub(name+".git").Git("show", "main:"+file))
		}
	}
	assert.Subset(t, machines, []string{f.a.Path, f.b.Path})
	assert.Len(t, f.b.ok("list", `"status_filter":"completed"`).Tasks, len(ids))
}

func TestTakingOverFromADriver(t *testing.T) {
	for _, dead := range []bool{true, false} {
		t.Run(fmt.Sprint("dead=", dead), func(t *testing.T) {
			f, signals := newFleet(t), testenv.NewDir(t)
			slow := newAgent(t, `echo first > "$LONGHAUL_STEP"; if [ "$LONGHAUL_STEP" = two ]; then `+waitFor(signals)+`; fi`)
			quick := newAgent(t, `echo second > "$LONGHAUL_STEP"`)
			f.a.create(step("one"), step("two"), step("three", gate("g")))
			first := f.a.command(slow.command()...)
			require.NoError(t, first.Start())
			signals.Await("started")
			if dead {
				require.NoError(t, first.Process.Signal(syscall.SIGKILL))
			}

			assert.Contains(t, f.b.fails(quick.command()...), f.a.Path)
			f.b.do("takeover", "t", "--reason", "no answer")
			f.b.drive(quick, 3)
			assert.Equal(t, []string{"t/two/", "t/three/"}, quick.calls())

			refs, status := f.remotes.Sub("t.git").Git("for-each-ref"), f.b.status().raw
			require.Error(t, first.Wait(), "a live driver stops its agent, which would wait for ever")
			assert.Contains(t, f.a.fails(slow.command()...), f.b.Path)
			assert.Equal(t, refs, f.remotes.Sub("t.git").Git("for-each-ref"))
			assert.Equal(t, status, f.b.status().raw)
			assert.Equal(t, "first\n", f.a.tree().Read("two"), "what it had done stays with it")

			f.a.do("approve", "t", "g")
			f.b.drive(quick, 0)
			assert.Equal(t, "first\nsecond\nsecond", f.remotes.Sub("t.git").Git("show", "main:one", "main:two", "main:three"))
			assert.Len(t, slow.calls(), 2)
		})
	}
}

func TestADriverOutlastsARestartOfTheDatabase(t *testing.T) {
	t.Parallel()
	server, signals := testpg.NewServer(t), testenv.NewDir(t)
	f := fleetOn(t, server.Database(t))
	a := newAgent(t, `touch "$LONGHAUL_STEP$LONGHAUL_SUBTASK"; if [ "$LONGHAUL_STEP" != three ]; then `+waitFor(signals)+`; rm '`+signals.Join("go")+`'; fi`)
	f.a.create(step("one"), step("two"), step("three"))
	f.a.ok("plan", `"subtasks":[{"id":"x","title":"X"}]`)
	log, err := os.Create(signals.Join("log"))
	require.NoError(t, err)
	defer log.Close()
	driver := f.a.command(a.command()...)
	driver.Stdout, driver.Stderr = log, log
	require.NoError(t, driver.Start())
	t.Cleanup(func() { _ = driver.Process.Kill() })

	for range 2 { // during a subtask, and during a whole step
		signals.Await("started")
		signals.Remove("started")
		waits := strings.Count(signals.Read("log"), "waiting up to")
		require.NoError(t, server.Crash())
		signals.Write("go", "")

		assert.Contains(t, f.b.refused(task.ErrFailed, "list").Error, "PostgreSQL store is unavailable")
		hook := f.b.runWithInput(`{"hook_event_name":"UserPromptSubmit","session_id":"s"}`, "hook", "claude")
		assert.Zero(t, hook.status)
		assert.Contains(t, hook.stderr, "unavailable")
		assert.NotContains(t, fmt.Sprint(hook, f.b.fails("status"), f.b.fails(a.command()...), f.b.fails("doctor")), testpg.Password)
		require.Eventually(t, func() bool {
			return strings.Count(signals.Read("log"), "waiting up to") > waits && !signals.Exists("go")
		}, time.Minute, 5*time.Millisecond)
		require.NoError(t, server.Start())
	}
	require.NoError(t, driver.Wait(), signals.Read("log"))
	assert.NotContains(t, signals.Read("log"), testpg.Password)
	assert.Equal(t, []string{"t/one/x", "t/two/", "t/three/"}, a.calls())
	assert.Equal(t, ".gitignore\nonex\nthree\ntwo", f.a.tree().Git("ls-files"))
	kinds := testpg.Client(t, "psql", "-XAtc", `SELECT convert_from(event, 'UTF8')::json->>'event' FROM longhaul_events ORDER BY seq`, f.url)
	assert.Equal(t, "task_create step_plan subtask_dispatch agent_begin agent_end subtask_complete step_advance "+
		strings.Repeat("agent_begin agent_end step_submit step_advance ", 2)+"task_complete", strings.Join(strings.Fields(kinds), " "))
}

func TestMigrate(t *testing.T) {
	f := newFleet(t)
	files := pool{Dir: f.a.Dir}
	require.NoError(t, os.CopyFS(files.Path, os.DirFS("testdata/pool")))
	files.ok("rules", `"action":"add"`, `"scope":"global"`, `"rule_id":"mine"`, `"content":"Be brief."`)
	tree := files.create(step("one"), step("two", check("test -f one")))
	tree.Write("one", "1")
	files.ok("advance")
	tree.Write("two", "2")
	files.passes()
	files.ok("pause")
	// seen leaves out what depends on the work tree.
	seen := func(p pool) (all []string) {
		for _, listed := range p.ok("list").Tasks {
			st := p.ok("status", id(listed.ID), `"verbose":true`)
			all = append(all, listed.raw,
				fmt.Sprint(st.Name, st.Status, st.StepID, st.Subtasks, st.Paused, st.Decisions, st.PendingGates, string(st.Phases)),
				p.call("metrics", id(listed.ID), `"scope":"task"`).raw)
		}
		return append(all, p.ok("rules", `"action":"list"`).raw, p.ok("status").ID)
	}
	want := seen(files)
	tree.Remove(stateFile) // as git clean does
	before := files.Files()

	for range 2 {
		assert.Contains(t, files.do("migrate", "--to", f.url), "Copied and checked 7 tasks")
	}
	assert.Equal(t, before, files.Files())
	assert.Equal(t, want, seen(f.a))

	assert.Contains(t, f.b.refused(task.ErrConflict, "resume", id("t")).Error, "publish it")
	f.a.do("publish")
	f.b.ok("resume", id("t"))
	assert.Equal(t, "12", f.b.tree().Read("one")+f.b.tree().Read("two"))
	assert.Equal(t, task.Completed, f.b.ok("advance").Status)
	f.a.ok("resume", id("glaze"))
	f.a.ok("pause")
	f.b.ok("resume", id("glaze"))

	files.Write("broken/"+stateFile, "{")
	out := files.fails("migrate", "--to", f.url)
	for _, part := range []string{"Not copied: task broken", "task t that differs", "was not copied"} {
		assert.Contains(t, out, part)
	}
	assert.True(t, slices.ContainsFunc(f.b.ok("list").Tasks, func(r reply) bool { return r.ID == "t" && r.Status == task.Completed }))
}
