package task_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/tasktest"
)

// startWith is start for a task with checks of its own, in a repository with the given files.
func startWith(t *testing.T, files map[string]string, own task.Verification, steps ...task.Step) *fixture {
	f := start(t, plain("unused"))
	f.store, f.workspace = memstore.New(), &tasktest.Workspace{}
	f.repo = f.workspace.Repo("t")
	for name, content := range files {
		f.repo.Write(name, content)
	}
	var err error
	f.Service, err = task.NewService(sagPool{f.store, map[string]string{}}, f.workspace, f.runner, &task.Options{Clock: f.clock})
	require.NoError(t, err)
	res, err := f.Create(f.ctx, task.CreateRequest{ID: "t", Name: "T", Phases: onePhase(steps...), Verification: own})
	require.NoError(t, err)
	f.created = res.Warnings
	return f
}

func underPolicy(policy string) map[string]string { return map[string]string{task.PolicyFile: policy} }

// ask advances, and returns the request that this must lead to.
func (f *fixture) ask() task.Request {
	f.t.Helper()
	res, err := f.Advance(f.ctx, task.AdvanceRequest{ArtifactsSummary: "All is well"})
	require.ErrorIs(f.t, err, task.ErrBlocked)
	require.NotEmpty(f.t, res.Task.Requests, err)
	return res.Task.Requests[len(res.Task.Requests)-1]
}

func TestTheTasksOwnChecksJudgeTheFinalContent(t *testing.T) {
	optional := checked("b")
	optional.Verification.MustPass = new(false)
	f := startWith(t, map[string]string{"accept": "strict"},
		task.Verification{Commands: []string{"all"}, Dir: "svc", Protect: []string{"accept"}}, checked("a"), optional)
	assert.Empty(t, f.created)
	assert.Len(t, f.verify(tasktest.Reply{}).Proof.Results, 1, "an earlier step runs only its own")
	f.advance()

	f.runner.On("all", tasktest.Reply{ExitCode: 1}, tasktest.Reply{})
	f.verify(tasktest.Reply{})
	assert.Equal(t, []task.BlockerKind{task.BlockFailed}, f.blockers())
	assert.Equal(t, "svc", f.runner.Calls()[2].Dir)
	f.repo.Remove("accept")
	f.verify(tasktest.Reply{ExitCode: 1})
	assert.Equal(t, task.RequestProtect, f.ask().Kind)
	f.repo.Write("accept", "strict")
	f.verify(tasktest.Reply{ExitCode: 1})
	closed := f.advance().Closed
	assert.Equal(t, task.Proven, closed.Outcome)
	assert.Contains(t, closed.Doubts, "`test` exited 1", "the step's own check stays optional")
}

func TestATasksOwnChecksAreAddedAtOnceAndRemovedOnlyByAPerson(t *testing.T) {
	f := start(t, gated("a"), plain("b"))
	_, err := f.Decide(f.ctx, task.DecideRequest{GateID: "g-a", Verdict: task.Approve, Comment: "Fine", Actor: person})
	require.NoError(t, err)
	res, err := f.Amend(f.ctx, task.AmendRequest{Verification: &task.Verification{Commands: []string{"test"}}, Description: "More"})
	require.NoError(t, err)
	assert.Nil(t, res.Waiting)
	assert.Equal(t, "More", res.Task.Description)

	res, err = f.Amend(f.ctx, task.AmendRequest{Verification: &task.Verification{}})
	require.NoError(t, err)
	assert.Equal(t, []task.BlockerKind{task.BlockUnverified}, f.blockers())
	_, err = f.approve(res.Waiting.ID)
	require.NoError(t, err)
	assert.Empty(t, f.blockers())
}

func TestAPolicyBindsWhateverBecomesOfItsFile(t *testing.T) {
	f := startWith(t, underPolicy(`{"verification": {"commands": ["test"]}, "commit_subject": "feat({task}): {name}"}`),
		task.Verification{}, checked("a"))
	f.repo.Remove(task.PolicyFile)
	_, err := f.Commit(f.ctx, task.CommitRequest{Message: "Drop it"})
	require.NoError(t, err)
	f.editDocument(`"commit_subject"`, `"forgotten"`)
	assert.Len(t, f.verify(tasktest.Reply{}).Proof.Results, 1, "what the step runs anyway runs once")
	_, err = f.approve(f.ask().ID)
	require.NoError(t, err)
	f.advance()
	log, err := f.Log(f.ctx, task.LogRequest{Limit: 1})
	require.NoError(t, err)
	assert.Contains(t, log.Commits[0].Message, "feat(t): a\n")
}

func TestNoTestsAndARiskyFileBlockWithOrWithoutAPolicy(t *testing.T) {
	for _, files := range []map[string]string{nil, underPolicy("{}")} {
		f := startWith(t, files, task.Verification{}, checked("a"))
		f.repo.Write(".env", "TOKEN=1")
		res := f.verify(tasktest.Reply{Stdout: "ok  \tshop\t0.002s [no tests to run]\n"})
		assert.Contains(t, res.Warnings, "`test` passed, but ran no tests")
		assert.Equal(t, []task.BlockerKind{task.BlockNoTests, task.BlockDoubt}, f.blockers())
	}
}

func TestAnAmendmentFindsNoWayRoundProtectionOrAFinalGate(t *testing.T) {
	guarded := func(id string) task.Step {
		s := gated(id)
		s.Verification.Protect = []string{"accept"}
		return s
	}
	f := startWith(t, map[string]string{"accept": "strict"}, task.Verification{}, plain("a"), guarded("b"))
	assert.NotNil(t, f.amend(plain("a"), guarded("b"), plain("after")).Waiting)
	assert.Nil(t, f.amend(plain("a"), plain("between"), guarded("b"), gated("after")).Waiting)
	f.advance()
	f.repo.Write("accept", "gutted")
	assert.Equal(t, task.RequestProtect, f.ask().Kind)
}

func TestAnEditOfTheStateIsHeldToTheRulesForAnAmendment(t *testing.T) {
	f := startWith(t, nil, task.Verification{}, checked("a"))
	f.editDocument(`"name": "a"`, `"name": "Renamed"`)
	assert.Equal(t, "Renamed", f.status().Task.Step().Name)
	assert.Empty(t, f.status().Warnings)

	f.editDocument(`"test"`, `"true"`)
	assert.Equal(t, []string{"test"}, f.status().Task.Step().Verification.Commands)
	f.verify(tasktest.Reply{ExitCode: 1})
	assert.Equal(t, task.EventRequest, follow(t, f.Service, 1)[0].Kind)
	res, err := f.approve("amend:1")
	require.NoError(t, err)
	assert.Equal(t, []string{"true"}, res.Task.Step().Verification.Commands)
	assert.Empty(t, f.status().Warnings)

	elsewhere := start(t, checked("a"))
	elsewhere.editDocument(`"test"`, `"true"`)
	assert.Contains(t, elsewhere.status().Warnings[0], "waits for a person as amend:1")
}

func TestOnlyATaskThatSagTaskCouldRunIsMovedFromOutside(t *testing.T) {
	f := startWith(t, nil, task.Verification{}, checked("a"), plain("b"))
	f.editDocument(`"current_step_id": "a"`, `"current_step_id": "b"`)
	assert.Equal(t, task.StepBypassed, f.status().Task.Steps()[0].State)

	f = startWith(t, nil, task.Verification{Commands: []string{"test"}}, checked("a"), plain("b"))
	f.editDocument(`"current_step_id": "a"`, `"current_step_id": "b"`, `"status": "active"`, `"status": "completed"`)
	assert.Equal(t, "a", f.status().Task.StepID)
	assert.Equal(t, task.Active, f.status().Task.Status)
}

func TestDefinitionsThatAreUnlikelyToBeMeantWarn(t *testing.T) {
	for command, warns := range map[string]bool{
		"sh suite.sh | tail -n 20": true, "make test 2>&1 | tee log": true, "cd a && go test | grep -v noise": true,
		"pytest |& head; echo":         true,
		"set -o pipefail; make | tail": false, "gofmt -l . | grep -q . && exit 1": false, `test "$(ls | wc -l)" = 3`: false,
		"a || tail log": false, "grep -E 'head|tail' f": false, "cat f | sort | diff - want": false,
	} {
		s := plain("a")
		s.Verification.Commands = []string{command}
		assert.Equal(t, warns, len(startWith(t, nil, task.Verification{}, s).created) > 0, command)
	}
	assert.Contains(t, startWith(t, nil, task.Verification{}, checked("a"), plain("b")).created[0], "nothing checks the final content")

	s := plain("a")
	s.Verification.Protect = []string{"app/[id]/page.tsx", "tests/*.sh"}
	f := startWith(t, map[string]string{"app/[id]/page.tsx": "", "svc/tests/a.sh": ""}, task.Verification{}, s)
	assert.Contains(t, f.created[0], "the protect glob tests/*.sh, so")
}

// onDemand confines what a policy tells it to.
type onDemand struct{ *tasktest.Runner }

func (onDemand) Confines(c task.Command) bool { return c.Sandbox != nil }

func TestAPolicyThatDemandsASandbox(t *testing.T) {
	step := checked("a")
	step.Verification.Setup = []string{"fetch"}
	s := openShop(t, "")
	s.runner.On("fetch")
	s = s.with(step)
	assert.False(t, s.verify(tasktest.Reply{}).Proof.Sandboxed)
	base := s.onMain(task.PolicyFile, `{"sandbox": {"env": ["CI"]}}`)
	before := len(s.runner.Calls())
	_, _ = s.Sync(s.ctx, "")
	_, err := s.Verify(s.ctx, task.VerifyRequest{})
	require.ErrorIs(t, err, task.ErrUnsupported)
	assert.Len(t, s.runner.Calls(), before, "a runner without one is given nothing")

	s.Service, err = task.NewService(s.store, s.workspace, onDemand{s.runner}, nil)
	require.NoError(t, err)
	assert.Contains(t, s.status().Blockers[0].Message, "the policy demands a sandbox")
	assert.True(t, s.verify(tasktest.Reply{}).Proof.Sandboxed)
	calls := s.runner.Calls()[before:]
	assert.Equal(t, []check.Purpose{check.ForSetup, check.ForCheck}, []check.Purpose{calls[0].Purpose, calls[1].Purpose})
	assert.Equal(t, &task.Sandbox{Env: []string{"CI"}}, calls[1].Sandbox)
	s.advance()
	s.lands()
	findings := s.audit(base, "main").Findings
	require.Len(t, findings, 2)
	assert.True(t, findings[0].Record.Sandboxed && findings[1].Record.Sandboxed)
}
