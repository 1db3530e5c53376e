package doubt_test

import (
	"fmt"

	"github.com/longhaul/longhaul/task/doubt"
)

func ExampleGrounds_Lines() {
	grounds := doubt.Grounds{
		Request:    "Raise the price of tea",
		Held:       []doubt.Doubt{{Kind: doubt.Unconfirmed, Message: "nothing shows that it does what was asked"}},
		Assessment: doubt.Assessment{NewTests: doubt.DoNotBite, Account: "Tea now costs 4."},
	}
	for _, line := range grounds.Lines() {
		fmt.Println(line)
	}
	// Output:
	// Asked: Raise the price of tea
	// Doubt (unconfirmed): nothing shows that it does what was asked
	// New tests do not bite: they also pass on the old code.
	// The agent says: Tea now costs 4.
}
