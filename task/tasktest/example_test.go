package tasktest_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// The test sets the time, says how checks go, and reads what was committed.
func Example() {
	ctx := context.Background()
	var (
		clock     tasktest.Clock
		runner    tasktest.Runner
		workspace tasktest.Workspace
	)
	tasks, _ := task.NewService(memstore.New(), &workspace, &runner, &task.Options{Clock: &clock})
	_, _ = tasks.Create(ctx, task.CreateRequest{ID: "parser", Name: "Parser", Phases: []task.Phase{{
		ID: "build", Name: "Build", Steps: []task.Step{
			{ID: "lexer", Name: "Lexer", Verification: task.Verification{Commands: []string{"make test"}}},
		},
	}}})

	workspace.Repo("parser").Write("lexer.go", "package parser")
	runner.On("make test", tasktest.Reply{ExitCode: 2}, tasktest.Reply{})
	for range 2 {
		run, _ := tasks.Verify(ctx, task.VerifyRequest{})
		fmt.Println("passed:", run.Proof.Passed())
	}

	clock.Advance(48 * time.Hour)
	done, err := tasks.Advance(ctx, task.AdvanceRequest{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(done.Closed.At.Format(time.DateOnly), workspace.Repo("parser").Committed()["lexer.go"])
	// Output:
	// passed: false
	// passed: true
	// 2030-01-03 package parser
}
