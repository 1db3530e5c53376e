package metrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/metrics"
	"github.com/longhaul/longhaul/task/tasktest"
)

func Example() {
	ctx := context.Background()
	var runner tasktest.Runner
	runner.On("go test -cover",
		tasktest.Reply{ExitCode: 1, Stdout: "coverage: 61.5% of statements"},
		tasktest.Reply{ExitCode: 1, Stdout: "coverage: 70.0% of statements"},
		tasktest.Reply{Stdout: "coverage: 84.0% of statements"})
	tasks, _ := task.NewService(memstore.New(), &tasktest.Workspace{}, &runner, nil)
	_, _ = tasks.Create(ctx, task.CreateRequest{ID: "parser", Name: "Parser", Phases: []task.Phase{{
		ID: "build", Name: "Build", Steps: []task.Step{
			{ID: "lexer", Name: "Lexer", Verification: task.Verification{Commands: []string{"go test -cover"}}},
		},
	}}})
	for range 3 {
		_, _ = tasks.Verify(ctx, task.VerifyRequest{})
	}

	report, err := tasks.Metrics(ctx, "parser", metrics.Step)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verification.PassRate, report.Coverage.History, report.Coverage.Trend)
	// Output: 0.33 [61.5 70 84] improving
}
