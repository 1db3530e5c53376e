package hermes_test

import (
	"context"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/adapters/hermes"
	"github.com/longhaul/longhaul/bridge"
)

func Example() {
	agent, err := hermes.New(&hermes.Options{Profile: "reviewer"})
	if err != nil {
		log.Fatal(err)
	}
	reviewer, _ := bridge.New(agent, nil)

	res, err := reviewer.Call(context.Background(), bridge.Request{Task: "Review the lexer."})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Output)
	// Output: A scripted answer.
}
