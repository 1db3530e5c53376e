package policyfile_test

import (
	"fmt"

	"github.com/longhaul/longhaul/adapters/policyfile"
)

// A key that would have no effect is refused, with its line.
func Example() {
	file, _ := policyfile.Parse([]byte("verification:\n  commands: [go test ./...]\n"))
	fmt.Println(file.Policy.Verification.Commands)

	_, err := policyfile.Parse([]byte("verification:\n  commands: [go test ./...]\n  protcet: [acceptance/]\n"))
	fmt.Println(err)
	// Output:
	// [go test ./...]
	// .longhaul.yaml: line 3: verification.protcet: there is no such key; did you mean protect?
}
