package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/task/evidence"
)

// ErrUnsigned is the cause of an [ErrForbidden] when a decision needs a signature and has no [Signer].
var ErrUnsigned = errors.New("it needs a signature")

// vet is applied to a task whenever it is read, so that an approval which was only written into the store opens nothing.
func (s *Service) vet(ctx context.Context, t Task) (Task, []string) {
	if len(s.opts.Signers) > 0 {
		t.meta.Signers = s.opts.Signers
	}
	if !t.NeedsSignature() {
		return t, nil
	}
	return t.withSignedOnly(func(signature evidence.Signature) error {
		_, err := s.verify(ctx, t, signature)
		return err
	})
}

// verify returns the name of the signer, which is empty if the task has none.
func (s *Service) verify(ctx context.Context, t Task, signature evidence.Signature) (name string, err error) {
	for _, signers := range t.signerLists() {
		if s.opts.Verifier == nil {
			return "", errors.New("this host cannot check signatures; give its service a Verifier")
		}
		found, err := s.opts.Verifier.Verify(context.WithoutCancel(ctx), signers, signature)
		if err != nil {
			return "", err
		}
		name = cmp.Or(name, found)
	}
	return name, nil
}

// A signed is a person's signature, which has been verified if there are signers. The zero one is none.
type signed struct {
	evidence.Signature
	name string
}

// as puts the name that the list of signers gives in the place of the one that the host believes.
func (s signed) as(a Actor) Actor { return Actor{By: cmp.Or(s.name, a.By), Via: a.Via} }

// sign has a person sign, if the task needs that or there is a signer anyway.
func (c *call) sign(ctx context.Context, signer Signer, signing Signing) (s signed, err error) {
	if signer == nil && c.task.NeedsSignature() {
		return s, Errorf(ErrForbidden, "task %s has signers, so nothing was recorded: %w", c.id, ErrUnsigned)
	}
	if signer == nil {
		return s, nil
	}
	// The list that a request has stored is no evidence of what is in the tree.
	if signing.Changes == nil && signing.Tree != "" {
		if _, err := fetchPublished(ctx, c); err != nil {
			return s, err
		}
		signing.Changes, err = c.history().Diff(ctx, signing.Base, signing.Tree)
		if err != nil {
			return s, fmt.Errorf("nothing was signed, because what it would approve cannot be shown here: %w", err)
		}
	}
	s.Statement = signing.Statement
	s.Value, err = signer.Sign(ctx, signing)
	if err != nil {
		return s, fmt.Errorf("nothing was signed or recorded: %w", err)
	}
	s.name, err = c.verify(ctx, c.task, s.Signature)
	if err != nil {
		return s, Errorf(ErrForbidden, "nothing was recorded, because the signature does not count: %w", err)
	}
	return s, nil
}

// checkSigned refuses an approval that lacks the signature which the task needs, or has one for something else.
func (t Task) checkSigned(s signed, want Signing) error {
	if s.Statement != want.Statement && (s.Statement != "" || t.NeedsSignature()) {
		return Errorf(ErrConflict, "task %s changed while the decision was being signed, so nothing was recorded; decide again", t.ID)
	}
	return nil
}

// auditSignatures holds the commits from the base's tip to ours to the signers of that tip and of the pool.
// The task's own record is not asked, since its agent may have written that. A flaw is
// returned if nobody has signed ours, or with whole set, for any fault.
func (b branchCall) auditSignatures(ctx context.Context, tip, ours string, whole bool) (signer string, err error) {
	policy, err := policyAt(ctx, b.history(), tip)
	if err != nil {
		return "", err
	}
	t := b.task
	t.Policy = policy
	for _, signers := range t.signerLists() {
		history, err := b.branch.History()
		if err != nil {
			return "", err
		}
		report, err := evidence.Audit(ctx, history, tip, ours, &evidence.Options{Signers: signers, Verifier: b.opts.Verifier})
		if err != nil || len(report.Findings) == 0 {
			return "", err
		}
		signer = report.Findings[len(report.Findings)-1].Signer
		if signer == "" || whole && !report.Sound() {
			changes, err := b.history().Diff(ctx, t.meta.Sync.Synced, t.meta.Sync.Reference)
			return "", cmp.Or[error](err, &flaw{summary: firstFault(report.Findings), unsigned: &unsignedWork{policy, changes}})
		}
	}
	return signer, nil
}

// firstFault prefers what is wrong with a task's last step, from which the other faults often follow.
func firstFault(findings []evidence.Finding) string {
	faulty := without(findings, func(f evidence.Finding) bool { return len(f.Faults) == 0 })
	if len(faulty) == 0 {
		return "no signer has approved it"
	}
	ends := func(f evidence.Finding) bool { return f.Record != nil && f.Record.Kind == evidence.LastStep }
	f := faulty[max(0, slices.IndexFunc(faulty, ends))]
	return fmt.Sprintf("of its commit %.7s: %s", f.Commit, f.Faults[0])
}
