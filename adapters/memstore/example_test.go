package memstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// Two profiles share the tasks, and each has its own active one.
func Example() {
	ctx := context.Background()
	store, workspace := memstore.New(), &tasktest.Workspace{}
	coder, _ := task.NewService(store, workspace, &tasktest.Runner{}, &task.Options{Profile: "coder"})
	writer, _ := task.NewService(store, workspace, &tasktest.Runner{}, &task.Options{Profile: "writer"})
	_, err := coder.Create(ctx, task.CreateRequest{ID: "parser", Name: "Parser", Phases: []task.Phase{
		{ID: "build", Name: "Build", Steps: []task.Step{{ID: "lexer", Name: "Lexer"}}},
	}})
	if err != nil {
		log.Fatal(err)
	}

	all, _ := writer.List(ctx)
	active, _ := writer.ActiveID(ctx)
	fmt.Printf("%s %q\n", all[0].ID, active)
	// Output: parser ""
}
