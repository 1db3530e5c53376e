package longhaul_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/task"
)

// A step closes once its check has passed and a person has opened its gate.
func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "pool")
	host, err := local.Open(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	created, err := host.Tasks.Create(ctx, task.CreateRequest{ID: "notes", Name: "Release notes", Phases: []task.Phase{{
		ID: "write", Name: "Write", Steps: []task.Step{{
			ID: "draft", Name: "Draft NOTES.md",
			Verification: task.Verification{Commands: []string{"test -s NOTES.md"}},
			Gate:         &task.Gate{ID: "publish", Question: "Are the notes ready?"},
		}},
	}}})
	if err != nil {
		log.Fatal(err)
	}

	// The model's side: it works, verifies and tries to advance.
	_ = os.WriteFile(filepath.Join(created.Dir, "NOTES.md"), []byte("All new.\n"), 0o644)
	fmt.Println("verified:", host.Call(ctx, "sag_task_verify", nil, nil).OK)
	fmt.Println("advanced:", host.Call(ctx, "sag_task_advance", nil, nil).OK)

	// The person's side.
	done, err := host.Tasks.Decide(ctx, task.DecideRequest{GateID: "publish", Verdict: task.Approve, Actor: task.Actor{By: "user", Via: "dialog"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(done.Closed.Outcome, done.Task.Status)

	_ = os.RemoveAll(dir)
	// Output:
	// verified: true
	// advanced: false
	// proven completed
}
