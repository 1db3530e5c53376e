package check_test

import (
	"context"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/task/check"
)

// cannedRunner stands in for a real runner, such as that of adapters/shell.
type cannedRunner struct{}

func (cannedRunner) Run(_ context.Context, c check.Command) (check.Exit, error) {
	if c.Script == "make lint" {
		fmt.Fprintln(c.Stderr, "lexer.go:7: unused variable")
		return check.Exit{Code: 2}, nil
	}
	return check.Exit{}, nil
}

// A proof holds the results of a step's checks, and passes only if they do.
func Example() {
	var proof check.Proof
	for _, script := range []string{"make test", "make lint"} {
		result, _, err := check.Capture(context.Background(), cannedRunner{}, check.Command{Script: script}, nil)
		if err != nil {
			log.Fatal(err)
		}
		proof.Results = append(proof.Results, result)
	}

	fmt.Println("passed:", proof.Passed())
	failure := check.FirstFailure(proof.Results)
	fmt.Println(failure)
	fmt.Print(failure.Stderr)
	// Output:
	// passed: false
	// `make lint` exited 2
	// lexer.go:7: unused variable
}
