package cli

import (
	"context"
	"strings"
	"time"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

type listCmd struct {
	JSON bool `help:"Print the result of sag_task_list."`
}

func (c listCmd) Run(ctx context.Context, a *app) error {
	if c.JSON {
		return a.printCall(ctx, "sag_task_list", nil, plugin.CallOptions{Watching: true})
	}
	host, err := a.open()
	if err != nil {
		return err
	}
	tasks, err := host.Tasks.Reader().List(ctx)
	if err != nil {
		return err
	}
	if len(tasks) == 0 {
		a.printf("There are no tasks yet. Make one with: %s", a.commandLine("create", "FILE"))
		return nil
	}
	active, err := host.Tasks.ActiveID(ctx)
	if err != nil {
		a.warn([]string{err.Error()})
	}
	rows := [][]string{{"", "TASK", "STATUS", "NEEDS", "AT", "NAME"}}
	if a.Store != "" {
		rows[0] = append(rows[0], "HELD BY")
	}
	for _, t := range tasks {
		row := []string{"", t.ID, string(t.Status), describeNeeds(t), text.Brief(t.Phase+" / "+t.Step, 60), text.Brief(t.Name, 80)}
		if t.Status == task.Unreadable {
			row[4], row[5] = "", t.Problem
		}
		if !t.Status.Finished() {
			row = append(row, t.Holder)
		}
		if t.ID == active {
			row[0] = "*"
		}
		a.warn(t.Warnings)
		rows = append(rows, row)
	}
	a.table("", rows)
	return nil
}

// describeNeeds returns "gate for 3h", or the tasks that one waits for.
func describeNeeds(t task.Listing) string {
	var needs []string
	for _, need := range t.Needs {
		needs = append(needs, strings.TrimSuffix(string(need.Kind)+" for "+waited(need.Since), " for "))
	}
	if t.Landed {
		return "nothing: landed"
	}
	if len(needs) == 0 && len(t.Waiting) > 0 {
		return "task " + text.List(t.Waiting, 2)
	}
	return strings.Join(needs, ", ")
}

// waited is empty if that is not known, as for a task that cannot be read.
func waited(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return text.Age(time.Since(since))
}
