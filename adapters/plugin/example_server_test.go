package plugin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// ownTasksOnly gives each user the tasks whose ids start with their name, which has no "_" in it.
func ownTasksOnly(_ context.Context, a plugin.Access) error {
	if strings.HasPrefix(a.TaskID, a.Profile+"_") || a.TaskID == "" && a.ReadOnly {
		return nil
	}
	return errors.New("you may use only tasks whose ids start with " + a.Profile + "_")
}

// A server has one plugin, and names the user and the conversation in each request.
func ExamplePlugin_For() {
	ctx := context.Background()
	tasks, _ := task.NewService(memstore.New(), &tasktest.Workspace{}, &tasktest.Runner{}, nil)
	shared, _ := plugin.New(&plugin.Options{Tasks: tasks, Authorize: ownTasksOnly})

	call := func(user, chat, tool, arguments string) plugin.Result {
		p, err := shared.For(task.Caller{Profile: user, Session: chat})
		if err != nil {
			log.Fatal(err)
		}
		return p.Call(ctx, tool, json.RawMessage(arguments), nil)
	}

	call("ada", "chat-1", "sag_task_create", `{"sag_task_id": "ada_parser", "name": "Parser", "phases": [
		{"id": "build", "name": "Build", "steps": [{"id": "lexer", "name": "Lexer"}]}]}`)
	fmt.Println(call("ada", "chat-1", "sag_task_status", `{}`).OK)
	fmt.Println(call("ada", "chat-2", "sag_task_status", `{}`).Err)
	fmt.Println(call("bob", "chat-1", "sag_task_status", `{"sag_task_id": "ada_parser"}`).Err)
	fmt.Println(call("bob", "chat-1", "sag_task_list", `{}`))
	// Output:
	// true
	// this session has no active task; name one, select one with resume, or create one
	// you may use only tasks whose ids start with bob_
	// {"ok":true,"tasks":[]}
}
