package local_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/plugin"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "pool")

	host, err := local.Open(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	tools, _ := host.Tools(plugin.Anthropic) // or MCP, OpenAI, Gemini
	result := host.Call(ctx, "sag_task_create", json.RawMessage(`{
		"sag_task_id": "parser", "name": "Parser",
		"phases": [{"id": "build", "name": "Build", "steps": [{"id": "lexer", "name": "Write the lexer",
			"verification": {"commands": ["go test ./..."]}}]}]}`), nil)
	block, _ := host.Context(ctx, plugin.Turn{Session: "chat-1"})
	fmt.Println(tools[0].Name, result.OK, strings.Split(block, "\n")[0])

	_ = os.RemoveAll(dir)
	// Output: sag_task_create true [SagTask] task=parser status=active phase=build step=lexer verify=pending
}
