package plan_test

import (
	"fmt"
	"log"

	"github.com/longhaul/longhaul/task/plan"
)

// A subtask becomes ready once those that it depends on are settled.
func Example() {
	subtasks := []plan.Subtask{
		{ID: "lexer", Title: "Write the lexer"},
		{ID: "parser", Title: "Write the parser", DependsOn: []string{"lexer"}},
	}
	if err := plan.Admit(nil, subtasks); err != nil {
		log.Fatal(err)
	}
	p := plan.Plan{Subtasks: subtasks}
	for _, s := range p.Ready() {
		fmt.Println("ready at first:", s.Title)
	}

	p.Subtasks[0].Status = plan.SubtaskDone
	for _, s := range p.Ready() {
		fmt.Println("ready next:", s.Title)
	}
	// Output:
	// ready at first: Write the lexer
	// ready next: Write the parser
}
