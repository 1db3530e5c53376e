package codingagent_test

import (
	"context"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/adapters/codingagent"
	"github.com/longhaul/longhaul/bridge"
)

func Example() {
	agent, err := codingagent.New(codingagent.Codex, &codingagent.Options{Bin: "testdata/bin/codex"})
	if err != nil {
		log.Fatal(err)
	}
	reviewer, _ := bridge.New(agent, nil)

	res, err := reviewer.Call(context.Background(), bridge.Request{Task: "Review the lexer."})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Output, res.Usage.Total)
	// Output: A scripted answer. 1050
}
