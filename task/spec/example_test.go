package spec_test

import (
	"fmt"
	"log"

	"github.com/longhaul/longhaul/task/spec"
)

// A task is defined as phases of steps. An edit that asks less of the work needs a person's approval.
func Example() {
	lexer := spec.Step{ID: "lexer", Name: "Lexer", Verification: spec.Verification{Commands: []string{"go vet", "go test"}}}
	if err := spec.ValidatePhases([]spec.Phase{{ID: "build", Name: "Build", Steps: []spec.Step{lexer}}}); err != nil {
		log.Fatal(err)
	}

	stricter, looser := lexer, lexer
	stricter.Verification.Commands = []string{"go vet", "go test", "go test -race"}
	looser.Verification.Commands = []string{"go vet"}
	fmt.Println("adding a check needs approval:", len(spec.StepEdits(lexer, stricter).Loosening()) > 0)
	fmt.Println("dropping a check needs approval:", len(spec.StepEdits(lexer, looser).Loosening()) > 0)
	// Output:
	// adding a check needs approval: false
	// dropping a check needs approval: true
}
