package evidence_test

import (
	"context"
	"fmt"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/tasktest"
)

func ExampleAudit() {
	ctx, workspace, runner := context.Background(), &tasktest.Workspace{}, &tasktest.Runner{}
	runner.On("go test ./...")
	shop := workspace.Workdir("/shop")
	base := shop.Commit("Start\n")

	// One commit closes a task's step, and a colleague makes the next.
	tasks, _ := task.NewService(memstore.New(), workspace, runner, nil)
	step := task.Step{ID: "cart", Name: "Add a cart", Verification: task.Verification{Commands: []string{"go test ./..."}}}
	_, _ = tasks.Create(ctx,
		task.CreateRequest{ID: "t", Name: "T", Workdir: "/shop", Phases: []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{step}}}})
	shop.Write("cart.go", "package shop")
	_, _ = tasks.Verify(ctx, task.VerifyRequest{})
	_, _ = tasks.Advance(ctx, task.AdvanceRequest{CommitMessage: "Add a cart"})
	shop.Write("cart.go", "package shop // untested")
	shop.Commit("Quick fix\n")

	// For a real repository, use gitrepo.OpenHistory.
	report, _ := evidence.Audit(ctx, shop.History(runner), base, "main", &evidence.Options{Rerun: true})
	for _, f := range report.Findings {
		fmt.Println(f.Class, f.Subject, f.PassedAgain, f.Faults)
	}
	// Output:
	// proven Add a cart true []
	// foreign Quick fix false [no record covers it]
}
