package task_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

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

// newTask returns a service on fakes, with an active task of the given steps, and that task's files.
func newTask(runner task.Runner, steps ...task.Step) (*task.Service, *tasktest.Repo) {
	var workspace tasktest.Workspace
	tasks, _ := task.NewService(memstore.New(), &workspace, runner, nil)
	req := task.CreateRequest{ID: "parser", Name: "Parser", Phases: []task.Phase{{ID: "build", Name: "Build", Steps: steps}}}
	if _, err := tasks.Create(context.Background(), req); err != nil {
		log.Fatal(err)
	}
	return tasks, workspace.Repo("parser")
}

// An agent asks by advancing. A person reads what is asked, and decides.
func ExampleService_Decide() {
	ctx := context.Background()
	tasks, files := newTask(&tasktest.Runner{}, task.Step{
		ID: "api", Name: "API", Gate: &task.Gate{ID: "sign-off", Question: "Is this the API?"},
	})
	files.Write("api.go", "func Parse()\n")
	asked, _ := tasks.Advance(ctx, task.AdvanceRequest{})

	need := asked.Task.Needs()[0]
	fmt.Println(need.Message)
	_, _ = tasks.Reader().Diff(ctx, task.DiffRequest{RequestID: need.Request.ID, Patch: os.Stdout})
	res, _ := tasks.Decide(ctx, task.DecideRequest{
		GateID: need.Request.ID, Verdict: task.Approve, Actor: task.Actor{By: "maintainer", Via: "web"},
	})
	fmt.Println(res.Task.Status, "by", res.Closed.By)
	// Output:
	// Is this the API?
	// --- a/api.go
	// +++ b/api.go
	// @@ -0,0 +1,1 @@
	// +func Parse()
	// completed by maintainer
}

// Dropping a check waits for a person.
func ExampleService_Amend() {
	tasks, _ := newTask(&tasktest.Runner{}, task.Step{
		ID: "lexer", Name: "Lexer", Verification: task.Verification{Commands: []string{"go test"}},
	})
	res, _ := tasks.Amend(context.Background(), task.AmendRequest{Phases: []task.Phase{
		{ID: "build", Name: "Build", Steps: []task.Step{{ID: "lexer", Name: "Lexer"}}},
	}})
	fmt.Println(res.Task.Needs()[0].Kind, res.Task.Step().Verification.Commands)
	// Output: amend [go test]
}

// An audit can run each closed step's checks again, on that step's commit.
func ExampleService_Audit() {
	ctx := context.Background()
	var runner tasktest.Runner
	runner.On("go test", tasktest.Reply{}, tasktest.Reply{ExitCode: 1})
	tasks, _ := newTask(&runner, task.Step{ID: "lexer", Name: "Lexer", Verification: task.Verification{Commands: []string{"go test"}}})
	_, _ = tasks.Verify(ctx, task.VerifyRequest{})
	_, _ = tasks.Advance(ctx, task.AdvanceRequest{})

	record, _ := tasks.Audit(ctx, task.AuditRequest{})
	rerun, _ := tasks.Audit(ctx, task.AuditRequest{Rerun: true})
	fmt.Println(record.Sound(), rerun.Sound())
	// Output: true false
}

// A subtask can be claimed once those that it depends on are settled.
func ExampleService_Claim() {
	ctx := context.Background()
	tasks, _ := newTask(&tasktest.Runner{}, task.Step{ID: "lexer", Name: "Lexer"})
	_, _ = tasks.Plan(ctx, task.PlanRequest{Subtasks: []task.Subtask{
		{ID: "strings", Title: "Strings", DependsOn: []string{"tokens"}}, {ID: "tokens", Title: "Tokens"},
	}})
	for range 2 {
		claimed, _ := tasks.Claim(ctx, task.ClaimRequest{})
		fmt.Println(claimed.Subtask.ID)
		_, _ = tasks.UpdateSubtask(ctx, task.UpdateSubtaskRequest{SubtaskID: claimed.Subtask.ID, Status: task.SubtaskDone})
	}
	// Output:
	// tokens
	// strings
}

// A task that is paused on one machine is resumed on another, with its uncommitted work.
func ExampleService_Resume() {
	ctx := context.Background()
	store := memstore.New()
	var remote tasktest.Remote
	var laptopFiles, serverFiles tasktest.Workspace
	laptop, _ := task.NewService(store, &laptopFiles, &tasktest.Runner{},
		&task.Options{Machine: "laptop", Remote: remote.For(&laptopFiles)})
	server, _ := task.NewService(store, &serverFiles, &tasktest.Runner{},
		&task.Options{Machine: "server", Remote: remote.For(&serverFiles)})
	_, _ = laptop.Create(ctx, task.CreateRequest{ID: "parser", Name: "Parser", Phases: []task.Phase{
		{ID: "build", Name: "Build", Steps: []task.Step{{ID: "lexer", Name: "Lexer"}}},
	}})
	laptopFiles.Repo("parser").Write("lexer.go", "half done")
	_, _ = laptop.Pause(ctx, task.PauseRequest{})

	res, _ := server.Resume(ctx, "parser")
	fmt.Println(res.Task.Holder, serverFiles.Repo("parser").Files())
	// Output: server map[lexer.go:half done]
}

// A follower keeps the last Seq that it saw, and goes on from there.
func ExampleReader_Events() {
	ctx := context.Background()
	tasks, _ := newTask(&tasktest.Runner{}, task.Step{ID: "lexer", Name: "Lexer"})
	var cursor int64
	poll := func() {
		for e, err := range tasks.Reader().Events(ctx, "parser", cursor) {
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(e.Seq, e.TaskID, e.Kind)
			cursor = e.Seq
		}
	}
	poll()
	_, _ = tasks.Advance(ctx, task.AdvanceRequest{})
	poll()
	// Output:
	// 1 parser task_create
	// 2 parser step_advance
	// 3 parser task_complete
}
