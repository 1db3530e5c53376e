package plugin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// The model asks for approval, and the person's answer is the one that counts.
func Example() {
	ctx := context.Background()
	tasks, _ := task.NewService(memstore.New(), &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	p, err := plugin.New(&plugin.Options{
		Tasks: tasks,
		Approver: func(_ context.Context, q plugin.Question) (plugin.Answer, error) {
			fmt.Println("The host asks:", q.Question)
			return plugin.Answer{Verdict: task.RequestChanges, Comment: "Handle tabs too."}, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	p.Call(ctx, "sag_task_create", json.RawMessage(`{"sag_task_id": "parser", "name": "Parser", "phases": [
		{"id": "build", "name": "Build", "steps": [{"id": "lexer", "name": "Lexer", "gate": {"id": "ship", "question": "Ship it?"}}]}]}`), nil)
	p.Call(ctx, "sag_task_approve", json.RawMessage(`{"gate_id": "ship", "decision": "Approve"}`), nil)

	res, _ := tasks.Get(ctx, "parser")
	fmt.Println(res.Task.Status, res.Task.Work.Feedback.Comment)
	// Output:
	// The host asks: Ship it?
	// active Handle tabs too.
}
