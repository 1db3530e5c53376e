package task

import (
	"cmp"
	"context"

	"github.com/longhaul/longhaul/task/repo"
)

// confines reports whether r would run c in a sandbox.
func confines(r Runner, c Command) bool {
	confiner, ok := r.(Confiner)
	return ok && confiner.Confines(c)
}

// A sandboxGuard refuses a command that demands a sandbox, unless its runner has one.
type sandboxGuard struct{ Runner }

// Confines is also true for a command that demands a sandbox, since that never runs without one.
func (r sandboxGuard) Confines(c Command) bool { return c.Sandbox != nil || confines(r.Runner, c) }

func (r sandboxGuard) Run(ctx context.Context, c Command) (Exit, error) {
	if c.Sandbox != nil && !confines(r.Runner, c) {
		return Exit{}, Errorf(ErrUnsupported, "%s demands a sandbox, and this host's runner has none; "+
			"give it the one in adapters/sandbox, and have any wrapper around that embed task.Confiner", PolicyFile)
	}
	return r.Runner.Run(ctx, c)
}

// anyCommand returns what all the commands of the task have in common.
func (c *call) anyCommand() Command {
	return Command{
		TaskID: c.id, StepID: c.task.StepID, Project: cmp.Or(c.place.workdir(), c.repo.Dir()), Sandbox: c.task.Policy.DemandedSandbox(),
	}
}

// sandboxed reports whether the task's commands run in a sandbox, if they run at all.
func (c *call) sandboxed() bool {
	like := c.anyCommand()
	return like.Sandbox != nil || confines(c.runner, like)
}

// confineHooks puts git's hooks where the task's checks run. It is called whenever the policy may have changed.
func (c *call) confineHooks() {
	if _, answers := c.runner.(Confiner); answers && !c.sandboxed() {
		return
	}
	c.workspace = confinedWorkspace{c.Service.workspace, sandboxGuard{c.runner}, c.anyCommand()}
	c.repo = c.place.repo(c.workspace)
}

// A confinedWorkspace confines the hooks of every repository that the host's workspace returns.
type confinedWorkspace struct {
	Workspace
	runner Runner
	like   Command
}

func (w confinedWorkspace) Own(taskID string) Repo {
	repo := w.Workspace.Own(taskID)
	repo.ConfineHooks(w.runner, w.like)
	return repo
}

func (w confinedWorkspace) InPlace(workdir string) Repo {
	repo := w.Workspace.InPlace(workdir)
	repo.ConfineHooks(w.runner, w.like)
	return repo
}

func (w confinedWorkspace) Branch(workdir, taskID, base string) repo.BranchRepo {
	repo := w.Workspace.Branch(workdir, taskID, base)
	repo.ConfineHooks(w.runner, w.like)
	return repo
}
