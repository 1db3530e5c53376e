package hermes_test

import (
	"context"
	"fmt"
	"os"

	"github.com/longhaul/longhaul/adapters/hermes"
	"github.com/longhaul/longhaul/adapters/sessionstore"
	"github.com/longhaul/longhaul/bridge"
)

// A named session is kept in a directory, so it outlasts the host.
//
//nolint:ineffassign,wastedassign // the manual shows these calls without their checks of errors
func Example_sessions() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "sessions")

	agent, err := hermes.New(nil)
	sessions, err := sessionstore.New(dir)
	b, err := bridge.New(agent, &bridge.Options{Sessions: sessions, Log: sessions.Log()})
	res, err := b.Call(ctx, bridge.Request{Task: "Is the build green?", Session: "ops"})

	fmt.Println(res.Output, err)
	_ = os.RemoveAll(dir)
	// Output: A scripted answer. <nil>
}
