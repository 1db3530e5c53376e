package local_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
)

// One host serves many users, and keeps each to their own tasks.
func ExampleOpen_manyUsers() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "pool")
	userID, chatID, message := "bob", "chat-1", "How far is Ada's parser?"
	name, arguments := "sag_task_status", json.RawMessage(`{"sag_task_id": "ada_parser"}`)

	host, err := local.Open(dir, &local.Options{Plugin: plugin.Options{
		// Each user has the tasks whose ids start with their name, which has no "_" in it.
		Authorize: func(_ context.Context, a plugin.Access) error {
			if strings.HasPrefix(a.TaskID, a.Profile+"_") || a.TaskID == "" && a.ReadOnly {
				return nil
			}
			return errors.New("you may use only tasks whose ids start with " + a.Profile + "_")
		},
	}})
	if err != nil {
		log.Fatal(err)
	}

	// In each request:
	p, err := host.For(task.Caller{Profile: userID, Session: chatID})
	if err != nil {
		log.Fatal(err)
	}
	block, _ := p.Context(ctx, plugin.Turn{Message: message})
	result := p.Call(ctx, name, arguments, nil)

	fmt.Printf("%q\n%v\n", block, result.Err)
	_ = os.RemoveAll(dir)
	// Output:
	// ""
	// you may use only tasks whose ids start with bob_
}
