package evidence_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/doubt"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/internal/statement"
	"github.com/longhaul/longhaul/task/tasktest"
)

func held(r *evidence.Record) {
	r.Held = []doubt.Doubt{{Kind: doubt.TestsChanged, Message: "the old tests fail"}}
}

func decided(request, verdict string) recordEdit {
	return func(r *evidence.Record) {
		r.Decisions = append(r.Decisions, evidence.Decision{Request: request, Verdict: verdict, By: "tester"})
	}
}

func TestAHoldingDoubtNeedsAnApproval(t *testing.T) {
	const fault = "proven: nobody approved the doubt tests_changed: the old tests fail"
	for name, c := range map[string]struct {
		edit recordEdit
		want string
	}{
		"no decision":     {all(), fault},
		"a rejection":     {decided("doubt:1", "Reject"), fault},
		"another request": {decided("protect:1", "Approve"), fault},
		"an approval":     {decided("doubt:1", string(task.Approve)), "proven"},
		"a gate":          {func(r *evidence.Record) { r.By = "tester" }, "proven"},
		"a waiver":        {func(r *evidence.Record) { r.Outcome, r.By, r.Waiver = "waived", "tester", "why" }, "waived"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newForger(t)
			f.step("a", "x", all(midway, held, c.edit))
			f.step("b", "x", nil)
			f.merge(message(f.record(all(landing, held))))
			assert.Equal(t, c.want+" | proven | proven", f.verdict(evidence.Options{}))
		})
	}
}

func TestTheApprovalOfADoubtIsForItsContent(t *testing.T) {
	f := newForger(t)
	f.Write("a", "x")
	r := f.record(all(held, decided("doubt:1", "Approve")))
	r.Change = &evidence.Change{From: f.base, FirstStep: r.Step}
	f.Write("a", "edited")
	f.Commit(message(r))
	assert.Contains(t, f.verdict(evidence.Options{Rerun: true}), "the approval by tester is for other content")
}

func TestWithSignersTheApprovalOfADoubtIsSigned(t *testing.T) {
	ofDoubt := func(s *statement.Statement) { s.Request, s.Ends, s.Checks = "doubt:1", "", "" }
	for name, c := range map[string]struct {
		signer tasktest.Signer
		edit   func(*statement.Statement)
		want   string
	}{
		"signed":        {"owner", ofDoubt, `^proven \| proven$`},
		"a signed gate": {"owner", func(s *statement.Statement) { s.Ends = statement.EndsStep }, `^proven \| proven$`},
		"a stranger":    {"intruder", ofDoubt, `no signer approved the doubt`},
		"an amendment":  {"owner", func(s *statement.Statement) { s.Request, s.Ends = "amend:1", "" }, `no signer approved the doubt`},
		"another tree":  {"owner", func(s *statement.Statement) { ofDoubt(s); s.Tree = "other" }, `another tree: no signer approved`},
		"another step":  {"owner", func(s *statement.Statement) { ofDoubt(s); s.Step = "b" }, `another step: no signer approved`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newForger(t)
			f.step("a", "x", all(midway, held, decided("doubt:1", "Approve"), f.signed(c.signer, f.base, c.edit)))
			f.step("b", "x", f.signed("owner", f.base, nil))
			assert.Regexp(t, c.want, f.verdict(evidence.Options{Signers: []string{"owner"}, Verifier: tasktest.Verifier{}}))
		})
	}
}

func TestAStepWithNoChecksIsNotCalledProven(t *testing.T) {
	f := newForger(t)
	f.Commit("Checkpoint\n")
	f.step("a", "x", func(r *evidence.Record) {
		r.Kind, r.Base, r.Outcome, r.Checks = evidence.Step, f.base, "unchecked", nil
	})
	f.step("b", "x", nil)
	assert.Equal(t, "unchecked | unchecked | proven", f.verdict(evidence.Options{}))
}
