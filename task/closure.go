package task

import (
	"cmp"
	"slices"
	"strings"
	"time"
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
	PhaseID string  `json:"phase"`
	StepID  string  `json:"step"`
	Outcome Outcome `json:"outcome"`
	Base    string  `json:"base"`
	Commit  string  `json:"commit"`
	// Fingerprint is the commit's tree.
	Fingerprint string `json:"fingerprint"`
	// Checks is the digest from the proof of a [Proven] step.
	Checks string `json:"checks,omitempty"`
	// Actor approved the step's gate, or waived the step for Reason.
	Actor
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at"`
}

// A note is what the caller wants said about a step's work.
type note struct {
	Message string `json:"message,omitempty"`
	Summary string `json:"summary,omitempty"`
}

// A reservation is a step's closing, stored before its branch moves. While it
// stands no other change is made to the task, and whoever holds the
// repository's lock can tell from the branch whether to finish or drop it.
type reservation struct {
	Closure Closure `json:"closure"`
	Parent  string  `json:"parent"`
	// Decision is recorded only if the step closes.
	Decision    *Decision  `json:"decision,omitempty"`
	Summary     string     `json:"summary,omitempty"`
	Artifacts   []Artifact `json:"artifacts,omitempty"`
	IgnoreRules string     `json:"ignore_rules"`

	// message and skipHooks say how Closure.Commit is to be made.
	message   string
	skipHooks bool
}

// A closer decides whether the current step closes on the content in v.
type closer func(t Task, v view, now time.Time) (reservation, error)

// byAdvance closes a step that nothing blocks.
func byAdvance(n note) closer {
	return func(t Task, v view, now time.Time) (reservation, error) {
		if err := t.workable(); err != nil {
			return reservation{}, err
		}
		if blockers := t.blockers(v); len(blockers) > 0 {
			return reservation{}, blockedBy("step "+t.StepID+" cannot close", blockers)
		}
		c := Closure{Outcome: Unchecked}
		if t.Step().Verification.Required() {
			c.Outcome, c.Checks = Proven, t.Work.Proof.Checks
		}
		asked := t.books.Guard.Note
		n := note{Message: cmp.Or(n.Message, asked.Message), Summary: cmp.Or(n.Summary, asked.Summary)}
		if approval := t.books.Guard.Approval; approval != nil && t.Step().Gate != nil {
			c.Actor = approval.Actor
			n.Message = cmp.Or(n.Message, approvalSubject(t.Step(), *approval))
		}
		return t.reserve(c, n, v, now), nil
	}
}

// byApproval closes a step by approving its gate.
func byApproval(req DecideRequest) closer {
	return func(t Task, v view, now time.Time) (reservation, error) {
		t, _, err := t.decide(req, v, now)
		if err != nil {
			return reservation{}, err
		}
		r, err := byAdvance(note{Message: req.CommitMessage})(t, v, now)
		r.Decision = t.books.Guard.Approval
		return r, err
	}
}

// byWaiver closes a step whatever blocks it. That decides its gate too.
func byWaiver(req WaiveRequest) closer {
	return func(t Task, v view, now time.Time) (reservation, error) {
		if err := cmp.Or(t.unfinished(), t.sound()); err != nil {
			return reservation{}, err
		}
		r := t.reserve(Closure{Outcome: Waived, Actor: req.Actor, Reason: req.Reason}, note{Message: req.CommitMessage}, v, now)
		r.skipHooks = req.SkipHooks
		if gate := t.Step().Gate; gate != nil {
			r.Decision = &Decision{
				GateID: gate.ID, Verdict: Approve, Comment: "Waived: " + req.Reason, Actor: req.Actor,
				StepID: t.StepID, Fingerprint: v.Tree, At: now,
			}
		}
		return r, nil
	}
}

func (t Task) reserve(c Closure, n note, v view, now time.Time) reservation {
	c.PhaseID, c.StepID, c.Base, c.Fingerprint, c.At = t.PhaseID, t.StepID, t.Work.Base, v.Tree, now
	return reservation{
		Closure:     c,
		Parent:      v.head.Commit,
		Summary:     cmp.Or(n.Summary, listChanges(v.changes)),
		Artifacts:   artifactsOf(v.changes, now),
		IgnoreRules: v.ignoreRules,
		message:     closingMessage(t.ID, cmp.Or(strings.TrimSpace(n.Message), stepSubject(t.Step())), c),
	}
}

// next returns the step after the current one.
func (t Task) next() (slot, bool) {
	slots := flatten(t.Phases)
	if at := t.position(slots); at+1 < len(slots) {
		return slots[at+1], true
	}
	return slot{}, false
}

// branchAfter returns the branch that the task should be on once its current
// step has closed.
func (t Task) branchAfter() string {
	next, more := t.next()
	switch {
	case t.Workdir != "":
		return t.Branch
	case more:
		return next.branch()
	}
	return cmp.Or(t.books.FirstBranch, t.Branch)
}

// finishClosing completes the reservation, whose commit has landed. HEAD is
// now on branch.
func (t Task) finishClosing(branch string, now time.Time) (Task, []Event) {
	r := *t.books.Closing
	t.books.Closing, t.Branch = nil, branch
	t.Closures = with(t.Closures, r.Closure)
	t.ArtifactsSummary = cmp.Or(r.Summary, t.ArtifactsSummary)
	t.Artifacts = newestArtifacts(r.Artifacts, t.Artifacts)

	var events []Event
	if r.Decision != nil {
		t.Decisions = with(t.Decisions, *r.Decision)
		events = append(events, t.event(now, r.Decision.event()))
	}
	next, more := t.next()
	events = append(events, t.event(now, Event{
		Kind: EventAdvance, FromStep: t.StepID, ToStep: cmp.Or(next.ID, "__completed__"),
		Outcome: r.Closure.Outcome, Commit: r.Closure.Commit, Actor: r.Closure.Actor, Reason: r.Closure.Reason,
	}))
	if !more {
		return t.end(Completed), append(events, t.event(now, Event{Kind: EventComplete, Commit: r.Closure.Commit}))
	}
	t = t.enter(next, r.Closure.Commit, r.IgnoreRules)
	if a, err := t.compare(t.books.Amendment); err != nil || !a.continues {
		t = t.withdraw(RequestAmend)
	}
	return t, events
}

// closure returns how a step last closed, or nil.
func (t Task) closure(s slot) *Closure {
	for i, c := range slices.Backward(t.Closures) {
		if c.StepID == s.ID {
			return &t.Closures[i]
		}
	}
	return nil
}
