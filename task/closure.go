package task

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/spec"
)

// An Outcome says on what grounds a step closed.
type Outcome string

// The outcomes.
const (
	Proven    Outcome = "proven"    // its required checks passed on the committed content
	Unchecked Outcome = "unchecked" // it had no required checks
	Waived    Outcome = "waived"    // a person closed it regardless
)

// A Closure records how a step ended. Its commit says the same in trailers.
type Closure struct {
	PhaseID string `json:"phase"`
	StepID  string `json:"step"`
	// Visit counts the times that the task had been reopened.
	Visit   int     `json:"visit,omitempty"`
	Outcome Outcome `json:"outcome"`
	Base    string  `json:"base"`
	Commit  string  `json:"commit"`
	// Fingerprint is the commit's tree.
	Fingerprint string `json:"fingerprint"`
	// Checks is the digest from the proof of a [Proven] step.
	Checks string `json:"checks,omitempty"`
	// Actor approved the step's gate, or waived the step for Reason.
	Actor
	Reason string `json:"reason,omitempty"`
	// Doubts says in one line why its pass may mean less than it seems, such as
	// earlier failures on the same content. It is empty if there is no such reason.
	Doubts string    `json:"doubts,omitempty"`
	At     time.Time `json:"at"`
}

// A commitText is what the caller wants said about a step's work.
type commitText struct {
	Message string `json:"message,omitempty"`
	Summary string `json:"summary,omitempty"`
}

// A pendingClosure is a step's closing, stored before its branch moves. While it
// stands no other change is made to the task, and whoever holds the
// repository's lock can tell from the branch whether to finish or drop it.
type pendingClosure struct {
	Closure Closure `json:"closure"`
	// Parent is where the branch is until it moves.
	Parent string `json:"parent"`
	// Decision is recorded only if the step closes.
	Decision    *Decision  `json:"decision,omitempty"`
	Summary     string     `json:"summary,omitempty"`
	Artifacts   []Artifact `json:"artifacts,omitempty"`
	IgnoreRules string     `json:"ignore_rules"`

	// draft is how Closure.Commit is to be made. Its message still lacks the trailers of record.
	draft  repo.Draft
	record evidence.Record
}

// A closeFunc decides whether the current step closes on the content that was seen.
type closeFunc func(t Task, v observation, now time.Time) (pendingClosure, error)

// byAdvance closes a step that nothing blocks.
func byAdvance(n commitText) closeFunc {
	return func(t Task, seen observation, now time.Time) (pendingClosure, error) {
		if err := t.checkWorkable(); err != nil {
			return pendingClosure{}, err
		}
		if blockers := t.blockers(seen); len(blockers) > 0 {
			return pendingClosure{}, blockedBy("step "+t.StepID+" cannot close", blockers)
		}
		c := Closure{Outcome: Unchecked}
		if t.checks().Required() {
			c.Outcome, c.Checks = Proven, t.Work.Proof.Checks
		}
		asked := t.meta.Approvals.CommitText
		n := commitText{Message: cmp.Or(n.Message, asked.Message, cmp.Or(t.Work.Submission, &Submission{}).CommitMessage), Summary: cmp.Or(n.Summary, asked.Summary)}
		var signature evidence.Signature
		if approval := t.meta.Approvals.Approval; approval != nil && t.Step().Gate != nil {
			c.Actor = approval.Actor
			if t.isSignedFor(*approval) {
				signature = approval.signature()
			} else if t.NeedsSignature() {
				return pendingClosure{}, Errorf(ErrConflict, "task %s has changed since gate %s was signed; try again", t.ID, approval.GateID)
			}
			if !t.atLastStep() || t.lastStep().Gate != nil { // the gate that signers add is no news
				n.Message = cmp.Or(n.Message, t.defaultSubject(approval.GateID))
			}
		}
		return t.reserve(c, n, nil, signature, seen, now), nil
	}
}

// byApproval closes a step by approving its gate.
func byApproval(req DecideRequest, s signed) closeFunc {
	return func(t Task, seen observation, now time.Time) (pendingClosure, error) {
		t, _, err := t.decideSigned(req, s, seen, now)
		if err != nil {
			return pendingClosure{}, err
		}
		r, err := byAdvance(commitText{Message: req.CommitMessage})(t, seen, now)
		r.Decision = t.meta.Approvals.Approval
		return r, err
	}
}

// byWaiver closes a step whatever blocks it. That decides its gate too.
func byWaiver(req WaiveRequest, s signed) closeFunc {
	req.Actor = s.as(req.Actor)
	return func(t Task, seen observation, now time.Time) (pendingClosure, error) {
		if err := cmp.Or(t.checkUnfinished(), t.checkValid(), t.checkSigned(s, t.waiverSigning(req.Reason, seen.Tree))); err != nil {
			return pendingClosure{}, err
		}
		var decision *Decision
		if gate := t.Step().Gate; gate != nil {
			decision = &Decision{
				GateID: gate.ID, Verdict: Approve, Comment: "Waived: " + req.Reason, Actor: req.Actor,
				StepID: t.StepID, Visit: t.meta.Visit, Fingerprint: seen.Tree, At: now, Statement: s.Statement, Signature: s.Value,
			}
		}
		r := t.reserve(Closure{Outcome: Waived, Actor: req.Actor, Reason: req.Reason}, commitText{Message: req.CommitMessage}, decision, s.Signature, seen, now)
		r.draft.SkipHooks = req.SkipHooks
		return r, nil
	}
}

// reserve completes c. decision is one that the task does not have on record yet, and
// signature, if it is not zero, the one that closes the step.
func (t Task) reserve(c Closure, n commitText, decision *Decision, signature evidence.Signature, seen observation, now time.Time) pendingClosure {
	c.PhaseID, c.StepID, c.Visit, c.Base, c.Fingerprint, c.At = t.PhaseID, t.StepID, t.meta.Visit, t.Work.Base, seen.Tree, now
	c.Doubts = strings.Join(t.cautions(seen), "; ")
	if decision != nil {
		t.Decisions = with(t.Decisions, *decision)
	}
	draft := t.placement().draft(t, repo.Head{Commit: cmp.Or(seen.foldOnto, seen.head.Commit)})
	draft.Tree, draft.Message = seen.Tree, cmp.Or(strings.TrimSpace(n.Message), t.defaultSubject(""))
	return pendingClosure{
		Closure:     c,
		Parent:      seen.head.Commit,
		Decision:    decision,
		Summary:     cmp.Or(n.Summary, listChanges(seen.changes)),
		Artifacts:   artifactsOf(seen.changes, now),
		IgnoreRules: seen.ignoreRules,
		draft:       draft,
		record:      t.stepRecord(c, draft, signature),
	}
}

// next returns the step after the current one.
func (t Task) next() (spec.PhaseStep, bool) {
	steps := spec.Flatten(t.Phases)
	if at := t.position(steps); at+1 < len(steps) {
		return steps[at+1], true
	}
	return spec.PhaseStep{}, false
}

// finishClosing completes the pending closure, whose commit has landed. HEAD is
// now on branch.
func (t Task) finishClosing(branch string, now time.Time) (Task, []Event) {
	r := *t.meta.Closing
	t.meta.Closing, t.Branch = nil, branch
	t.Closures = with(t.Closures, r.Closure)
	t = t.startFrom(r.Closure.Commit)
	t.ArtifactsSummary = cmp.Or(r.Summary, t.ArtifactsSummary)
	t.Artifacts = newestArtifacts(r.Artifacts, t.Artifacts)

	var events []Event
	if r.Decision != nil {
		t.Decisions = with(t.Decisions, *r.Decision)
		events = append(events, t.event(now, r.Decision.event()))
		if r.Closure.Outcome != Waived {
			t = t.noteDecision(*r.Decision)
		}
	}
	next, more := t.next()
	events = append(events, t.event(now, Event{
		Kind: EventAdvance, FromStep: t.StepID, ToStep: cmp.Or(next.ID, "__completed__"),
		Outcome: r.Closure.Outcome, Commit: r.Closure.Commit, Actor: r.Closure.Actor, Reason: r.Closure.Reason,
	}))
	if !more {
		if t.NeedsSignature() {
			t.meta.SignedFor = len(t.Closures)
		}
		return t.end(Completed), append(events, t.event(now, Event{Kind: EventComplete, Commit: r.Closure.Commit}))
	}
	t = t.enter(next, r.Closure.Commit, r.IgnoreRules)
	if a, err := t.compare(t.amendment()); err != nil || !a.continues {
		t = t.withdraw(RequestAmend)
	}
	return t, events
}

// closure returns how a step last closed, or nil.
func (t Task) closure(s spec.PhaseStep) *Closure {
	for i, c := range slices.Backward(t.Closures) {
		if c.StepID == s.ID {
			return &t.Closures[i]
		}
	}
	return nil
}
