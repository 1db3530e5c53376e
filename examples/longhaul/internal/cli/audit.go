package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/sandbox"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

type auditCmd struct {
	ID           string `arg:"" optional:"" help:"The task."`
	Range        string `placeholder:"BASE..TIP" help:"Check these commits of the current repository instead. It needs no pool."`
	AllowForeign bool   `help:"In a range, accept commits that have no record."`
	Rerun        bool   `help:"Also run each proven step's checks again, on a clean copy of its commit. In a range, the commits choose the commands."`
	JSON         bool   `help:"Print JSON."`
}

func (c auditCmd) Run(ctx context.Context, a *app) error {
	switch {
	case c.Range != "" && c.ID == "":
		return c.auditRange(ctx, a)
	case c.Range != "" || c.ID == "" || c.AllowForeign:
		return errors.New("give either a task's id, or --range BASE..TIP with or without --allow-foreign")
	}
	host, err := a.open()
	if err != nil {
		return err
	}
	show, stop := a.progress()
	res, err := host.Tasks.Audit(ctx, task.AuditRequest{
		TaskID: c.ID, Rerun: c.Rerun,
		Progress: func(p task.Progress) { show(p.StepID+": "+p.Command, p.Done, p.Total) },
	})
	stop()
	a.warn(res.Warnings)
	if err != nil {
		return err
	}
	if c.JSON {
		err = printJSON(a.console, struct {
			OK    bool             `json:"ok"`
			Steps []task.StepAudit `json:"steps"`
		}{res.Sound(), append([]task.StepAudit{}, res.Steps...)})
	} else {
		a.drawAudit(res)
	}
	if err == nil && !res.Sound() {
		return failure
	}
	return err
}

func (a *app) drawAudit(res task.AuditResult) {
	faults, closures := 0, map[string]*task.Closure{}
	for _, c := range res.Task.Closures {
		closures[c.StepID] = &c
	}
	for _, step := range res.Steps {
		mark, detail := "✓", describeClosure(closures[step.StepID])
		if len(step.Faults) > 0 {
			mark = "✗"
		} else if len(step.Rerun) > 0 {
			detail += "; passed again"
		}
		a.printf("%s %s  %s", mark, step.StepID, detail)
		for _, note := range step.Notes {
			a.printf("    note: %s", note)
		}
		for _, fault := range step.Faults {
			a.printf("    %s", fault)
			faults++
		}
		if i := slices.IndexFunc(step.Rerun, func(r task.CheckResult) bool { return !r.Passed() }); i >= 0 {
			a.drawOutput(step.Rerun[i].Stdout + step.Rerun[i].Stderr)
		}
	}
	a.printf("%s, %s.", text.Count(len(res.Steps), "finished step"), text.Count(faults, "fault"))
}

func (a *app) drawOutput(output string) {
	for line := range strings.Lines(text.Printable(text.Tail(output, 1000))) {
		fmt.Fprintln(a.stdout, "    | "+strings.TrimSuffix(line, "\n"))
	}
}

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
	if all, err := host.Tasks.List(ctx); err == nil && len(all) == 0 {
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
