package evidence_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/internal/statement"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/tasktest"
)

type recordEdit = func(*evidence.Record)

// signed has a person sign a record as a change to base. edit makes the signature one that they gave for something else.
func (f forger) signed(name tasktest.Signer, base string, edit func(*statement.Statement)) recordEdit {
	return func(r *evidence.Record) {
		s := statement.Statement{
			Task: r.Task, Step: "a", Request: "g", Verdict: statement.Approve, Ends: statement.EndsTask,
			Base: base, Tree: r.Fingerprint, Checks: statement.OfChecks(r.Checks),
		}
		if edit != nil {
			edit(&s)
		}
		value, _ := name.Sign(f.t.Context(), task.Signing{Statement: s.String()})
		r.Signatures = append(r.Signatures, evidence.Signature{Statement: s.String(), Value: value})
	}
}

func all(edits ...recordEdit) recordEdit {
	return func(r *evidence.Record) {
		for _, edit := range edits {
			edit(r)
		}
	}
}

func (f forger) allowSigned(name tasktest.Signer, path string) recordEdit {
	return func(r *evidence.Record) {
		f.allow(path)(r)
		f.signed(name, f.base, func(s *statement.Statement) {
			s.Request, s.Ends, s.About = "protect:1", "", statement.OfFiles(r.Allowed)
		})(r)
	}
}

func midway(r *evidence.Record) { r.Kind = evidence.Step }

const withIntruder = `{"signers": ["owner", "intruder"]}`

func TestAuditWithSigners(t *testing.T) {
	replayed := func(edit func(*statement.Statement)) func(*forger) {
		return func(f *forger) { f.step("a", "x", f.signed("owner", f.base, edit)) }
	}
	for name, c := range map[string]struct {
		build func(*forger)
		want  string
	}{
		"a signed task": {func(f *forger) {
			f.step("a", "x", midway)
			f.step("b", "x", f.signed("owner", f.base, nil))
			f.merge(message(f.record(landing)))
		}, `^proven \| proven \| proven$`},
		"no signature":       {func(f *forger) { f.step("a", "x", nil) }, `no signer has approved it$`},
		"an unfinished task": {func(f *forger) { f.step("a", "x", midway) }, `no signer has approved the result of its task$`},
		"a key not on the list": {func(f *forger) { f.step("a", "x", f.signed("intruder", f.base, nil)) },
			`intruder is not among the signers`},
		"another task":    {replayed(func(s *statement.Statement) { s.Task = "u" }), `for another task`},
		"another step":    {replayed(func(s *statement.Statement) { s.Step = "b" }), `for another step`},
		"an earlier gate": {replayed(func(s *statement.Statement) { s.Ends = statement.EndsStep }), `for another step`},
		"another visit":   {replayed(func(s *statement.Statement) { s.Visit = 1 }), `for another visit`},
		"another verdict": {replayed(func(s *statement.Statement) { s.Verdict = statement.Waive }), `for another verdict`},
		"another tree":    {replayed(func(s *statement.Statement) { s.Tree = "other" }), `for another tree`},
		"other checks":    {replayed(func(s *statement.Statement) { s.Checks = "other" }), `for another set of checks`},
		"an amendment": {replayed(func(s *statement.Statement) { s.Request, s.Ends = "amend:1", "" }),
			`no signer has approved it$`},
		"an approval as a waiver": {func(f *forger) {
			f.step("accept", "x", all(f.signed("owner", f.base, nil), func(r *evidence.Record) { r.Outcome = "waived" }))
		}, `for another verdict`},
		"a whole record on other content": {func(f *forger) {
			r := f.record(f.signed("owner", f.base, nil))
			f.Write("a", "x")
			f.Commit(message(r))
		}, `^moved: no signer has approved it: owner signed another tree`},
		"work after the signature": {func(f *forger) {
			f.step("a", "x", f.signed("owner", f.base, nil))
			f.step("b", "x", nil)
			f.merge(message(f.record(landing)))
		}, `^proven \| proven: no signer has approved it \| proven: no signer`},
		"work beneath the signed base": {func(f *forger) {
			f.Write("hidden", "x")
			hidden := f.Commit(message(f.record(midway)))
			f.step("a", "x", f.signed("owner", hidden, nil))
		}, `^proven: no signer has approved the result of its task \| proven$`},
		"work beneath the signed base, passed off as a checkpoint": {func(f *forger) {
			f.Write("hidden", "x")
			f.step("a", "x", all(f.signed("owner", f.Commit("Hidden\n"), nil), func(r *evidence.Record) { r.Base = f.base }))
		}, `^proven: no signer has approved the result of its task \| proven$`},
		"a checkpoint that the signer saw": {func(f *forger) {
			f.Commit("Checkpoint\n")
			f.step("a", "x", all(f.signed("owner", f.base, nil), func(r *evidence.Record) { r.Base = f.base }))
		}, `^proven \| proven$`},
		"an old tree that undoes later work": {func(f *forger) {
			signed := f.record(f.signed("owner", f.base, nil))
			f.Write("fix", "x")
			f.base = f.Commit("A fix\n")
			f.Remove("fix")
			f.Commit(message(signed))
		}, `but it also builds on`},
		"a base that nobody has": {func(f *forger) { f.step("a", "x", f.signed("owner", "elsewhere", nil)) }, `does not have`},
		"a forge's merge with more than was signed": {func(f *forger) {
			f.step("a", "x", f.signed("owner", f.base, nil))
			f.Write("extra", "x")
			f.merge("Merge pull request\n")
		}, `not the clean merge of its task: extra`},
		"a protected file, signed for": {func(f *forger) {
			f.step("accept", "x", all(f.allowSigned("owner", "accept"), f.signed("owner", f.base, nil)))
		}, `^proven$`},
		"a protected file, only on record": {func(f *forger) {
			f.step("accept", "x", all(f.allow("accept"), f.signed("owner", f.base, nil)))
		}, `no signed approval of that`},
		"a key that the task lists itself": {func(f *forger) {
			f.step(task.PolicyFile, withIntruder, all(f.allowSigned("intruder", task.PolicyFile), f.signed("intruder", f.base, nil)))
		}, `no signed approval of that.*intruder is not among the signers`},
		"a new key before an old one has signed for its task": {func(f *forger) {
			f.step(task.PolicyFile, withIntruder, all(midway, f.allowSigned("owner", task.PolicyFile)))
			f.step("a", "x", all(func(r *evidence.Record) { r.Task = "u" }, f.signed("intruder", f.base, nil)))
		}, `intruder is not among the signers`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newForger(t)
			f.Write(task.PolicyFile, `{"signers": ["owner"], "verification": {"protect": ["accept"]}}`)
			f.base = f.Commit("Name a signer\n")
			c.build(&f)
			for _, rerun := range []bool{false, true} {
				assert.Regexp(t, c.want, f.verdict(evidence.Options{Verifier: tasktest.Verifier{}, Rerun: rerun, AllowForeign: true}))
			}
		})
	}
}

func TestARevertedChangeCannotBeBroughtAgain(t *testing.T) {
	f := newForger(t)
	began := f.base
	r := f.step("a", "x", f.signed("owner", began, nil))
	f.Remove("a")
	f.base = f.Commit("Revert\n")
	again, err := f.CreateCommit(t.Context(), repo.Draft{Parent: began, Tree: r.Fingerprint, Message: "Again\n" + message(r)})
	require.NoError(t, err)
	report, err := evidence.Audit(t.Context(), f.History(nil), f.base, again.ID,
		&evidence.Options{Signers: []string{"owner"}, Verifier: tasktest.Verifier{}})
	require.NoError(t, err)
	assert.Contains(t, report.Findings[0].Faults[0], "its signature was used before")

	_, err = evidence.Audit(t.Context(), f.History(nil), f.base, again.ID, &evidence.Options{Signers: []string{"owner"}})
	require.ErrorContains(t, err, "needs Options.Verifier")
}

// FuzzAudit holds that no message gets a commit past an audit with signers, but the one that was signed for its content.
func FuzzAudit(f *testing.F) {
	f.Add(message(fullRecord("x")))
	f.Add("Longhaul-Task: t\nLonghaul-Fingerprint: x\nLonghaul-Statement: task=t visit=1 ends=task\nLonghaul-Signature: " +
		"00 by owner\nLonghaul-Digest: \n")
	f.Fuzz(func(t *testing.T, damaged string) {
		forger := newForger(t)
		signed := message(forger.record(forger.signed("owner", forger.base, nil)))
		forger.Write("a", "x")
		tree := forger.record(nil).Fingerprint
		forger.Commit(signed + strings.ReplaceAll(damaged, "Fingerprint: x", "Fingerprint: "+tree))
		assert.Contains(t, forger.verdict(evidence.Options{Signers: []string{"owner"}, Verifier: tasktest.Verifier{}}),
			"no signer has approved")
	})
}
