// Quickstart takes a small Go module through a failing check, a fix, a gate and
// completion, with real git and a real go test, in a temporary directory.
//
// No model is involved: both the agent and the person are scripted.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/task"
)

const definition = `{
	"sag_task_id": "leap", "name": "Leap years",
	"phases": [{"id": "build", "name": "Build", "steps": [
		{"id": "rule", "name": "Implement the leap year rule",
		 "verification": {"commands": ["go test ./..."]},
		 "gate": {"id": "ship", "question": "Is the rule ready to ship?"}}
	]}]
}`

const (
	goMod = "module leap\n\ngo 1.22\n"
	test  = `package leap

import "testing"

func TestIs(t *testing.T) {
	for year, want := range map[int]bool{2023: false, 2024: true, 1900: false, 2000: true} {
		if Is(year) != want {
			t.Errorf("Is(%d) = %t", year, !want)
		}
	}
}
`
	wrong = "package leap\n\nfunc Is(y int) bool { return y%4 == 0 }\n"
	right = "package leap\n\nfunc Is(y int) bool { return y%4 == 0 && (y%100 != 0 || y%400 == 0) }\n"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	pool, err := os.MkdirTemp("", "longhaul-quickstart-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(pool)
	host, err := local.Open(pool, nil)
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "The agent and the person here are scripted. Git and go test are real.")
	agent := scriptedAgent{host: host, dir: filepath.Join(pool, "leap"), out: out}
	agent.call(ctx, "sag_task_create", definition)
	agent.write("go.mod", goMod)
	agent.write("leap_test.go", test)
	agent.write("leap.go", wrong)
	agent.call(ctx, "sag_task_verify", `{}`)  // fails: 1900 was no leap year
	agent.call(ctx, "sag_task_advance", `{}`) // refused
	agent.write("leap.go", right)
	agent.call(ctx, "sag_task_verify", `{}`)
	agent.call(ctx, "sag_task_advance", `{"commit_message": "Add the leap year rule"}`) // asks the gate
	agent.call(ctx, "sag_task_approve", `{"gate_id": "ship", "decision": "Approve"}`)   // forbidden
	if agent.err != nil {
		return agent.err
	}

	// Decisions are the host's calls. The model has no tool for them.
	fmt.Fprintln(out, "\nperson: approves gate ship")
	done, err := host.Tasks.Decide(ctx, task.DecideRequest{
		GateID: "ship", Verdict: task.Approve, Actor: task.Actor{By: "scripted person", Via: "quickstart"},
	})
	if err != nil {
		return err
	}
	history, err := host.Tasks.Log(ctx, task.LogRequest{Limit: 1})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe task is %s. Its last commit says:\n\n%s", done.Task.Status, history.Commits[0].Message)
	return nil
}

// A scriptedAgent stands in for a model: it edits files and calls tools.
type scriptedAgent struct {
	host *local.Host
	dir  string
	out  io.Writer
	err  error
}

func (a *scriptedAgent) write(name, content string) {
	fmt.Fprintln(a.out, "\nagent: writes", name)
	a.err = errors.Join(a.err, os.WriteFile(filepath.Join(a.dir, name), []byte(content), 0o644))
}

func (a *scriptedAgent) call(ctx context.Context, tool, arguments string) {
	result := a.host.Call(ctx, tool, json.RawMessage(arguments), nil)
	var said struct{ Message, Code, Error string }
	a.err = errors.Join(a.err, json.Unmarshal(result.JSON, &said))
	if !result.OK {
		said.Message = "refused (" + said.Code + "): " + said.Error
	}
	fmt.Fprintf(a.out, "\nagent: calls %s\n  %s\n", tool, said.Message)
}
