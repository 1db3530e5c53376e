// Team leaves a worker alone with four tasks in a real repository. They meet a
// conflict, a rate limit and a gate, land on main, and are audited from a fresh clone.
//
// No model is involved: the agents and the person are scripted. Git and the checks are real.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/adapters/gitrepo"
	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/shell"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "longhaul-team-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	project := filepath.Join(dir, "cafe")
	if err := newProject(project); err != nil {
		return err
	}
	host, err := local.Open(filepath.Join(dir, "pool"), &local.Options{AllowWorkdirs: []string{project}})
	if err != nil {
		return err
	}
	if err := createTasks(ctx, host.Tasks, project); err != nil {
		return err
	}
	worker, err := newWorker(host.Orchestrator, out)
	if err != nil {
		return err
	}

	fmt.Fprint(out, "The agents and the person here are scripted. Git and the checks are real.\n\n")
	left, err := worker.Run(ctx)
	if err != nil {
		return err
	}
	for _, item := range left.Inbox {
		if item.RequestID == "" {
			return fmt.Errorf("task %s: %s", item.TaskID, item.Message)
		}
		fmt.Fprintf(out, "\nInbox: %s needs a %s: %s\nThe person approves.\n\n", item.TaskID, item.Kind, item.Message)
		approval := task.DecideRequest{
			TaskID: item.TaskID, GateID: item.RequestID, Verdict: task.Approve, Actor: task.Actor{By: "scripted person", Via: "demo"},
		}
		if _, err := host.Tasks.Decide(ctx, approval); err != nil {
			return err
		}
	}
	if _, err := worker.Run(ctx); err != nil {
		return err
	}
	return auditFromAClone(ctx, project, filepath.Join(dir, "clone"), out)
}

func createTasks(ctx context.Context, tasks *task.Service, project string) error {
	for _, t := range []struct {
		id, name, check string
		after           []string
		gate            *task.Gate
	}{
		{id: "tea", name: "Put tea on the menu", check: "grep -q tea menu.txt"},
		{id: "cake", name: "Put cake on the menu", check: "grep -q cake menu.txt"},
		{id: "hours", name: "Write the opening hours", check: "test -s hours.txt"},
		{
			id: "prices", name: "Price the menu", check: "grep -q cake prices.txt", after: []string{"tea", "cake"},
			gate: &task.Gate{ID: "owner", Question: "Are these prices right?"},
		},
	} {
		_, err := tasks.Create(ctx, task.CreateRequest{
			ID: t.id, Name: t.name, Workdir: project, BaseBranch: "main", After: t.after,
			Verification: task.Verification{Commands: []string{t.check}},
			Phases:       []task.Phase{{ID: "work", Name: "Work", Steps: []task.Step{{ID: "write", Name: t.name, Gate: t.gate}}}},
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func newWorker(o *orchestrate.Orchestrator, out io.Writer) (*orchestrate.Worker, error) {
	const agents = 3
	b, err := bridge.New(newScriptedAgents(), &bridge.Options{Width: agents})
	if err != nil {
		return nil, err
	}
	driver, err := orchestrate.NewDriver(o, b, &orchestrate.DriverOptions{
		Workers:  agents,
		Progress: func(p orchestrate.Progress) { fmt.Fprintf(out, "%-7s %s\n", p.TaskID, p.Message) },
	})
	if err != nil {
		return nil, err
	}
	return orchestrate.NewWorker(driver, &orchestrate.WorkerOptions{Land: true, UntilIdle: true})
}

// auditFromAClone uses nothing but git.
func auditFromAClone(ctx context.Context, project, clone string, out io.Writer) error {
	if err := git(project, "clone", project, clone); err != nil {
		return err
	}
	history, err := gitrepo.OpenHistory(clone, shell.New(nil))
	if err != nil {
		return err
	}
	report, err := evidence.Audit(ctx, history, "start", "main", &evidence.Options{Rerun: true})
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "\nAn audit from a fresh clone, with every check run again:")
	for _, f := range report.Findings {
		fmt.Fprintf(out, "  %.7s %-7s %s\n", f.Commit, f.Class, f.Subject)
	}
	if !report.Sound() {
		return errors.New("the audit found a fault")
	}
	fmt.Fprintln(out, "It found no fault.")
	return nil
}
