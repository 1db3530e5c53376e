package bridgetest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
)

func Example() {
	agent := &bridgetest.Agent{Do: func(context.Context, bridge.Call) (string, error) { return "Looks good.", nil }}
	reviewer, _ := bridge.New(agent, nil)

	res, err := reviewer.Call(context.Background(), bridge.Request{Task: "Review the lexer."})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(agent.Calls()[0].Task, res.Output)
	// Output: Review the lexer. Looks good.
}
