//go:build unix

package ports

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/command"
	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/adapters/sandbox"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// A scenario asserts its verdicts, which are the same however the ports are wrapped. It returns the error of a call that is refused.
type scenario struct {
	name string
	run  func(*host) error
	// If the port refusedBy is wrapped, the scenario must end in a refusal that names what is missing.
	refusedBy, missing string
}

var scenarios = []scenario{
	{name: "the policy's checks, in place", run: func(h *host) error { return policyChecks(h, "") }},
	{name: "the policy's checks, on a branch", run: func(h *host) error { return policyChecks(h, "trunk") }},
	{name: "the policy's checks, in the task's own repository", run: ownPolicy},
	{name: "signers", run: signers},
	{name: "a protected file", run: func(h *host) error { return asksAPerson(h, "Makefile", task.RequestProtect) }},
	{name: "a risky file", run: func(h *host) error { return asksAPerson(h, ".env", task.RequestDoubt) }},
	{name: "a hook on the host", run: hostHook},
	{name: "a hook that guards branches", run: branchHook, refusedBy: "Runner", missing: "task.Confiner"},
	{name: "the host's sandbox", run: hostSandbox},
	{name: "the policy's sandbox", run: policySandbox, refusedBy: "Runner", missing: "task.Confiner"},
	{name: "a plan of SagTask's", run: sagTaskPlan},
	{name: "a budget", run: budget},
	{name: "a budget that cannot be measured", run: unmeasuredBudget},
	{name: "landing on a base that has moved", run: landing},
	{name: "a pull request", run: pullRequest},
	{name: "a second machine", run: secondMachine, refusedBy: "Remote", missing: "task.Carrier"},
	{name: "transcripts", run: transcripts, refusedBy: "Store", missing: "task.TranscriptStore"},
	{name: "a copy of the pool", run: copyPool, refusedBy: "Store", missing: "task.ProfileLister"},
}

func TestAWrappedPortGivesTheSameVerdictsOrARefusalByName(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios {
		wrappings := map[string]wrapping{"nothing": nil, "everything": everyPort}
		if s.refusedBy != "" { // or that refusal would hide what the other wrappers do
			wrappings["all the rest"] = slices.DeleteFunc(slices.Clone(everyPort), func(port string) bool { return port == s.refusedBy })
		}
		for _, port := range everyPort[:testenv.Scale(0, 0, len(everyPort))] {
			wrappings[port] = wrapping{port}
		}
		for name, w := range wrappings {
			t.Run(s.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				err := s.run(newHost(t, w))
				if slices.Contains(w, s.refusedBy) {
					require.ErrorIs(t, err, task.ErrUnsupported)
					assert.ErrorContains(t, err, s.missing)
					return
				}
				require.NoError(t, err)
			})
		}
	}
}

func (h *host) passes() bool {
	res, err := h.tasks().Verify(h.ctx, task.VerifyRequest{TaskID: "t"})
	require.NoError(h.t, err)
	return res.Proof.Passed()
}

func (h *host) advance() error {
	_, err := h.tasks().Advance(h.ctx, task.AdvanceRequest{TaskID: "t"})
	return err
}

func (h *host) land() error {
	_, err := h.tasks().Land(h.ctx, task.LandRequest{TaskID: "t", Actor: person})
	return err
}

func (h *host) get() task.Task {
	res, err := h.tasks().Get(h.ctx, "t")
	require.NoError(h.t, err)
	return res.Task
}

var person = task.Actor{By: "tester", Via: "test"}

const demandsWork = "verification: {commands: [test -f work]}\n"

func closesOnlyWithWork(h *host, tree testenv.Dir) error {
	assert.False(h.t, h.passes(), "the policy's check runs")
	require.ErrorIs(h.t, h.advance(), task.ErrBlocked)
	tree.Write("work", "done")
	assert.True(h.t, h.passes())
	return h.advance()
}

func policyChecks(h *host, base string) error {
	h.commitPolicy(demandsWork)
	return closesOnlyWithWork(h, h.create(base, "true"))
}

func ownPolicy(h *host) error {
	h.pool.Write("t/"+task.PolicyFile, demandsWork)
	_, err := h.tasks().Create(h.ctx, task.CreateRequest{ID: "t", Name: "T", Phases: oneStep("true")})
	require.NoError(h.t, err)
	return closesOnlyWithWork(h, h.pool.Sub("t"))
}

func signers(h *host) error {
	owner := testenv.NewKey(h.t)
	base := h.commitPolicy(fmt.Sprintf("signers: [%q]\n", "owner "+strings.TrimSpace(owner.Public)))
	h.create("trunk", "test -f work").Write("work", "done")
	require.True(h.t, h.passes())
	require.ErrorIs(h.t, h.advance(), task.ErrBlocked)
	approve := func(signer task.Signer) error {
		_, err := h.tasks().Decide(h.ctx, task.DecideRequest{TaskID: "t", GateID: "gate-a", Verdict: task.Approve, Actor: person, Signer: signer})
		return err
	}
	require.ErrorContains(h.t, approve(nil), "has signers")
	require.ErrorContains(h.t, approve(h.signer(testenv.NewKey(h.t))), "not among the signers")
	require.NoError(h.t, approve(h.signer(owner)))
	require.NoError(h.t, h.land())

	report, err := h.audit(base)
	require.NoError(h.t, err)
	assert.True(h.t, report.Sound(), "%+v", report)
	assert.Equal(h.t, "owner", report.Findings[0].Signer)
	return nil
}

func asksAPerson(h *host, file string, kind task.RequestKind) error {
	h.commitPolicy("verification: {protect: [Makefile]}\n")
	h.create("trunk", "true").Write(file, "TOKEN=1\n")
	require.True(h.t, h.passes())
	require.ErrorIs(h.t, h.advance(), task.ErrBlocked)
	requests := h.get().Requests
	require.Len(h.t, requests, 1)
	assert.Equal(h.t, kind, requests[0].Kind)
	assert.Equal(h.t, file, requests[0].Changes[0].Path)
	return nil
}

func hostHook(h *host) error {
	tree := h.create("trunk")
	h.project.Script(".git/hooks/pre-commit", "test -f formatted || { echo not formatted; exit 1; }")
	tree.Write("work", "done")
	require.ErrorContains(h.t, h.advance(), "not formatted")
	tree.Write("formatted", "")
	return h.advance()
}

func branchHook(h *host) error {
	h.create("").Write("work", "done")
	h.project.Script(".git/hooks/reference-transaction", `test "$1" != prepared`)
	before := h.project.Git("rev-parse", "HEAD")
	err := h.advance()
	require.Error(h.t, err)
	assert.Equal(h.t, before, h.project.Git("rev-parse", "HEAD"))
	if errors.Is(err, task.ErrUnsupported) {
		return err
	}
	assert.ErrorContains(h.t, err, "hook")
	return nil
}

// staysInside has a check and a hook that each fail if they can see a file outside the work tree.
func staysInside(h *host) error {
	h.outside.Write("private", "text")
	cannotSee := "test ! -e " + h.outside.Join("private")
	tree := h.create("trunk", cannotSee)
	h.project.Script(".git/hooks/pre-commit", cannotSee+" || exit 1; test -f formatted || { echo not formatted; exit 1; }")
	tree.Write("work", "done")
	if _, err := h.tasks().Verify(h.ctx, task.VerifyRequest{TaskID: "t"}); err != nil {
		return err
	}
	require.ErrorContains(h.t, h.advance(), "not formatted", "the hook runs, and in the sandbox")
	tree.Write("formatted", "")
	require.True(h.t, h.passes())
	require.NoError(h.t, h.advance())
	return h.land()
}

func hostSandbox(h *host) error {
	testenv.NeedsSandbox(h.t, sandbox.Probe)
	h.useRunner(sandbox.New(&sandbox.Options{Caches: h.pool.Join(".longhaul/caches")}))
	return staysInside(h)
}

func policySandbox(h *host) error {
	testenv.NeedsSandbox(h.t, sandbox.Probe)
	base := h.commitPolicy("sandbox: {}\n")
	if err := staysInside(h); err != nil {
		return err
	}
	report, err := h.audit(base)
	require.NoError(h.t, err)
	assert.True(h.t, report.Sound(), "the checks pass again only in the sandbox: %+v", report)
	assert.True(h.t, report.Findings[0].Record.Sandboxed)
	return nil
}

func sagTaskPlan(h *host) error {
	h.pool.Write("t/.sag_plans/a.json", `{"step_id": "a", "subtasks": [
		{"id": "st-1", "title": "First", "status": "done"}, {"id": "st-2", "title": "Second", "status": "pending"}]}`)
	h.pool.Write("t/.sag_task_state.json", `{"sag_task_id": "t", "name": "T", "status": "active",
		"current_phase_id": "p", "current_step_id": "a",
		"phases": [{"id": "p", "name": "P", "steps": [{"id": "a", "name": "A"}]}], "methodology_state": {"plan_file": ".sag_plans/a.json"}}`)
	claimed, err := h.tasks().Claim(h.ctx, task.ClaimRequest{TaskID: "t"})
	require.NoError(h.t, err)
	assert.Equal(h.t, "st-2", claimed.Subtask.ID)
	assert.Contains(h.t, h.pool.Read("t/.sag_plans/a.json"), "in_progress", "SagTask can still read the plan")
	return nil
}

// A writer is an agent that adds a file where it works, and takes 100 tokens to do so. As a reviewer it passes the work.
type writer struct{ t *testing.T }

func (w writer) Call(_ context.Context, c bridge.Call) (bridge.Reply, error) {
	answer := `{"verdict": "pass"}`
	if !c.ReadOnly {
		testenv.Dir{T: w.t, Path: c.Dir}.Write(filepath.Base(c.Dir)+".txt", "done")
		answer = "Written."
	}
	_, err := fmt.Fprint(c.Output, answer)
	return bridge.Reply{Usage: &bridge.Usage{Total: 100}}, err
}

func (writer) Reports() (tokens, cost bool) { return true, false }

func (h *host) createWithSubtasks(ids ...string) {
	h.create("trunk", "true")
	req := task.PlanRequest{TaskID: "t"}
	for _, id := range ids {
		req.Subtasks = append(req.Subtasks, task.Subtask{ID: id, Title: id})
	}
	_, err := h.tasks().Plan(h.ctx, req)
	require.NoError(h.t, err)
}

func budget(h *host) error {
	h.createWithSubtasks("x", "y")
	res, err := h.drive(writer{h.t}, &orchestrate.DriverOptions{Budget: orchestrate.Budget{Tokens: 100}})
	require.NoError(h.t, err)
	assert.Contains(h.t, res.Reason, "100 tokens, of a budget of 100")
	calls, _ := h.get().Calls()
	assert.Equal(h.t, 1, calls)

	_, err = h.drive(writer{h.t}, &orchestrate.DriverOptions{Workers: 2, Budget: orchestrate.Budget{Tokens: 1000}})
	assert.Equal(h.t, task.Completed, h.get().Status)
	return err
}

func unmeasuredBudget(h *host) error {
	h.createWithSubtasks("x", "y")
	agent, err := command.New([]string{"sh", "-c", "cat >/dev/null; echo $$ >>work; echo Written."}, nil)
	require.NoError(h.t, err)
	_, err = h.drive(agent, &orchestrate.DriverOptions{Budget: orchestrate.Budget{USD: 1}})
	require.ErrorIs(h.t, err, task.ErrUnsupported)
	require.ErrorContains(h.t, err, "budget")
	calls, _ := h.get().Calls()
	assert.LessOrEqual(h.t, calls, 1, "an agent that is no Meter shows in its first call that it reports nothing")
	return nil
}

func landing(h *host) error {
	h.commitPolicy("verification: {commands: [test ! -f broken]}\n")
	h.create("trunk").Write("work", "done")
	require.True(h.t, h.passes())
	require.NoError(h.t, h.advance())
	h.project.Write("broken", "")
	h.project.CommitAll("Break the check")
	require.ErrorContains(h.t, h.land(), "test ! -f broken", "the policy's check runs on the merge")
	assert.False(h.t, h.project.Exists("work"))
	return nil
}

func pullRequest(h *host) error {
	h.outside.Git("init", "--quiet", "--bare")
	h.project.Git("remote", "add", "origin", h.outside.Path)
	h.project.Git("push", "--quiet", "origin", "trunk")
	h.create("origin/trunk", "true").Write("work", "done")
	require.True(h.t, h.passes())
	require.NoError(h.t, h.advance())
	res, err := h.tasks().Land(h.ctx, task.LandRequest{TaskID: "t", PullRequest: true, Actor: person})
	require.NoError(h.t, err)
	assert.NotEmpty(h.t, res.Task.Landing.PullRequest)
	assert.Equal(h.t, "done", h.outside.Git("show", "longhaul/t:work"))
	return nil
}

func secondMachine(h *host) error {
	there := newHost(h.t, h.wraps)
	there.store, h.opts.Machine, there.opts.Machine = h.store, "here", "there"
	h.useRemote(h.outside)
	there.useRemote(h.outside)
	tasks, err := task.NewService(h.store, h.workspace, h.runner, &h.opts)
	if err != nil {
		return err
	}
	_, err = tasks.Create(h.ctx, task.CreateRequest{ID: "t", Name: "T", Phases: oneStep()})
	require.NoError(h.t, err)
	h.pool.Write("t/draft", "unfinished")
	_, err = tasks.Pause(h.ctx, task.PauseRequest{TaskID: "t"})
	require.NoError(h.t, err)
	_, err = there.tasks().Resume(h.ctx, "t")
	assert.Equal(h.t, "unfinished", there.pool.Read("t/draft"))
	return err
}

func transcripts(h *host) error {
	h.createWithSubtasks("x")
	var progress strings.Builder
	_, err := h.drive(writer{h.t}, &orchestrate.DriverOptions{Progress: func(p orchestrate.Progress) { progress.WriteString(p.Message) }})
	require.NoError(h.t, err)
	transcript, err := h.tasks().Reader().Transcript(h.ctx, "t", 1, 0)
	assert.Equal(h.t, err != nil, strings.Contains(progress.String(), "task.TranscriptStore"), "a driver warns of a transcript that is lost")
	if err != nil {
		assert.ErrorContains(h.t, missedTask(h, memstore.New()), "task.TranscriptStore", "and so does a copy")
		return err
	}
	assert.Contains(h.t, string(transcript), "Written.")

	dst := memstore.New()
	require.ErrorContains(h.t, missedTask(h, struct{ task.Store }{dst}), "task.TranscriptStore")
	require.NoError(h.t, missedTask(h, dst), "a second copy brings what the first left")
	copied, err := dst.Transcript(h.ctx, "t", 1, 0)
	assert.Equal(h.t, transcript, copied)
	return err
}

func copyPool(h *host) error {
	h.create("")
	dst := memstore.New()
	res, err := task.CopyPool(h.ctx, dst, h.store)
	require.NoError(h.t, err)
	assert.Equal(h.t, []string{"t"}, res.Copied)
	if len(res.Missed) > 0 {
		return errors.Join(res.Missed...)
	}
	active, err := dst.Active(h.ctx, "default")
	assert.Equal(h.t, "t", active)
	return err
}

var errFrozen = errors.New("the host has frozen all commits")

type frozenRepo struct{ task.Repo }

func (frozenRepo) CreateCommit(context.Context, repo.Draft) (repo.Commit, error) {
	return repo.Commit{}, errFrozen
}

type frozenBranch struct{ repo.BranchRepo }

func (frozenBranch) CreateCommit(context.Context, repo.Draft) (repo.Commit, error) {
	return repo.Commit{}, errFrozen
}

func TestAWrappersOwnRulesHoldWhileHooksAreConfined(t *testing.T) {
	t.Parallel()
	for _, base := range []string{"", "trunk"} {
		h := newHost(t, wrapping{"Runner"}) // a runner that is no Confiner is given the hooks
		h.workspace = wrappingWorkspace{
			Workspace: h.workspace,
			repo:      func(r task.Repo) task.Repo { return frozenRepo{r} },
			branch:    func(r repo.BranchRepo) repo.BranchRepo { return frozenBranch{r} },
		}
		h.create(base).Write("work", "done")
		assert.ErrorIs(t, h.advance(), errFrozen, "base %q", base)
	}
}

// missedTask copies the pool, and returns why the task t was not copied in full, if it was not.
func missedTask(h *host, dst task.Store) error {
	res, err := task.CopyPool(h.ctx, dst, h.store)
	require.NoError(h.t, err)
	if slices.Contains(res.Copied, "t") {
		return nil
	}
	return errors.Join(res.Missed...)
}
