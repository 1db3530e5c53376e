package orchestratetest_test

import (
	"context"
	"fmt"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/orchestrate/orchestratetest"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// Two subtasks change one file. The second conflicts, and lands once that is resolved.
func Example() {
	ctx := context.Background()
	workspace := &tasktest.Workspace{}
	tasks, _ := task.NewService(memstore.New(), workspace, &tasktest.Runner{}, nil)
	_, _ = tasks.Create(ctx, task.CreateRequest{ID: "site", Name: "Site", Phases: []task.Phase{
		{ID: "build", Name: "Build", Steps: []task.Step{{ID: "pages", Name: "Pages"}}},
	}})
	_, _ = tasks.Plan(ctx, task.PlanRequest{Subtasks: []task.Subtask{{ID: "about", Title: "About"}, {ID: "news", Title: "News"}}})
	o, _ := orchestrate.New(tasks, &orchestrate.Options{Worktrees: orchestratetest.NewWorktrees(workspace)})

	files := map[string]*tasktest.Repo{}
	for range 2 {
		d, _ := o.Dispatch(ctx, orchestrate.DispatchRequest{Worktree: true})
		files[d.Subtask.ID] = workspace.Workdir(d.Worktree)
		files[d.Subtask.ID].Write("menu.txt", d.Subtask.Title+"\n")
	}
	report := func(id string) {
		res, _ := o.Report(ctx, task.UpdateSubtaskRequest{SubtaskID: id, Status: task.SubtaskDone})
		fmt.Printf("%s: conflicts %v, menu %q\n", id, res.Conflicts, workspace.Repo("site").Committed()["menu.txt"])
	}
	report("about")
	report("news")
	files["news"].Write("menu.txt", "About\nNews\n")
	report("news")
	// Output:
	// about: conflicts [], menu "About\n"
	// news: conflicts [menu.txt], menu "About\n"
	// news: conflicts [], menu "About\nNews\n"
}
