// Parallel has three agents build a small Go program at once, each in a git
// worktree of its own, with one merge conflict and one gate.
//
// No model is involved: the agents and the person are scripted. Git and go are real.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	pool, err := os.MkdirTemp("", "longhaul-parallel-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(pool)
	host, err := local.Open(pool, nil)
	if err != nil {
		return err
	}
	if err := createTask(ctx, host.Tasks); err != nil {
		return err
	}

	agents := &scriptedAgents{}
	agents.started.Add(3)
	b, err := bridge.New(agents, &bridge.Options{Width: 3})
	if err != nil {
		return err
	}
	driver, err := orchestrate.NewDriver(host.Orchestrator, b, &orchestrate.DriverOptions{
		Workers: 3,
		Progress: func(u orchestrate.Progress) {
			fmt.Fprintf(out, "%-12s %s\n", path.Join(u.StepID, u.SubtaskID), u.Message)
		},
	})
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "The agents and the person here are scripted. Git and go are real.")
	outcome, err := driver.Run(ctx, "calc")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe driver stops: %s\nperson: approves gate ship\n", outcome.Reason)
	done, err := host.Tasks.Decide(ctx, task.DecideRequest{
		GateID: "ship", Verdict: task.Approve, Actor: task.Actor{By: "scripted person", Via: "demo"},
	})
	if err != nil {
		return err
	}
	ops, err := os.ReadFile(filepath.Join(done.Dir, "ops.go"))
	fmt.Fprintf(out, "\nThe task is %s. The file that two agents both wrote:\n\n%s", done.Task.Status, ops)
	return err
}

func createTask(ctx context.Context, tasks *task.Service) error {
	created, err := tasks.Create(ctx, task.CreateRequest{ID: "calc", Name: "Calculator", Phases: []task.Phase{{
		ID: "build", Name: "Build", Steps: []task.Step{{
			ID: "ops", Name: "Add and multiply",
			Verification: task.Verification{Commands: []string{`test "$(go run . add) $(go run . mul)" = "13 42"`}},
			Gate:         &task.Gate{ID: "ship", Question: "Ship the calculator?"},
		}},
	}}})
	if err != nil {
		return err
	}
	// The agents start from these files, although nobody has committed them.
	if err := write(created.Dir, map[string]string{"go.mod": "module calc\n\ngo 1.22\n", "main.go": mainGo, "ops.go": opsGo()}); err != nil {
		return err
	}
	checks := []string{"go vet ."}
	_, err = tasks.Plan(ctx, task.PlanRequest{Subtasks: []task.Subtask{
		{ID: "add", Title: "Add addition", Commands: checks},
		{ID: "mul", Title: "Add multiplication", Commands: checks},
		{ID: "docs", Title: "Write a README"},
	}})
	return err
}

const mainGo = `package main

import (
	"fmt"
	"os"
)

func main() { fmt.Println(ops[os.Args[1]](6, 7)) }
`

func opsGo(names ...string) string {
	var entries strings.Builder
	for _, name := range names {
		fmt.Fprintf(&entries, "\t%q: func(a, b int) int { return a %s b },\n", name, map[string]string{"add": "+", "mul": "*"}[name])
	}
	return "package main\n\nvar ops = map[string]func(a, b int) int{\n" + entries.String() + "}\n"
}

// scriptedAgents stands in for real agents, such as Hermes or an ACP agent.
type scriptedAgents struct{ started sync.WaitGroup }

func (a *scriptedAgents) Call(_ context.Context, c bridge.Call) (bridge.Reply, error) {
	if strings.Contains(c.Task, "conflicts with it") {
		return bridge.Reply{}, write(c.Dir, map[string]string{"ops.go": opsGo("add", "mul")})
	}
	// All three begin before any has finished, so two will edit the same line.
	a.started.Done()
	a.started.Wait()
	for _, op := range []string{"add", "mul"} {
		if slices.Contains(c.Env, "LONGHAUL_SUBTASK="+op) {
			return bridge.Reply{}, write(c.Dir, map[string]string{"ops.go": opsGo(op)})
		}
	}
	return bridge.Reply{}, write(c.Dir, map[string]string{"README.md": "Run it with add or mul.\n"})
}

func write(dir string, files map[string]string) (err error) {
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return err
}
