package promises

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/doubt"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/metrics"
	"github.com/longhaul/longhaul/task/tasktest"
)

// TestEveryPromiseHoldsInEverySetting runs each promise for each placement, on one machine
// and on two, and with the checks declared by the step, by the task and by the policy.
func TestEveryPromiseHoldsInEverySetting(t *testing.T) {
	promises := map[string]func(*trial){
		"a step closes only on content that passed":              closesOnlyOnWhatPassed,
		"a check that runs no tests proves nothing":              needsTests,
		"a by-product stays out of the commit":                   leavesOutByProducts,
		"a protected file waits for a person":                    holdsProtectedFiles,
		"a risky file waits for a person":                        holdsRiskyFiles,
		"a gate shows the doubts that it covers":                 showsDoubtsAtTheGate,
		"a pass that needs a changed test waits for a person":    holdsChangedTests,
		"a new test beside the old ones raises no doubt":         acceptsAddedTests,
		"work that no reviewer has confirmed waits for a person": holdsUnconfirmedWork,
		"an approval is for the content that was shown":          approvesOnlyWhatWasShown,
		"the agent cannot take a check away":                     keepsItsChecks,
		"a dependant waits until the work is delivered":          holdsDependants,
		"a proof of an earlier visit counts for nothing":         provesAgainAfterReopening,
	}
	for _, placement := range []string{ownRepository, inPlace, onBranch} {
		for machines := 1; machines <= 2; machines++ {
			for _, declaredBy := range []string{byStep, byTask, byPolicy} {
				for name, promise := range promises {
					t.Run(fmt.Sprintf("%s/%d machines/%s/%s", placement, machines, declaredBy, name), func(t *testing.T) {
						promise(newTrial(t, setting{placement, machines, declaredBy}))
					})
				}
			}
		}
	}
}

const (
	ownRepository, inPlace, onBranch = "own repository", "in place", "on a branch"
	byStep, byTask, byPolicy         = "the step's check", "the task's check", "the policy's check"
)

type setting struct {
	placement  string
	machines   int
	declaredBy string
}

// A trial has the task t, whose one step has a gate. Its check is the command "test", and it protects the file "accept".
type trial struct {
	setting
	t      *testing.T
	runner *tasktest.Runner
	// holder has the task's files, and a person decides from other. With one machine they are the same.
	holder, other *fakeMachine
}

type fakeMachine struct {
	*task.Service
	workspace *tasktest.Workspace
}

var tester = task.Actor{By: "tester", Via: "test"}

func newTrial(t *testing.T, at setting) *trial {
	s := &trial{setting: at, t: t, runner: &tasktest.Runner{}}
	store, remote, server := memstore.New(), &tasktest.Remote{}, (&tasktest.Workspace{}).Workdir("/server")
	open := func(name string) *fakeMachine {
		m, opts := &fakeMachine{workspace: &tasktest.Workspace{}}, &task.Options{}
		if at.machines == 2 {
			opts.Machine, opts.Remote = name, remote.For(m.workspace)
		}
		if at.placement == onBranch {
			m.workspace.Clone("/project", server)
		}
		var err error
		m.Service, err = task.NewService(store, m.workspace, s.runner, opts)
		require.NoError(t, err)
		return m
	}
	s.holder = open("a")
	s.other = s.holder
	if at.machines == 2 {
		s.other = open("b")
	}

	req := task.CreateRequest{ID: "t", Name: "T", Phases: gatedPhase(task.Verification{})}
	first := s.holder.workspace.Repo("t")
	switch at.placement {
	case inPlace:
		req.Workdir, first = "/project", s.holder.workspace.Workdir("/project")
	case onBranch:
		req.Workdir, req.BaseBranch, first = "/project", "main", server
	}
	switch checks := (task.Verification{Commands: []string{"test"}, Protect: []string{"accept"}}); at.declaredBy {
	case byStep:
		req.Phases = gatedPhase(checks)
	case byTask:
		req.Verification = checks
	case byPolicy:
		policy, err := json.Marshal(task.Policy{Verification: checks})
		require.NoError(t, err)
		first.Write(task.PolicyFile, string(policy))
	}
	first.Write("accept", "demanding")
	first.Write("code", "old")
	first.Write("old_test.x", "old")
	first.Commit("First\n")
	_, err := s.holder.Create(t.Context(), req)
	require.NoError(t, err)
	return s
}

func gatedPhase(v task.Verification) []task.Phase {
	return []task.Phase{
		{ID: "p", Name: "P", Steps: []task.Step{{ID: "a", Name: "A", Verification: v, Gate: &task.Gate{ID: "g", Question: "Go?"}}}},
	}
}

func (s *trial) status() task.StatusResult {
	res, err := s.holder.Status(s.t.Context(), "t")
	require.NoError(s.t, err)
	return res
}

func (s *trial) tree() *tasktest.Repo { return s.holder.workspace.Workdir(s.status().Dir) }

// write edits a file, and then hands the task to the other machine if it can travel.
func (s *trial) write(path, content string) {
	s.tree().Write(path, content)
	if s.machines == 1 || s.placement == inPlace {
		return
	}
	_, err := s.holder.Pause(s.t.Context(), task.PauseRequest{TaskID: "t"})
	require.NoError(s.t, err)
	_, err = s.other.Resume(s.t.Context(), "t")
	require.NoError(s.t, err)
	s.holder, s.other = s.other, s.holder
}

func (s *trial) verify(reply tasktest.Reply) {
	s.runner.On("test", reply)
	_, err := s.holder.Verify(s.t.Context(), task.VerifyRequest{TaskID: "t"})
	require.NoError(s.t, err)
}

// refusedFor tries to advance, which must fail with the given blocker first. It returns the requests that then wait.
func (s *trial) refusedFor(kind task.BlockerKind) []task.Request {
	s.t.Helper()
	res, err := s.holder.Advance(s.t.Context(), task.AdvanceRequest{TaskID: "t"})
	var refusal *task.Error
	require.ErrorAs(s.t, err, &refusal)
	require.NotEmpty(s.t, refusal.Blockers, refusal.Message)
	require.Equal(s.t, kind, refusal.Blockers[0].Kind, refusal.Message)
	return res.Task.Requests
}

func (s *trial) approve(id string) error {
	_, err := s.other.Decide(s.t.Context(), task.DecideRequest{TaskID: "t", GateID: id, Verdict: task.Approve, Actor: tester})
	return err
}

// complete has the gate asked and approved, and returns the content of the step's commit.
func (s *trial) complete() map[string]string {
	s.t.Helper()
	s.refusedFor(task.BlockGate)
	return s.closeWith("g")
}

// closeWith approves the request that the step waits for, and returns the content of the step's commit.
func (s *trial) closeWith(requestID string) map[string]string {
	s.t.Helper()
	require.NoError(s.t, s.approve(requestID))
	if s.other != s.holder { // only the holder can commit
		_, err := s.holder.Advance(s.t.Context(), task.AdvanceRequest{TaskID: "t"})
		require.NoError(s.t, err)
	}
	audit, err := s.holder.Audit(s.t.Context(), task.AuditRequest{TaskID: "t", Rerun: true})
	require.NoError(s.t, err)
	require.True(s.t, audit.Sound(), audit.Steps)
	require.Equal(s.t, task.Completed, audit.Task.Status)
	closure := audit.Task.Closures[len(audit.Task.Closures)-1]
	require.Equal(s.t, task.Proven, closure.Outcome)
	return s.tree().Content(closure.Commit)
}

func closesOnlyOnWhatPassed(s *trial) {
	s.write("code", "wrong")
	s.refusedFor(task.BlockUnverified)
	s.verify(tasktest.Reply{ExitCode: 1})
	s.refusedFor(task.BlockFailed)
	s.verify(tasktest.Reply{})
	s.tree().Write("code", "right")
	s.refusedFor(task.BlockStale)
	s.verify(tasktest.Reply{})
	assert.Equal(s.t, "right", s.complete()["code"])
}

func needsTests(s *trial) {
	s.write("code", "untested")
	s.verify(tasktest.Reply{Stderr: "Ran 0 tests in 0.000s\n"})
	assert.Empty(s.t, s.refusedFor(task.BlockNoTests), "nobody is asked")
}

func leavesOutByProducts(s *trial) {
	s.write("code", "right")
	tree := s.tree()
	s.verify(tasktest.Reply{Do: func() { tree.Write("coverage.out", "figures") }})
	assert.NotContains(s.t, s.complete(), "coverage.out")
}

func holdsProtectedFiles(s *trial) {
	const path, content = "accept", "gutted"
	s.write("code", "right")
	s.tree().Write(path, content)
	s.verify(tasktest.Reply{})
	asked := s.refusedFor(task.BlockGate)
	require.Len(s.t, asked, 1)
	require.Equal(s.t, task.RequestProtect, asked[0].Kind)
	require.Error(s.t, s.approve("g"), "the gate does not cover that file")
	assert.NotEqual(s.t, content, s.tree().Committed()[path])
	require.NoError(s.t, s.approve(asked[0].ID))
	assert.Equal(s.t, content, s.complete()[path])
}

// suite passes if the file code has the content of each test.
func (s *trial) suite() tasktest.Reply {
	return tasktest.Reply{Judge: func(c task.Command) tasktest.Reply {
		files := s.holder.workspace.Files(c.Root)
		if strings.Contains(files["code"], files["old_test.x"]) && strings.Contains(files["code"], files["new_test.x"]) {
			return tasktest.Reply{}
		}
		return tasktest.Reply{ExitCode: 1}
	}}
}

// withoutGate has a person take the step's gate away, so that only a doubt can hold it.
func (s *trial) withoutGate() {
	phases := s.status().Task.Phases
	phases[0].Steps[0].Gate = nil
	res, err := s.holder.Amend(s.t.Context(), task.AmendRequest{TaskID: "t", Phases: phases})
	require.NoError(s.t, err)
	require.Len(s.t, res.Task.Requests, 1)
	require.NoError(s.t, s.approve(res.Task.Requests[0].ID))
}

// completeOver shows that one doubt holds the step until a person approves it, and that it is then on record.
func (s *trial) completeOver(kind doubt.Kind, blocker task.BlockerKind) map[string]string {
	s.t.Helper()
	asked := s.refusedFor(blocker)
	require.Len(s.t, asked, 1)
	require.Len(s.t, asked[0].Doubts, 1)
	require.Equal(s.t, kind, asked[0].Doubts[0].Kind)
	require.Empty(s.t, s.status().Task.Closures)
	content := s.closeWith(asked[0].ID)
	closure := s.status().Task.Closures[0]
	require.Len(s.t, closure.Held, 1)
	assert.Equal(s.t, kind, closure.Held[0].Kind)
	log, err := s.tree().Log(s.t.Context(), closure.Commit, 1)
	require.NoError(s.t, err)
	assert.Equal(s.t, tester.Who(), evidence.Parse(log[0].Message)[0].DecidedBy())
	return content
}

func holdsRiskyFiles(s *trial) {
	s.withoutGate()
	s.write("code", "right")
	s.tree().Write(".env", "TOKEN=1")
	s.verify(tasktest.Reply{})
	s.refusedFor(task.BlockDoubt)
	assert.NotContains(s.t, s.tree().Committed(), ".env")
	assert.Equal(s.t, "TOKEN=1", s.completeOver(doubt.RiskyFile, task.BlockDoubt)[".env"])
}

func showsDoubtsAtTheGate(s *trial) {
	s.write("code", "right")
	s.tree().Write(".env", "TOKEN=1")
	s.verify(tasktest.Reply{})
	assert.Equal(s.t, "TOKEN=1", s.completeOver(doubt.RiskyFile, task.BlockGate)[".env"])
}

func holdsChangedTests(s *trial) {
	s.withoutGate()
	s.write("code", "broken")
	s.write("old_test.x", "broken")
	s.verify(s.suite())
	assert.Equal(s.t, "broken", s.completeOver(doubt.TestsChanged, task.BlockDoubt)["old_test.x"])
}

func acceptsAddedTests(s *trial) {
	s.withoutGate()
	s.write("code", "old and new")
	s.write("new_test.x", "new")
	s.verify(s.suite())
	res, err := s.holder.Advance(s.t.Context(), task.AdvanceRequest{TaskID: "t"})
	require.NoError(s.t, err)
	assert.Empty(s.t, res.Closed.Held)
	assert.Equal(s.t, doubt.OldTestsHold, res.Closed.Assessment.OldTests)
}

func holdsUnconfirmedWork(s *trial) {
	s.withoutGate()
	begun, err := s.holder.Runs().BeginCall(s.t.Context(), "t", "", "work")
	require.NoError(s.t, err)
	_, err = s.holder.Runs().EndCall(s.t.Context(), begun, metrics.Usage{}, "")
	require.NoError(s.t, err)
	s.write("code", "old and irrelevant")
	s.verify(s.suite())
	_, err = s.holder.RecordReview(s.t.Context(), task.RecordReviewRequest{TaskID: "t", Passed: true})
	require.NoError(s.t, err)
	if s.placement == onBranch {
		s.completeOver(doubt.Unconfirmed, task.BlockDoubt)
		return
	}
	assert.Empty(s.t, s.status().Blockers, "only a branch task can land unseen")
}

func approvesOnlyWhatWasShown(s *trial) {
	s.write("code", "shown")
	s.verify(tasktest.Reply{})
	s.refusedFor(task.BlockGate)
	s.tree().Write("code", "swapped")
	_ = s.approve("g") // the holder refuses it at once, and another machine cannot tell
	s.verify(tasktest.Reply{})
	s.refusedFor(task.BlockGate)
	assert.Equal(s.t, task.Active, s.status().Task.Status)
}

func keepsItsChecks(s *trial) {
	_, err := s.holder.Amend(s.t.Context(), task.AmendRequest{
		TaskID: "t", Phases: gatedPhase(task.Verification{}), Verification: &task.Verification{},
	})
	require.NoError(s.t, err)
	s.write(task.PolicyFile, "{}")
	s.verify(tasktest.Reply{ExitCode: 1})
	s.refusedFor(task.BlockFailed)
}

func holdsDependants(s *trial) {
	_, err := s.other.Create(s.t.Context(), task.CreateRequest{
		ID: "next", Name: "N", Phases: gatedPhase(task.Verification{}), After: []string{"t"},
	})
	require.NoError(s.t, err)
	waits := func() bool {
		res, err := s.other.Reader().Status(s.t.Context(), "next")
		require.NoError(s.t, err)
		return len(res.Task.Waiting()) > 0
	}
	s.write("code", "right")
	s.verify(tasktest.Reply{})
	assert.True(s.t, waits())
	s.complete()
	if s.placement == onBranch {
		s.runner.On("test", tasktest.Reply{ExitCode: 1})
		_, err := s.holder.Land(s.t.Context(), task.LandRequest{TaskID: "t"})
		require.ErrorIs(s.t, err, task.ErrBlocked, "a landing runs the check again")
		assert.True(s.t, waits())
		return
	}
	assert.False(s.t, waits())
}

func provesAgainAfterReopening(s *trial) {
	s.write("code", "right")
	s.verify(tasktest.Reply{})
	s.complete()
	_, err := s.holder.Reopen(s.t.Context(), task.ReopenRequest{TaskID: "t", StepID: "a", Reason: "Again", Actor: tester})
	require.NoError(s.t, err)
	s.refusedFor(task.BlockUnverified)
	s.verify(tasktest.Reply{})
	s.refusedFor(task.BlockGate)
}
