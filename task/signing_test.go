package task_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/tasktest"
)

const (
	owner, intruder = tasktest.Signer("owner"), tasktest.Signer("intruder")
	signedPolicy    = `{"signers": ["owner"], "verification": {"protect": ["accept"]}}`
)

// verifying gives the shop's service a verifier, and signers for the pool.
func (s shop) verifying(verifier evidence.Verifier, signers ...string) shop {
	var err error
	s.Service, err = task.NewService(s.store, s.workspace, s.runner,
		&task.Options{Clock: s.clock, Forge: s.forge, Signers: signers, Verifier: verifier})
	require.NoError(s.t, err)
	return s
}

func signedShop(t *testing.T, steps ...task.Step) shop {
	return openShop(t, signedPolicy).verifying(tasktest.Verifier{}).with(steps...)
}

func (s shop) sign(id string, signer task.Signer) (task.AdvanceResult, error) {
	return s.Decide(s.ctx, task.DecideRequest{GateID: id, Verdict: task.Approve, Actor: person, Signer: signer})
}

// signAll has the agent advance, and a person sign all that it asks until the step closes.
func (s shop) signAll(signer task.Signer) {
	s.t.Helper()
	s.verify(tasktest.Reply{})
	for range 3 {
		res, err := s.Advance(s.ctx, task.AdvanceRequest{})
		if err != nil {
			require.NotEmpty(s.t, res.Task.Requests, err)
			res, err = s.sign(res.Task.Requests[0].ID, signer)
		}
		if require.NoError(s.t, err); res.Closed != nil {
			return
		}
	}
	require.Fail(s.t, "the step does not close", "%+v", s.status())
}

// signersSince returns the signer of each commit on main, after an audit that must find no fault.
func (s shop) signersSince(base string) (names []string) {
	s.t.Helper()
	report, err := evidence.Audit(s.ctx, s.project.History(nil), base, "main",
		&evidence.Options{AllowForeign: true, Verifier: tasktest.Verifier{}})
	require.NoError(s.t, err)
	require.True(s.t, report.Sound(), "%+v", report.Findings)
	for _, f := range report.Findings {
		names = append(names, f.Signer)
	}
	return names
}

type signerFunc func(task.Signing) error

func (f signerFunc) Sign(ctx context.Context, s task.Signing) (string, error) {
	if err := f(s); err != nil {
		return "", err
	}
	return owner.Sign(ctx, s)
}

// gullible stands for a program that an agent has changed so that it believes any signature.
type gullible struct{}

func (gullible) Verify(context.Context, []string, evidence.Signature) (string, error) {
	return "owner", nil
}

func TestTheLastStepNeedsASignatureForTheWholeTask(t *testing.T) {
	s := signedShop(t, checked("a"), checked("b"))
	s.work("one", "1")
	s.onMain("theirs", "x")
	s.sync()
	s.repo.Write("two", "2")
	s.verify(tasktest.Reply{})
	res, err := s.Advance(s.ctx, task.AdvanceRequest{})
	require.ErrorIs(t, err, task.ErrBlocked)
	request := res.Task.Requests[0]
	assert.True(t, request.NeedsSignature)
	assert.Len(t, request.Changes, 2)

	_, err = s.sign("gate-b", nil)
	require.ErrorIs(t, err, task.ErrUnsigned)
	_, err = s.sign("gate-b", intruder)
	require.ErrorIs(t, err, task.ErrForbidden)
	_, err = s.Waive(s.ctx, task.WaiveRequest{Reason: "because", Actor: person})
	require.ErrorIs(t, err, task.ErrUnsigned)
	_, err = s.sign("gate-b", signerFunc(func(task.Signing) error { return errors.New("declined") }))
	require.ErrorContains(t, err, "declined")
	assert.Empty(t, s.status().Task.Decisions)

	diff, err := s.Reader().Diff(s.ctx, task.DiffRequest{RequestID: "gate-b"})
	require.NoError(t, err)
	require.Len(t, diff.Changes, 2, "both steps, and nothing of the base's")
	closed, err := s.sign("gate-b", signerFunc(func(shown task.Signing) error {
		assert.Equal(t, diff.Changes, shown.Changes)
		assert.Equal(t, res.Task.Statement(request), shown.Statement)
		return nil
	}))
	require.NoError(t, err)
	assert.Equal(t, "owner", closed.Closed.By)

	s.onMain("later", "x")
	assert.Equal(t, "owner", s.lands().Landing.Signer)
	assert.Equal(t, []string{"", "", "owner", "owner", "owner", "owner"}, s.signersSince(s.first))
}

func TestTurningDownNeedsNoSignature(t *testing.T) {
	s := signedShop(t, gated("a"))
	res, err := s.Decide(s.ctx, task.DecideRequest{GateID: "g-a", Verdict: task.Reject, Actor: person})
	require.NoError(t, err)
	assert.NotNil(t, res.Task.Work.Feedback)
}

func TestAStoredApprovalCountsOnlyForWhatWasSigned(t *testing.T) {
	for name, edit := range map[string][]string{
		"untouched":       nil,
		"no signature":    {`"signature"`, `"other"`},
		"another key":     {" by owner", " by intruder"},
		"another task":    {"task=t ", "task=u "},
		"another step":    {"step=a ", "step=b "},
		"another visit":   {"visit=1 ", "visit=2 "},
		"another verdict": {"verdict=approve", "verdict=waive"},
	} {
		t.Run(name, func(t *testing.T) {
			s := signedShop(t, gated("a"))
			_, err := s.Pause(s.ctx, task.PauseRequest{})
			require.NoError(t, err)
			res, err := s.sign("g-a", owner)
			require.NoError(t, err)
			if d := res.Task.Decisions[0]; edit != nil { // a signature that is real, but for the edited statement
				s.editDocument(edit...)
				if replayed := s.status().Task.Decisions[0].Statement; replayed != d.Statement {
					value, _ := owner.Sign(s.ctx, task.Signing{Statement: replayed})
					s.editDocument(d.Signature, value)
				}
				assert.Contains(t, fmt.Sprint(s.status().Warnings), "does not count")
			}
			_, err = s.Resume(s.ctx, "t")
			require.NoError(t, err)
			_, err = s.Advance(s.ctx, task.AdvanceRequest{})
			assert.Equal(t, edit != nil, errors.Is(err, task.ErrBlocked), err)
		})
	}
}

func TestAnApprovalOfProtectedFilesCoversNoOthers(t *testing.T) {
	s := signedShop(t, plain("a"), plain("b"))
	s.repo.Write("accept", "mended")
	_, _ = s.Advance(s.ctx, task.AdvanceRequest{})
	res, err := s.sign("protect:1", owner)
	require.NoError(t, err)
	require.Empty(t, s.blockers())

	mended := s.status().Changes[0].ID
	s.repo.Write("accept", "gutted")
	s.editDocument(mended, s.status().Changes[0].ID)
	assert.Equal(t, []task.BlockerKind{task.BlockGate}, s.blockers())
	assert.NotEmpty(t, res.Task.Decisions[0].Signature)
}

func TestLandingTrustsOnlyTheBase(t *testing.T) {
	for name, c := range map[string]struct{ path, content string }{
		"an ordinary file":     {"file", "x"},
		"a protected file":     {"accept", "gutted"},
		"a key that it listed": {task.PolicyFile, `{"signers": ["owner", "intruder"]}`},
	} {
		t.Run(name, func(t *testing.T) {
			s := signedShop(t, checked("a"), checked("b")).verifying(gullible{})
			s.repo.Write(c.path, c.content)
			s.signAll(intruder)
			s.signAll(intruder)

			s.verifying(tasktest.Verifier{})
			_, err := s.Land(s.ctx, task.LandRequest{PullRequest: true})
			require.ErrorContains(t, err, "intruder is not among the signers")
			s.verifying(gullible{}).signAll(intruder)
			res, err := s.verifying(tasktest.Verifier{}).land()
			require.ErrorIs(t, err, task.ErrBlocked)
			assert.Equal(t, s.first, s.tip("main"))
			assert.Equal(t, "Have the result signed", res.Task.Step().Name)

			s.signAll(owner)
			s.lands()
			assert.NotContains(t, s.signersSince(s.first), "")
		})
	}
}

func TestSignersThatCameAfterATaskWasCompleted(t *testing.T) {
	s := openShop(t, "").verifying(tasktest.Verifier{}).with(checked("a"))
	s.work("file", "x")
	base := s.onMain(task.PolicyFile, signedPolicy)
	_, err := s.land()
	require.ErrorContains(t, err, "no signer has approved it")
	s.signAll(owner)
	s.lands()
	assert.Equal(t, []string{"owner", "owner", "owner", "owner"}, s.signersSince(base))
}

func TestNewSignersCountOnceTheyHaveLanded(t *testing.T) {
	s := signedShop(t, checked("a"), checked("b"))
	s.repo.Write(task.PolicyFile, `{"signers": ["heir"]}`)
	s.signAll(owner)
	s.verify(tasktest.Reply{})
	_, err := s.sign("gate-b", tasktest.Signer("heir"))
	require.ErrorIs(t, err, task.ErrForbidden)
	s.signAll(owner)
	s.lands()

	_, err = s.Reopen(s.ctx, task.ReopenRequest{Reason: "More", Actor: person})
	require.NoError(t, err)
	s.repo.Write("file", "x")
	s.signAll(tasktest.Signer("heir"))
	s.lands()
	assert.Equal(t, []string{"owner", "owner", "owner", "heir", "heir"}, s.signersSince(s.first))
}

func TestAResolvedConflictNeedsANewSignature(t *testing.T) {
	s := signedShop(t, checked("a"))
	s.repo.Write("shared", "ours\n")
	s.signAll(owner)
	base := s.onMain("shared", "theirs\n")
	_, err := s.land()
	require.ErrorIs(t, err, task.ErrConflict)
	s.repo.Write("shared", "both\n")
	s.verify(tasktest.Reply{})
	assert.Equal(t, []task.BlockerKind{task.BlockGate}, s.blockers())
	s.signAll(owner)
	s.lands()
	assert.NotContains(t, s.signersSince(base), "")
}

func TestASignedWaiverAndAmendment(t *testing.T) {
	s := signedShop(t, checked("a"), gated("b"))
	s.amend(plain("a"))
	_, err := s.sign("amend:1", nil)
	require.ErrorIs(t, err, task.ErrUnsigned)
	_, err = s.sign("amend:1", signerFunc(func(shown task.Signing) error {
		assert.NotEmpty(t, shown.Edits)
		return nil
	}))
	require.NoError(t, err)
	assert.Equal(t, []task.BlockerKind{task.BlockGate}, s.blockers(), "deleting the last gate gains nothing")

	s.repo.Write("accept", "x")
	_, err = s.Waive(s.ctx, task.WaiveRequest{Reason: "two\n lines ", Actor: person, Signer: owner})
	require.NoError(t, err)
	s.lands()
	assert.Equal(t, []string{"owner", "owner"}, s.signersSince(s.first))
}

func TestThePoolsSignersStayWithItsTasks(t *testing.T) {
	s := openShop(t, signedPolicy).verifying(tasktest.Verifier{}, "intruder").with(gated("a"))
	for _, onOneList := range []task.Signer{owner, intruder} {
		_, err := s.verifying(tasktest.Verifier{}).sign("g-a", onOneList)
		require.ErrorContains(t, err, "not among the signers")
	}
	_, err := s.verifying(nil).sign("g-a", owner)
	require.ErrorContains(t, err, "cannot check signatures")
	_, err = s.verifying(tasktest.Verifier{}, "owner").sign("g-a", owner)
	require.NoError(t, err)
}

func TestATaskInPlaceIsSignedForSinceItsLastCompletion(t *testing.T) {
	s := openShop(t, signedPolicy).verifying(tasktest.Verifier{})
	s.repo = s.project
	_, err := s.Create(s.ctx, task.CreateRequest{ID: "t", Name: "T", Phases: onePhase(checked("a"), checked("b")), Workdir: "/shop"})
	require.NoError(t, err)
	s.work("one", "1")
	s.signAll(owner)
	later := s.onMain("theirs", "x")
	_, err = s.Reopen(s.ctx, task.ReopenRequest{Reason: "More", Actor: person})
	require.NoError(t, err)
	s.repo.Write("two", "2")
	s.signAll(owner)
	assert.Equal(t, []string{"owner", "owner", "", "owner"}, s.signersSince(s.first))
	assert.Equal(t, []string{"owner"}, s.signersSince(later))
}
