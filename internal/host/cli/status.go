package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
)

type listCmd struct {
	JSON bool `help:"Print the result of sag_task_list."`
}

func (c listCmd) Run(ctx context.Context, a *app) error {
	if c.JSON {
		return a.printCall(ctx, "sag_task_list", nil)
	}
	host, err := a.open()
	if err != nil {
		return err
	}
	tasks, err := host.Tasks.List(ctx)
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
	rows := [][]string{{"", "TASK", "STATUS", "AT", "NAME"}}
	if a.Store != "" {
		rows[0] = append(rows[0], "HELD BY")
	}
	for _, t := range tasks {
		row := []string{"", t.ID, string(t.Status), text.Brief(t.Phase+" / "+t.Step, 60), text.Brief(t.Name, 80)}
		if t.Status == task.Unreadable {
			row[3], row[4] = "", t.Problem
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

type statusCmd struct {
	ID   string `arg:"" optional:"" help:"The task. Default: the active one."`
	JSON bool   `help:"Print the verbose result of sag_task_status."`
}

func (c statusCmd) Run(ctx context.Context, a *app) error {
	if c.JSON {
		arguments, _ := json.Marshal(struct { // plain values always encode
			ID      string `json:"sag_task_id"`
			Verbose bool   `json:"verbose"`
		}{c.ID, true})
		return a.printCall(ctx, "sag_task_status", arguments)
	}
	host, err := a.open()
	if err != nil {
		return err
	}
	res, err := host.Tasks.Status(ctx, c.ID)
	if a.warn(res.Warnings); err != nil {
		return err
	}
	t := res.Task
	a.printf("%s: %s (%s)", t.ID, t.Name, t.Status)
	a.printf("%s", strings.TrimSuffix(whereabouts(res.Result)+" on "+t.Branch, " on "))
	if t.Pause != nil && t.Pause.Reason != "" {
		a.printf("Paused because: %s", t.Pause.Reason)
	}
	a.drawSteps(res)
	if d := t.Work.Feedback; d != nil && !t.Status.Finished() {
		a.printf("\n%s on %s from %s: %s", d.Verdict, d.GateID, d.By, cmp.Or(d.Comment, "no comment"))
	}
	if files := t.ByProducts(); len(files) > 0 {
		a.printf("\nWritten by checks, and left out of commits: %s", text.List(files, 10))
	}
	if len(res.Blockers) > 0 {
		a.printf("\nBlocked by")
		var rows [][]string
		for _, b := range res.Blockers {
			rows = append(rows, []string{string(b.Kind), b.Message})
		}
		a.table("  ", rows)
	}
	if res.Away && len(t.Requests) > 0 && t.Published.Commit != "" {
		// Reading the log fetches the work, for the diff below.
		if _, err := host.Tasks.Log(ctx, task.LogRequest{TaskID: t.ID, Limit: 1}); err != nil {
			a.warn([]string{err.Error()})
		} else {
			res.Fingerprint = t.Published.Fingerprint
		}
	}
	for _, r := range t.Requests {
		if res.Away && r.Fingerprint != "" && r.Fingerprint != res.Fingerprint {
			res.Fingerprint = "" // what was asked about has not been published
		}
		a.drawRequest(res, r)
	}
	if b := t.Work.Method.Brainstorm; b.Choice == nil && len(b.Options) > 0 && !t.Status.Finished() {
		a.printf("\nWaiting for you to choose")
		for i, o := range b.Options {
			a.printf("  %d. %s", i+1, strings.TrimSuffix(o.Title+": "+o.Description, ": "))
		}
		a.printf("  Choose: %s", a.commandLine("choose", t.ID, "N"))
	}
	return nil
}

func whereabouts(res task.Result) string {
	switch t := res.Task; {
	case !res.Away:
		return res.Dir
	case t.Holder != "" && !t.Status.Finished():
		return "Held by machine " + t.Holder + ","
	case t.Published.Commit != "":
		return "Published at " + short(t.Published.Commit)
	}
	return "Not published by the machine that has its files,"
}

func (a *app) drawSteps(res task.StatusResult) {
	t, reached := res.Task, false
	for _, phase := range t.Phases {
		a.printf("\n%s", phase.Name)
		var rows [][]string
		for i, step := range phase.Steps {
			branch, mark, detail := "├─", "✓", describeClosure(t, step.ID)
			if i == len(phase.Steps)-1 {
				branch = "└─"
			}
			switch current := phase.ID == t.PhaseID && step.ID == t.StepID; {
			case reached || t.Step().ID == "":
				mark, detail = "·", describeStep(step, "")
			case current && t.Status != task.Completed:
				mark, detail, reached = "▶", describeStep(step, res.TDDPhase()), true
			}
			rows = append(rows, []string{branch + " " + mark + " " + step.ID, text.Brief(step.Name, 60), detail})
			if mark == "▶" {
				for _, s := range t.Work.Plan.All() {
					rows = append(rows, []string{"│ ↳ " + s.ID, text.Brief(s.Title, 60), string(s.Status)})
				}
			}
		}
		a.table("", rows)
	}
}

func describeClosure(t task.Task, stepID string) string {
	for _, c := range slices.Backward(t.Closures) {
		if c.StepID != stepID {
			continue
		}
		switch closed := fmt.Sprintf("%.7s %s", c.Commit, c.Outcome); {
		case c.Outcome == task.Waived:
			return closed + " by " + c.Who() + ": " + text.Brief(c.Reason, 80)
		case c.By != "":
			return closed + ", approved by " + c.Who()
		default:
			return closed
		}
	}
	return "closed outside Longhaul"
}

func describeStep(step task.Step, tdd methodology.TDDPhase) string {
	var parts []string
	if kind := step.Methodology.Kind(); kind != methodology.None {
		parts = append(parts, strings.TrimSpace(string(kind)+" "+string(tdd)))
	}
	if n := len(step.Verification.Commands); n > 0 {
		parts = append(parts, text.Count(n, "check"))
	}
	if step.Gate != nil {
		parts = append(parts, "gate "+step.Gate.ID)
	}
	return strings.Join(parts, ", ")
}

func (a *app) drawRequest(res task.StatusResult, r task.Request) {
	a.printf("\nWaiting for you: %s", r.ID)
	if len(r.Edits) > 0 {
		r.Question = "Allow this amendment?" // the edits follow in full
	}
	if r.Question != "" {
		a.printf("  %s", r.Question)
	}
	if len(r.Choices) > 0 {
		a.printf("  Choices: %s", strings.Join(r.Choices, " | "))
	}
	for _, edit := range r.Edits {
		a.printf("  - %s", edit)
	}
	if r.Summary != "" {
		a.printf("  %s since the step began", r.Summary)
	}
	var rows [][]string
	for _, c := range r.Changes {
		rows = append(rows, []string{c.Path, c.Describe()})
	}
	a.table("    ", rows)
	if r.Fingerprint != "" && res.Fingerprint != "" && r.Fingerprint != res.Fingerprint {
		a.printf("  Files have changed since this was asked. It cannot be approved until the agent advances again.")
		return
	}
	if r.Kind != task.RequestAmend && res.Fingerprint != "" && res.Task.Work.Base != "" {
		diff := func(base string) string {
			return text.ShellLine("git", "-C", res.Dir, "diff", short(base), short(res.Fingerprint))
		}
		a.printf("  This step: %s", diff(res.Task.Work.Base))
		if closed := res.Task.Closures; len(closed) > 0 {
			a.printf("  All steps: %s", diff(closed[0].Base))
		}
	}
	a.printf("  Approve:   %s", a.approveLine(res.Task.ID, r))
	a.printf("  Send back: %s", a.commandLine("approve", res.Task.ID, r.ID, "--decision", "request-changes", "--comment", "TEXT"))
}
