package workflow_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/longhaul/longhaul/workflow"
)

func Example() {
	project := fstest.MapFS{"TODO.md": {Data: []byte("- [ ] Parse dates\n")}}
	flow, err := workflow.New(project, nil)
	if err != nil {
		log.Fatal(err)
	}
	trackers, _ := flow.Trackers(context.Background())
	fmt.Println(trackers)

	var session workflow.Session
	flow.BeginTurn(&session)
	flow.BeginTurn(&session)
	session.Wrote("dates.go")
	fmt.Println(flow.Reminder(&session))
	// Output:
	// ## Project tracker: TODO.md
	// <tracker>
	// - [ ] Parse dates
	// </tracker>
	// Reminder: files have changed, but TODO.md has not. If that work finished or revealed an item, update it.
}
