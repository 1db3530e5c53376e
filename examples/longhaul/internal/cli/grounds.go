package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/doubt"
)

func drawGrounds(w io.Writer, indent string, g doubt.Grounds) {
	for _, line := range g.Lines() {
		fmt.Fprintln(w, indent+line)
	}
}

// closureGrounds returns the grounds on which a step closed. Only the step that completed the task shows the request.
func closureGrounds(t task.Task, c task.Closure) doubt.Grounds {
	g := doubt.Grounds{Held: c.Held, Assessment: c.Assessment}
	if t.Status == task.Completed && c.StepID == t.Closures[len(t.Closures)-1].StepID {
		g.Request = t.Request()
	}
	return g
}

// drawWaitingGrounds prints the grounds of a waiting request, if doubts hold its step.
func drawWaitingGrounds(ctx context.Context, w io.Writer, reader task.Reader, t task.Task, requestID string) error {
	i := slices.IndexFunc(t.Requests, func(r task.Request) bool { return r.ID == requestID })
	if i < 0 || len(doubt.Holding(t.Requests[i].Doubts)) == 0 {
		return nil
	}
	status, err := reader.Status(ctx, t.ID)
	if err == nil {
		drawGrounds(w, "", status.Grounds(t.Requests[i]))
	}
	return err
}

// drawDecisionCommands prints the commands that approve a request and that send the work back.
func (a *app) drawDecisionCommands(taskID string, r task.Request) {
	a.printf("  Approve:   %s", a.approveLine(taskID, r))
	if len(r.Choices) > 0 {
		a.printf("             and add --choice TEXT to pick one")
	}
	a.printf("  Send back: %s", a.commandLine("approve", taskID, r.ID, "--decision", "request-changes", "--comment", "TEXT"))
}
