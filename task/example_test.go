package task_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// A pass counts only for the content that was checked.
func Example() {
	ctx := context.Background()
	var workspace tasktest.Workspace
	var runner tasktest.Runner
	runner.On("go test ./...", tasktest.Reply{Stdout: "ok"})
	tasks, err := task.NewService(memstore.New(), &workspace, &runner, nil)
	if err != nil {
		log.Fatal(err)
	}
	_, err = tasks.Create(ctx, task.CreateRequest{ID: "parser", Name: "Parser", Phases: []task.Phase{{
		ID: "build", Name: "Build", Steps: []task.Step{
			{ID: "lexer", Name: "Lexer", Verification: task.Verification{Commands: []string{"go test ./..."}}},
		},
	}}})
	if err != nil {
		log.Fatal(err)
	}

	files := workspace.Repo("parser")
	files.Write("lexer.go", "package parser")
	run, _ := tasks.Verify(ctx, task.VerifyRequest{})
	fmt.Println("passed:", run.Proof.Passed())

	files.Write("lexer.go", "package parser // edited since")
	_, err = tasks.Advance(ctx, task.AdvanceRequest{})
	fmt.Println(errors.Is(err, task.ErrBlocked), err)

	files.Write("lexer.go", "package parser")
	done, _ := tasks.Advance(ctx, task.AdvanceRequest{})
	fmt.Println(done.Closed.Outcome, done.Task.Status)
	// Output:
	// passed: true
	// true step lexer cannot close: files changed after the checks passed; verify again
	// proven completed
}
