package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
	"github.com/longhaul/longhaul/workflow"
)

// A dimension is one way in which input can grow. Its work runs on fakes, so
// that no fixed cost of git or the disk hides how our own code scales.
type dimension struct {
	name string
	// large is already more than is usual.
	large int
	work  func(s *session, n int)
}

var dimensions = []dimension{
	{"steps", 100, func(s *session, n int) {
		phases := definition(n).Phases
		s.create(phases)
		phases[0].Steps[n-1].Name = "Renamed"
		s.call("amend", `{"phases":%s}`, encode(phases))
		s.closeStep()
	}},
	{"subtasks", 500, func(s *session, n int) {
		s.create(definition(2).Phases)
		s.call("plan", `{"subtasks":[{"id":"s0","title":"First"}%s]}`, each(n, func(i int) string {
			return fmt.Sprintf(`,{"id":"s%d","title":"Next","depends_on":["s%d"]}`, i+1, i)
		}))
		s.call("dispatch", `{}`)
		s.call("plan_update", `{"subtask_id":"s0","status":"done"}`)
	}},
	{"rules", 150, func(s *session, n int) {
		s.check(s.store.SaveRules(context.Background(), fmt.Appendf(nil, `{"version":1,"rules":[{"id":"first","content":"First"}%s]}`, each(n, func(i int) string {
			return fmt.Sprintf(`,{"id":"r%d","content":"Keep to rule %[1]d of the house"}`, i)
		})), ""))
		s.create(definition(2).Phases)
		s.call("rules", `{"action":"toggle","rule_id":"first"}`)
		s.call("rules", `{"action":"list"}`)
	}},
	{"files", 1000, func(s *session, n int) {
		s.create(definition(2).Phases)
		for i := range n {
			s.workspace.Repo("t").Write(fmt.Sprint("dir/", i), "content\n")
		}
		s.closeStep()
	}},
	{"output", 10_000, func(s *session, n int) {
		s.create(definition(2).Phases)
		s.runner.On("true", tasktest.Reply{Stdout: strings.Repeat("ok  \texample.com/p\t0.1s\tcoverage: 80.0% of statements\n", n)})
		s.closeStep()
	}},
	{"tracker", 1000, func(s *session, n int) {
		s.create(definition(2).Phases)
		s.project["TODO.md"] = &fstest.MapFile{
			Data: []byte(each(n, func(i int) string { return fmt.Sprintf("## Part %d\n- [x] Done\n- [ ] Open\n", i) })),
		}
	}},
}

// run does the work in a new pool, and then looks at the result as a model would.
func (d dimension) run(n int) error {
	s := &session{store: memstore.New(), project: fstest.MapFS{}}
	s.runner.On("true")
	tasks, err := task.NewService(s.store, &s.workspace, &s.runner, nil)
	s.check(err)
	project, err := workflow.New(s.project, nil)
	s.check(err)
	s.plugin, err = plugin.New(&plugin.Options{Tasks: tasks, Workflow: project})
	s.check(err)
	d.work(s, n)
	s.call("status", `{"verbose":true}`)
	_, err = s.plugin.Context(context.Background(), plugin.Turn{Session: "s", ProjectWithin: 10_000})
	return errors.Join(s.err, err)
}

type session struct {
	plugin    *plugin.Plugin
	store     *memstore.Store
	workspace tasktest.Workspace
	runner    tasktest.Runner
	project   fstest.MapFS
	err       error
}

func (s *session) check(err error) { s.err = errors.Join(s.err, err) }

func (s *session) call(tool, format string, args ...any) {
	if res := s.plugin.Call(context.Background(), "sag_task_"+tool, fmt.Appendf(nil, format, args...), nil); !res.OK {
		s.check(fmt.Errorf("%s: %s", tool, res))
	}
}

func (s *session) create(phases []task.Phase) {
	s.call("create", `{"sag_task_id":"t","name":"T","phases":%s}`, encode(phases))
}

func (s *session) closeStep() {
	s.call("verify", `{}`)
	s.call("advance", `{}`)
}

func encode(phases []task.Phase) []byte {
	data, _ := json.Marshal(phases)
	return data
}

func each(n int, item func(int) string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(item(i))
	}
	return all.String()
}

func allocated(t testing.TB, d dimension, n int) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.NoError(t, d.run(n))
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

func memoryGrowth(t testing.TB, d dimension) float64 {
	allocated(t, d, d.large) // fills caches
	return allocated(t, d, 10*d.large) / allocated(t, d, d.large)
}

// Slices and maps grow in leaps, so linear is not exactly 10. Quadratic is 100.
func TestMemoryGrowsLinearly(t *testing.T) {
	for _, d := range dimensions {
		assert.Less(t, memoryGrowth(t, d), 15.0, d.name)
	}
}

func BenchmarkGrowth(b *testing.B) {
	for _, d := range dimensions {
		b.Run(d.name, func(b *testing.B) {
			compare(b, "x-time", func() error { return d.run(10 * d.large) }, func() error { return d.run(d.large) })
			b.ReportMetric(memoryGrowth(b, d), "x-memory")
		})
	}
}
