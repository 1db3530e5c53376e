package task

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/spec"
)

// A RequestKind says what a person is asked.
type RequestKind string

// The kinds of request. At most one of each waits at a time.
const (
	RequestGate    RequestKind = "gate"    // may the step close?
	RequestProtect RequestKind = "protect" // may these protected files change?
	RequestAmend   RequestKind = "amend"   // may the phases be loosened?
)

// A Request is a question that waits for a person. [Service.Decide] answers it.
type Request struct {
	// ID is the gate's id, protect:<n> or amend:<n>.
	ID       string      `json:"id"`
	Kind     RequestKind `json:"kind"`
	Question string      `json:"question"`
	Choices  []string    `json:"choices,omitempty"`
	// Fingerprint is the content that a gate was asked about.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Summary and Changes compare that content with the step's base, or for a last
	// gate that needs a signature with the task's. For a gate, Changes stops at 100 files.
	Summary string        `json:"summary,omitempty"`
	Changes []repo.Change `json:"changes,omitempty"`
	// Edits lists all that an amendment would change.
	Edits []string `json:"edits,omitempty"`
	// Cautions are reasons to look twice, such as failed runs on the same content,
	// a run with no tests, or a risky file. Show them with the question.
	Cautions []string `json:"cautions,omitempty"`
	// Account is what the agent says that it did. Nothing has checked it.
	Account string `json:"account,omitempty"`
	// NeedsSignature is set if it can be approved only with a [Signer].
	NeedsSignature bool      `json:"needs_signature,omitempty"`
	AskedAt        time.Time `json:"asked_at"`
}

// A Verdict is a person's answer to a [Request].
type Verdict string

// The verdicts.
const (
	Approve        Verdict = "Approve"
	Reject         Verdict = "Reject"
	RequestChanges Verdict = "Request Changes"
)

// Verdicts returns every verdict.
func Verdicts() []Verdict { return []Verdict{Approve, Reject, RequestChanges} }

// An Actor is who made a decision, as far as the host knows. Where one is
// required, both of its fields are.
type Actor struct {
	// By names the person.
	By string `json:"by,omitempty"`
	// Via names the route, such as "cli".
	Via string `json:"via,omitempty"`
}

// Who returns "ada via cli".
func (a Actor) Who() string { return text.Line(a.By + " via " + a.Via) }

func (a Actor) check() error {
	return cmp.Or(checkRequired("by", a.By, maxName), checkRequired("via", a.Via, maxName))
}

// A Decision is an answer on record. One that SagTask recorded has no StepID,
// Fingerprint or Actor.
type Decision struct {
	GateID  string  `json:"gate_id"`
	Verdict Verdict `json:"decision"`
	Comment string  `json:"comment"`
	// Choice is the one of the gate's choices that the person picked, if any.
	Choice string `json:"choice,omitempty"`
	Actor
	StepID string `json:"step,omitempty"`
	// Visit counts the times that the task had been reopened.
	Visit       int       `json:"visit,omitempty"`
	Fingerprint string    `json:"fingerprint,omitempty"`
	At          time.Time `json:"approved_at"`
	// Statement and Signature are set if it was signed. By is then the signer's name, if there is a list of them.
	Statement string `json:"statement,omitempty"`
	Signature string `json:"signature,omitempty"`
}

const maxShownChanges = 100

func (t Task) request(kind RequestKind) *Request {
	if i := slices.IndexFunc(t.Requests, func(r Request) bool { return r.Kind == kind }); i >= 0 {
		return &t.Requests[i]
	}
	return nil
}

func (t Task) withdraw(kind RequestKind) Task {
	t.Requests = without(t.Requests, func(r Request) bool { return r.Kind == kind })
	if kind == RequestAmend {
		t.meta.Amendment, t.meta.AmendedChecks, t.meta.AmendedDescription = nil, nil, ""
	}
	return t
}

// ask puts r in the place of any request of its kind.
func (t Task) ask(r Request, now time.Time) (Task, []Event) {
	if r.ID == "" {
		t.meta.Asked++
		r.ID = fmt.Sprintf("%s:%d", r.Kind, t.meta.Asked)
	}
	r.AskedAt, r.NeedsSignature = now, t.NeedsSignature()
	t = t.withdraw(r.Kind)
	t.Requests = with(t.Requests, t.withRefusalCaution(r))
	return t, []Event{t.event(now, Event{Kind: EventRequest, GateID: r.ID, Question: r.Question})}
}

// gateRequest is the current step's gate as a question about the content that was seen.
func (t Task) gateRequest(seen observation) Request {
	gate := t.Step().Gate
	said := t.meta.Approvals.CommitText
	account := cmp.Or(said.Summary, cmp.Or(t.Work.Submission, &Submission{}).Summary, said.Message)
	return t.withRefusalCaution(Request{
		Cautions: slices.Concat(t.cautions(seen), seen.risks.cautions()), Account: text.Brief(account, storedOutput),
		ID: gate.ID, Kind: RequestGate, Question: gate.Question, Choices: gate.Choices, NeedsSignature: t.NeedsSignature(),
		Fingerprint: seen.Tree, Summary: summarize(seen.toDecide), Changes: seen.toDecide[:min(len(seen.toDecide), maxShownChanges)],
	})
}

// askWhatBlocks records the requests that follow from a refused advance.
func (t Task) askWhatBlocks(seen observation, n commitText, now time.Time) (Task, []Event) {
	t, events := t.askProtect(seen, now)
	if len(t.blockersBeforeGate(seen)) > 0 || len(t.gateBlocker(seen)) == 0 {
		return t, events
	}
	t.meta.Approvals.CommitText, t.meta.Approvals.RanSinceAsked = cmp.Or(n, t.meta.Approvals.CommitText), false
	if request := t.request(RequestGate); request != nil && request.Fingerprint == seen.Tree {
		return t.withCurrentCautions(*request, seen), events
	}
	t, asked := t.ask(t.gateRequest(seen), now)
	return t, append(events, asked...)
}

// withCurrentCautions brings a gate that waits up to date with what has happened since it was asked.
func (t Task) withCurrentCautions(asked Request, seen observation) Task {
	current := t.gateRequest(seen)
	asked.Cautions, asked.Account = current.Cautions, current.Account
	t.Requests = slices.Clone(t.Requests)
	*t.request(RequestGate) = asked
	return t
}

// choose returns the one of the request's choices that a person means, by its text or its number.
func (r Request) choose(answer string) (string, error) {
	if answer == "" {
		return "", nil
	}
	if i := slices.IndexFunc(r.Choices, func(c string) bool { return strings.EqualFold(strings.TrimSpace(c), strings.TrimSpace(answer)) }); i >= 0 {
		return r.Choices[i], nil
	}
	if n, err := strconv.Atoi(answer); err == nil && n >= 1 && n <= len(r.Choices) {
		return r.Choices[n-1], nil
	}
	return "", invalidf("choice: %q is not one of the choices of %s (%s); put any other answer in the comment", text.Brief(answer, 80), r.ID, cmp.Or(text.List(r.Choices, 10), "it has none"))
}

// question returns the request that a decision on id would answer. The current
// step's gate counts as asked if nothing else blocks.
func (t Task) question(id string, seen observation) (Request, error) {
	if err := t.checkUnfinished(); err != nil {
		return Request{}, err
	}
	gate := t.Step().Gate
	own := gate != nil && gate.ID == id
	for _, r := range t.Requests {
		if r.ID == id && (r.Kind != RequestGate || own && r.Fingerprint != "") {
			return r, nil
		}
	}
	if !own {
		return Request{}, t.notAsked(id)
	}
	if blockers := t.blockersBeforeGate(seen); len(blockers) > 0 {
		return Request{}, notReady(id, blockers)
	}
	return t.gateRequest(seen), nil
}

func (t Task) notAsked(id string) error {
	for _, s := range spec.Flatten(t.Phases) {
		if s.Gate != nil && s.Gate.ID == id {
			return Errorf(ErrConflict, "gate %s belongs to step %s, but the task is at step %s; nothing was recorded", id, s.ID, t.StepID).then(ActionStatus)
		}
	}
	var open []string
	for _, r := range t.Requests {
		open = append(open, r.ID)
	}
	if gate := t.Step().Gate; gate != nil && !slices.Contains(open, gate.ID) {
		open = append(open, gate.ID)
	}
	return Errorf(ErrNotFound, "gate_id: task %s has no open gate %q (open: %s)", t.ID, id, cmp.Or(text.List(open, 5), "none")).then(ActionStatus)
}

func notReady(id string, blockers []Blocker) error {
	return blockedBy("gate "+id+" cannot be decided yet, and nothing was recorded", blockers)
}

func staleRequest(id string) error {
	return blockedBy("the approval was not recorded",
		blocker(BlockStale, ActionAdvance, "files changed after %s was asked; advance asks again about what is there now", id))
}

// decideSigned is decide for an answer that is to be stored, which may need a signature.
func (t Task) decideSigned(req DecideRequest, s signed, seen observation, now time.Time) (Task, []Event, error) {
	if request, err := t.question(req.GateID, seen); err == nil && req.Verdict == Approve {
		if err := t.checkSigned(s, t.approvalSigning(request)); err != nil {
			return t, nil, err
		}
	}
	return t.decide(req, s, seen, now)
}

// decide records a person's answer and applies it. An approved gate is left
// with its approval on record, for the step's closing to use.
func (t Task) decide(req DecideRequest, s signed, seen observation, now time.Time) (Task, []Event, error) {
	request, err := t.question(req.GateID, seen)
	if err != nil {
		return t, nil, err
	}
	choice, err := request.choose(req.Choice)
	if err != nil {
		return t, nil, err
	}
	d := Decision{
		GateID: request.ID, Verdict: req.Verdict, Comment: req.Comment, Choice: choice, Actor: s.as(req.Actor),
		StepID: t.StepID, Visit: t.meta.Visit, Fingerprint: request.Fingerprint, At: now, Statement: s.Statement, Signature: s.Value,
	}
	if t.repeatsFeedback(d) {
		return t, nil, nil
	}
	events := []Event{t.event(now, d.event())}
	switch {
	case req.Verdict != Approve:
		t = t.rememberRefusal(request, d)
		t.Work.Feedback, t.Work.Submission = &d, nil
		if request.Kind == RequestGate {
			t.meta.Approvals.Approval = nil
		}
	case request.Kind == RequestProtect:
		t, err = t.allowProtected(request, seen)
	case request.Kind == RequestAmend:
		t, err = t.allowAmendment()
		events = append(events, t.event(now, Event{Kind: EventAmend, GateID: request.ID}))
	case request.Fingerprint != seen.Tree:
		err = staleRequest(request.ID)
	case !strings.HasPrefix(seen.Tree, req.Fingerprint):
		err = blockedBy("the approval was not recorded", blocker(BlockStale, ActionStatus,
			"it is for the content %.12s, and %s now asks about %.12s; read that, and decide again", req.Fingerprint, request.ID, seen.Tree))
	case len(t.blockersBeforeGate(seen)) > 0:
		err = notReady(request.ID, t.blockersBeforeGate(seen))
	default:
		t.meta.Approvals.Approval, t.Work.Feedback = &d, nil
	}
	t.Decisions = with(t.Decisions, d)
	return t.noteDecision(d).withdraw(request.Kind), events, err
}

// repeatsFeedback reports whether d was given before, and nothing has been asked or done since.
func (t Task) repeatsFeedback(d Decision) bool {
	last := t.Work.Feedback
	if last == nil || t.Work.Submission != nil || slices.ContainsFunc(t.Requests, func(r Request) bool { return r.ID == d.GateID }) {
		return false
	}
	d.At = last.At
	return d == *last
}

func (d Decision) event() Event {
	return Event{Kind: EventDecision, GateID: d.GateID, Verdict: d.Verdict, Actor: d.Actor, Reason: d.Comment}
}
