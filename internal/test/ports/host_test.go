//go:build unix

// Package ports tests what must hold between a host's own code and the ports: that a wrapper
// turns off no safeguard, and that the conformance suites fail an adapter which lacks one.
package ports

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/filestore"
	"github.com/longhaul/longhaul/adapters/gitrepo"
	"github.com/longhaul/longhaul/adapters/sandbox"
	"github.com/longhaul/longhaul/adapters/shell"
	"github.com/longhaul/longhaul/adapters/signatures"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/tasktest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A wrapping names the ports that a host wraps, each in a struct that embeds only that interface.
type wrapping []string

var everyPort = wrapping{
	"Store", "Workspace", "Repo", "BranchRepo", "Runner", "Confiner", "Remote", "Carrier", "Forge", "Signer", "Verifier", "Clock",
	"Worktrees", "Worktree", "History", "AgentCaller",
}

func wrapIf[Port any](w wrapping, name string, port, wrapped Port) Port {
	if slices.Contains(w, name) {
		return wrapped
	}
	return port
}

// wrappingWorkspace passes each repository through a function, as a host that traces git would.
type wrappingWorkspace struct {
	task.Workspace
	repo   func(task.Repo) task.Repo
	branch func(repo.BranchRepo) repo.BranchRepo
}

func (w wrappingWorkspace) Own(taskID string) task.Repo { return w.repo(w.Workspace.Own(taskID)) }

func (w wrappingWorkspace) InPlace(dir string) task.Repo { return w.repo(w.Workspace.InPlace(dir)) }

func (w wrappingWorkspace) Branch(dir, taskID, base string) repo.BranchRepo {
	return w.branch(w.Workspace.Branch(dir, taskID, base))
}

// The port has a method of its own name, so it can be embedded only under another.
type worktreesPort = orchestrate.Worktrees

type wrappingWorktrees struct{ worktreesPort }

func (w wrappingWorktrees) Worktree(repo orchestrate.RepoID, name orchestrate.WorktreeID) (orchestrate.Worktree, error) {
	worktree, err := w.worktreesPort.Worktree(repo, name)
	return struct{ orchestrate.Worktree }{worktree}, err
}

// A host is a pool and a project on the real adapters, some of them wrapped.
type host struct {
	t                      *testing.T
	ctx                    context.Context
	wraps                  wrapping
	pool, project, outside testenv.Dir

	store     task.Store
	workspace task.Workspace
	worktrees orchestrate.Worktrees
	runner    task.Runner
	opts      task.Options
}

func newHost(t *testing.T, w wrapping) *host {
	h := &host{t: t, ctx: t.Context(), wraps: w, pool: testenv.NewDir(t), outside: testenv.NewDir(t)}
	h.project = testenv.NewRepo(t, "Makefile", "all:\n")
	files, err := filestore.New(h.pool.Path, nil)
	require.NoError(t, err)
	h.store = wrapIf[task.Store](w, "Store", files, struct{ task.Store }{files})

	git, err := gitrepo.New(h.pool.Path, &gitrepo.Options{AllowWorkdirs: []string{h.project.Path}})
	require.NoError(t, err)
	h.workspace = wrapIf[task.Workspace](w, "Workspace", git, struct{ task.Workspace }{git})
	if slices.Contains(w, "Repo") || slices.Contains(w, "BranchRepo") {
		h.workspace = wrappingWorkspace{
			Workspace: h.workspace,
			repo:      func(r task.Repo) task.Repo { return wrapIf[task.Repo](w, "Repo", r, struct{ task.Repo }{r}) },
			branch: func(r repo.BranchRepo) repo.BranchRepo {
				return wrapIf[repo.BranchRepo](w, "BranchRepo", r, struct{ repo.BranchRepo }{r})
			},
		}
	}
	h.worktrees = wrapIf[orchestrate.Worktrees](w, "Worktrees", git, struct{ worktreesPort }{git})
	h.worktrees = wrapIf[orchestrate.Worktrees](w, "Worktree", h.worktrees, wrappingWorktrees{h.worktrees})

	h.useRunner(sandbox.New(&sandbox.Options{Caches: h.pool.Join(".longhaul/caches"), Otherwise: shell.New(nil)}))
	verifier, forge, clock := signatures.Verifier{}, &tasktest.Forge{}, &tasktest.Clock{}
	h.opts = task.Options{
		Verifier: wrapIf[evidence.Verifier](w, "Verifier", verifier, struct{ evidence.Verifier }{verifier}),
		Forge:    wrapIf[task.Forge](w, "Forge", forge, struct{ task.Forge }{forge}),
		Clock:    wrapIf[task.Clock](w, "Clock", clock, struct{ task.Clock }{clock}),
	}
	return h
}

func (h *host) useRunner(r task.Confiner) {
	r = wrapIf[task.Confiner](h.wraps, "Confiner", r, struct{ task.Confiner }{r})
	h.runner = wrapIf[task.Runner](h.wraps, "Runner", r, struct{ task.Runner }{r})
}

// useRemote gives the host a remote with a repository for each task, below dir.
func (h *host) useRemote(dir testenv.Dir) {
	remote, err := gitrepo.NewRemote(dir.Join("{id}.git"), nil)
	require.NoError(h.t, err)
	carrier := wrapIf[task.Carrier](h.wraps, "Carrier", remote, struct{ task.Carrier }{remote})
	h.opts.Remote = wrapIf[task.Remote](h.wraps, "Remote", carrier, struct{ task.Remote }{carrier})
}

func (h *host) tasks() *task.Service {
	tasks, err := task.NewService(h.store, h.workspace, h.runner, &h.opts)
	require.NoError(h.t, err)
	return tasks
}

func (h *host) signer(key testenv.Key) task.Signer {
	signer := signatures.NewSigner(key.Signer)
	return wrapIf[task.Signer](h.wraps, "Signer", signer, struct{ task.Signer }{signer})
}

func (h *host) audit(base string) (evidence.Report, error) {
	history, err := gitrepo.OpenHistory(h.project.Path, h.runner)
	require.NoError(h.t, err)
	history = wrapIf[evidence.History](h.wraps, "History", history, struct{ evidence.History }{history})
	return evidence.Audit(h.ctx, history, base, "trunk", &evidence.Options{Rerun: true, Verifier: h.opts.Verifier})
}

// drive runs the task t with an agent.
func (h *host) drive(agent bridge.AgentCaller, opts *orchestrate.DriverOptions) (orchestrate.RunResult, error) {
	b, err := bridge.New(wrapIf[bridge.AgentCaller](h.wraps, "AgentCaller", agent, struct{ bridge.AgentCaller }{agent}), nil)
	require.NoError(h.t, err)
	o, err := orchestrate.New(h.tasks(), &orchestrate.Options{Worktrees: h.worktrees})
	require.NoError(h.t, err)
	driver, err := orchestrate.NewDriver(o, b, opts)
	if err != nil {
		return orchestrate.RunResult{}, err
	}
	return driver.Run(h.ctx, "t")
}

// commitPolicy returns the commit that has the policy.
func (h *host) commitPolicy(policy string) string {
	h.project.Write(task.PolicyFile, policy)
	h.project.CommitAll("Add a policy")
	return h.project.Git("rev-parse", "HEAD")
}

func oneStep(commands ...string) []task.Phase {
	return []task.Phase{{ID: "p", Name: "P", Steps: []task.Step{{ID: "a", Name: "A", Verification: task.Verification{Commands: commands}}}}}
}

// create makes the task t in the project, on a branch if there is a base, and returns its work tree.
func (h *host) create(base string, commands ...string) testenv.Dir {
	req := task.CreateRequest{ID: "t", Name: "T", Workdir: h.project.Path, BaseBranch: base, Phases: oneStep(commands...)}
	res, err := h.tasks().Create(h.ctx, req)
	require.NoError(h.t, err)
	return testenv.Dir{T: h.t, Path: res.Dir}
}
