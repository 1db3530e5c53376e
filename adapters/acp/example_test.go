package acp_test

import (
	"context"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/adapters/acp"
	"github.com/longhaul/longhaul/bridge"
)

// This agent may read files, and is denied all else that it asks for.
func Example() {
	agent, err := acp.New([]string{"my-agent", "--acp"}, &acp.Options{
		Allow: func(_ context.Context, p acp.Permission) bool { return p.Kind == "read" },
	})
	if err != nil {
		log.Fatal(err)
	}
	reviewer, _ := bridge.New(agent, nil)

	res, err := reviewer.Call(context.Background(), bridge.Request{Task: "Review the lexer."})
	fmt.Println(res.Output, err)
	// Output: A scripted answer. <nil>
}
