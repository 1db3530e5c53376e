package doubt_test

import (
	"fmt"

	"github.com/longhaul/longhaul/task/doubt"
)

// Of the doubts about a step, only some keep it open. The agent is asked to clear those that a change of files can.
func ExampleHolding() {
	doubts := []doubt.Doubt{
		doubt.OldTestsFail([]string{"price_test.go"}, "`go test ./...` exited 1", "--- FAIL: TestDiscount"),
		doubt.NotConfirmed("the reviewer gave no verdict"),
		{Kind: doubt.Flaky, Message: "the checks passed in 1 of 2 runs on this same content"},
	}
	for _, d := range doubt.Holding(doubts) {
		fmt.Printf("%s: the agent can clear it: %t\n", d.Kind, d.Kind.Fixable())
	}
	// Output:
	// tests_changed: the agent can clear it: true
	// unconfirmed: the agent can clear it: false
}
