package orchestrate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/orchestrate"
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
