package main

import (
	"context"
	"io/fs"
	"slices"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/workflow"
)

// A world holds everything that touches the system, so that a test can replace it.
type world struct {
	Store     task.Store      // such as a filestore.Store
	Workspace task.Workspace  // such as a gitrepo.Workspace
	Shell     task.Runner     // such as a shell.Runner
	Project   fs.FS           // the folder with TODO.md
	Ask       plugin.Approver // the host's dialog
}

// compose returns a plugin that has the lean tools and runs only the allowed checks.
func compose(w world, allowed ...string) (*plugin.Plugin, error) {
	tasks, err := task.NewService(w.Store, w.Workspace, allowlist{allowed, w.Shell}, nil)
	if err != nil {
		return nil, err
	}
	project, err := workflow.New(w.Project, nil)
	if err != nil {
		return nil, err
	}
	return plugin.New(&plugin.Options{Tasks: tasks, Workflow: project, Lean: true, Approver: w.Ask})
}

// An allowlist is a task.Runner that passes on only the scripts it knows. It
// compares whole scripts, since a prefix would let "go test; anything" through.
// It is no sandbox: an allowed command still runs what the model wrote in files.
type allowlist struct {
	scripts []string
	next    task.Runner
}

func (a allowlist) Run(ctx context.Context, c task.Command) (task.Exit, error) {
	if !slices.Contains(a.scripts, c.Script) {
		// An error, unlike an exit status, is not recorded as a failed check.
		return task.Exit{}, task.Errorf(task.ErrForbidden, "this host does not run %q; amend the step to use one of %q", c.Script, a.scripts)
	}
	return a.next.Run(ctx, c)
}
