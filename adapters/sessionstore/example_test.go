package sessionstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/longhaul/longhaul/adapters/sessionstore"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/bridge/bridgetest"
)

// A named session outlasts the bridge that began it.
func Example() {
	dir, _ := os.MkdirTemp("", "sessions")
	var agent bridgetest.Agent
	for _, task := range []string{"remember the lexer", "recall"} {
		sessions, err := sessionstore.New(dir)
		if err != nil {
			log.Fatal(err)
		}
		restarted, _ := bridge.New(&agent, &bridge.Options{Sessions: sessions, Log: sessions.Log()})
		res, _ := restarted.Call(context.Background(), bridge.Request{Task: task, Session: "review"})
		fmt.Println(res.Output)
	}

	_ = os.RemoveAll(dir)
	// Output:
	// noted
	// I recall: the lexer.
}
