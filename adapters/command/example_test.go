package command_test

import (
	"context"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/adapters/command"
	"github.com/longhaul/longhaul/bridge"
)

func Example() {
	agent, err := command.New([]string{"tr", "a-z", "A-Z"}, nil)
	if err != nil {
		log.Fatal(err)
	}
	shouter, _ := bridge.New(agent, nil)

	res, err := shouter.Call(context.Background(), bridge.Request{Task: "Review the lexer."})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Output)
	// Output: REVIEW THE LEXER.
}
