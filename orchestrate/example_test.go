package orchestrate_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"path"
	"slices"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/orchestrate/orchestratetest"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// A short brief keeps what the agent cannot do without.
func Example() {
	ctx := context.Background()
	tasks, _ := task.NewService(memstore.New(), &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	_, _ = tasks.Create(ctx, task.CreateRequest{ID: "parser", Name: "Parser", Phases: []task.Phase{
		{ID: "build", Name: "Build", Steps: []task.Step{{ID: "lexer", Name: "Lexer"}}},
	}})
	_, _ = tasks.Plan(ctx, task.PlanRequest{Subtasks: []task.Subtask{{ID: "quotes", Title: "Handle quoted fields"}}})

	o, _ := orchestrate.New(tasks, nil)
	d, err := o.Dispatch(ctx, orchestrate.DispatchRequest{MaxBrief: 200})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Brief)
	// Output:
	// ## Subtask quotes, attempt 1
	// Work only in /pool/parser, which other agents may share. Do not commit.
	// > Handle quoted fields
	//
	// (Shortened to fit.)
}

// A driver hands a step's subtasks to agents in worktrees, merges their work, and closes the step.
func ExampleDriver() {
	ctx := context.Background()
	var workspace tasktest.Workspace
	var runner tasktest.Runner
	runner.On("go test")
	tasks, _ := task.NewService(memstore.New(), &workspace, &runner, nil)
	_, _ = tasks.Create(ctx, task.CreateRequest{ID: "parser", Name: "Parser",
		Phases: []task.Phase{{ID: "build", Name: "Build", Steps: []task.Step{
			{ID: "lexer", Name: "Lexer", Verification: task.Verification{Commands: []string{"go test"}}},
		}}}})
	_, _ = tasks.Plan(ctx, task.PlanRequest{Subtasks: []task.Subtask{{ID: "numbers", Title: "Numbers"}, {ID: "strings", Title: "Strings"}}})

	agent, _ := bridge.New(&bridgetest.Agent{Do: func(_ context.Context, c bridge.Call) (string, error) {
		workspace.Workdir(c.Dir).Write(path.Base(c.Dir)+".go", "package lexer")
		return "Done.", nil
	}}, nil)
	o, _ := orchestrate.New(tasks, &orchestrate.Options{Worktrees: orchestratetest.NewWorktrees(&workspace)})
	driver, _ := orchestrate.NewDriver(o, agent, &orchestrate.DriverOptions{Workers: 2})
	res, err := driver.Run(ctx, "parser")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Stop, slices.Sorted(maps.Keys(workspace.Repo("parser").Committed())))
	// Output: task_completed [numbers.go strings.go]
}
