package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/longhaul/longhaul/adapters/sandbox"
	"github.com/longhaul/longhaul/task"
)

type doctorCmd struct {
	JSON bool `help:"Print JSON."`
}

func (c doctorCmd) Run(ctx context.Context, a *app) error {
	host, err := a.open()
	if err != nil {
		return err
	}
	findings, err := host.Tasks.Doctor(ctx)
	if err != nil {
		return err
	}
	if all, err := host.Tasks.Reader().List(ctx); err == nil && len(all) == 0 {
		findings = append(findings, task.Finding{Message: "it has no tasks; if you expected some, check --root and --store"})
	}
	unconfined := sandbox.Probe(ctx)
	if unconfined != nil && a.Sandbox {
		findings = append(findings, task.Finding{Fault: true, Message: "--sandbox is set, so no check can run: " + unconfined.Error()})
	}
	healthy := !slices.ContainsFunc(findings, func(f task.Finding) bool { return f.Fault })
	if c.JSON {
		err = printJSON(a.console, struct {
			OK       bool           `json:"ok"`
			Findings []task.Finding `json:"findings"`
			Sandbox  bool           `json:"sandbox_works"`
		}{healthy, append([]task.Finding{}, findings...), unconfined == nil})
	} else {
		if unconfined == nil {
			a.printf("The sandbox works on this machine.")
		} else if !a.Sandbox {
			a.printf("The sandbox cannot work on this machine: %v.", unconfined)
		}
		a.drawFindings(findings, healthy)
	}
	if err == nil && !healthy {
		return failure
	}
	return err
}

func (a *app) drawFindings(findings []task.Finding, healthy bool) {
	for _, f := range findings {
		severity := "note"
		if f.Fault {
			severity = "fault"
		}
		a.printf("%s: %s: %s", severity, cmp.Or(f.TaskID, "pool"), f.Message)
	}
	if root, _ := a.root(); healthy { // the pool has been opened, so it has a root
		a.printf("No fault in %s.", root)
	}
}
