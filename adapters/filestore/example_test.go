package filestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/adapters/filestore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// A state file that was emptied comes back.
func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "pool")
	store, err := filestore.New(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	tasks, _ := task.NewService(store, &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	_, _ = tasks.Create(ctx, task.CreateRequest{ID: "parser", Name: "Parser", Phases: []task.Phase{
		{ID: "build", Name: "Build", Steps: []task.Step{{ID: "lexer", Name: "Lexer"}}},
	}})

	_ = os.Truncate(filepath.Join(dir, "parser", ".sag_task_state.json"), 0)
	res, err := tasks.Get(ctx, "parser")
	fmt.Println(res.Task.Name, len(res.Warnings), err)

	_ = os.RemoveAll(dir)
	// Output: Parser 1 <nil>
}
