package gitrepo_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/adapters/gitrepo"
	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// Closing a step makes a commit in the task's own repository.
func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "pool")
	workspace, err := gitrepo.New(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	tasks, _ := task.NewService(memstore.New(), workspace, &tasktest.Runner{}, nil)
	created, _ := tasks.Create(ctx, task.CreateRequest{ID: "parser", Name: "Parser", Phases: []task.Phase{
		{ID: "build", Name: "Build", Steps: []task.Step{{ID: "lexer", Name: "Lexer"}}},
	}})

	_ = os.WriteFile(filepath.Join(created.Dir, "lexer.go"), []byte("package parser\n"), 0o644)
	done, err := tasks.Advance(ctx, task.AdvanceRequest{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(done.Task.Branch, done.Task.ArtifactsSummary)

	_ = os.RemoveAll(dir)
	// Output: main lexer.go: added, +1 -0
}
