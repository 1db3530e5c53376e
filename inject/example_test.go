package inject_test

import (
	"context"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/inject"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// After the first turn, a block says only what has changed.
func Example() {
	ctx := context.Background()
	tasks, _ := task.NewService(memstore.New(), &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	_, err := tasks.Create(ctx, task.CreateRequest{ID: "parser", Name: "Parser", Phases: []task.Phase{
		{ID: "build", Name: "Build", Steps: []task.Step{{ID: "lexer", Name: "Lexer"}}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	injector, _ := inject.New(tasks, nil)
	turn := inject.Turn{Session: "chat"}

	_, _ = injector.Block(ctx, turn) // everything
	block, _ := injector.Block(ctx, turn)
	fmt.Println(block)

	_, _ = tasks.Pause(ctx, task.PauseRequest{Reason: "waiting for samples"})
	block, _ = injector.Block(ctx, turn)
	fmt.Println(block)
	// Output:
	// [SagTask] task=parser status=active phase=build step=lexer
	// [SagTask] task=parser status=paused phase=build step=lexer
	// - Paused: waiting for samples
	// - Next: sag_task_resume
}
