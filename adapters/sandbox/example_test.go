package sandbox_test

import (
	"fmt"

	"github.com/longhaul/longhaul/adapters/sandbox"
	"github.com/longhaul/longhaul/adapters/shell"
	"github.com/longhaul/longhaul/task"
)

// Give a Runner to task.NewService. With Otherwise, it confines only the tasks whose policy asks for that.
func Example() {
	always := sandbox.New(&sandbox.Options{Allow: task.Sandbox{Env: []string{"CI"}}})
	onDemand := sandbox.New(&sandbox.Options{Otherwise: shell.New(nil)})

	plain, demanding := task.Command{}, task.Command{Sandbox: &task.Sandbox{}}
	fmt.Println(always.Confines(plain), onDemand.Confines(plain), onDemand.Confines(demanding))
	// Output: true false true
}
