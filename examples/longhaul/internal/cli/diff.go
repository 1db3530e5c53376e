package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

type diffCmd struct {
	named
	Step string `placeholder:"ID" help:"Show this step, closed or current, whatever waits."`
}

// Run prints the patch alone on standard output, so that git apply can read it.
func (c diffCmd) Run(ctx context.Context, a *app) error {
	host, err := a.open()
	if err != nil {
		return err
	}
	current, err := host.Tasks.Get(ctx, c.ID)
	if err != nil {
		return err
	}
	req := task.DiffRequest{TaskID: c.ID, StepID: c.Step, Patch: a.stdout}
	if c.Step == "" {
		req.RequestID = waitingChange(current.Task)
	}
	if err := drawWaitingGrounds(ctx, a.stderr, host.Tasks.Reader(), current.Task, req.RequestID); err != nil {
		return err
	}
	var held strings.Builder
	if _, onTerminal := terminalWidth(a.stdout); onTerminal {
		req.Patch = &held
	}
	res, err := host.Tasks.Reader().Diff(ctx, req)
	a.warn(res.Warnings)
	if err != nil {
		return err
	}
	fmt.Fprint(a.stdout, text.Printable(held.String()))
	for _, path := range slices.Sorted(maps.Keys(res.Cautions)) {
		a.warn([]string{path + " " + res.Cautions[path]})
	}
	if len(res.Changes) == 0 {
		fmt.Fprintln(a.stderr, "No file has changed in this step.")
	}
	return nil
}

// waitingChange returns the id of the oldest request that is about files, or "".
func waitingChange(t task.Task) string {
	for _, need := range t.Needs() {
		if need.Kind == task.NeedGate || need.Kind == task.NeedDoubt || need.Kind == task.NeedProtect {
			return need.Request.ID
		}
	}
	return ""
}
