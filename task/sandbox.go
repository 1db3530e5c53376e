package task

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A Sandbox says what commands may reach besides their work tree, their caches and the toolchains.
type Sandbox struct {
	// Network gives checks and git's hooks the host's network. Setup commands always have it.
	Network bool `json:"network,omitempty"`
	// Env names further variables to pass on. A name may end in *.
	Env []string `json:"env,omitempty"`
	// Read and Write hold further paths, each absolute or starting with ~/.
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*\*?$`)

func (s *Sandbox) validate() error {
	if s == nil {
		return nil
	}
	for i, name := range s.Env {
		if !variableName.MatchString(name) {
			return invalidf("sandbox.env[%d]: %q is not a variable's name; give the name alone, and set its value where Longhaul runs", i, text.Head(name, 40))
		}
	}
	return cmp.Or(checkSandboxPaths("sandbox.read", s.Read), checkSandboxPaths("sandbox.write", s.Write))
}

// checkSandboxPaths refuses a relative path, since a check could put a link there.
func checkSandboxPaths(key string, paths []string) error {
	const most = 100
	if len(paths) > most {
		return invalidf("%s: it has more than %d paths; list a directory that holds them", key, most)
	}
	for i, p := range paths {
		at := fmt.Sprintf("%s[%d]", key, i)
		if !path.IsAbs(p) && !strings.HasPrefix(p, "~/") || strings.ContainsRune(p, 0) {
			return invalidf("%s: %q must be absolute or start with ~/; the work tree itself needs no entry", at, text.Head(p, 80))
		}
		if err := checkText(at, p, maxName); err != nil {
			return err
		}
	}
	return nil
}

func (p *Policy) sandbox() *Sandbox {
	if p == nil {
		return nil
	}
	return p.Sandbox
}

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
		TaskID: c.id, StepID: c.task.StepID, Project: cmp.Or(c.place.workdir(), c.repo.Dir()), Sandbox: c.task.Policy.sandbox(),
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

func (w confinedWorkspace) Branch(workdir, taskID, base string) BranchRepo {
	repo := w.Workspace.Branch(workdir, taskID, base)
	repo.ConfineHooks(w.runner, w.like)
	return repo
}
