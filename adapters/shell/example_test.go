package shell_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/longhaul/longhaul/adapters/shell"
	"github.com/longhaul/longhaul/task"
)

// A command that fails is an exit status, and no error.
func Example() {
	runner := shell.New(&shell.Options{Env: []string{"TARGET=lexer"}})
	exit, err := runner.Run(context.Background(), task.Command{
		Script: `echo "testing $TARGET"; exit 3`, Root: os.TempDir(), Timeout: time.Minute,
		Stdout: os.Stdout, Stderr: os.Stderr,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(exit.Code, exit.TimedOut)
	// Output:
	// testing lexer
	// 3 false
}
