package task

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/doubt"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/spec"
)

// A RequestKind says what a person is asked.
type RequestKind string

// The kinds of request. At most one of each waits at a time.
const (
	RequestGate     RequestKind = "gate"     // may the step close?
	RequestProtect  RequestKind = "protect"  // may these protected files change?
	RequestDoubt    RequestKind = "doubt"    // may the step close despite these doubts?
	RequestQuestion RequestKind = "question" // an agent's own question; see [Service.Ask]
	RequestAmend    RequestKind = "amend"    // may the phases be loosened?
)

// A Request is a question that waits for a person. [Service.Decide] answers it, unless it is an agent's own,
// which [Service.Answer] does.
type Request struct {
	// ID is the gate's id, protect:<n>, doubt:<n>, question:<n> or amend:<n>.
	ID       string      `json:"id"`
	Kind     RequestKind `json:"kind"`
	Question string      `json:"question"`
	Choices  []string    `json:"choices,omitempty"`
	// Fingerprint is the content that a gate, or a request about doubts, was asked about.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Base is the commit that the request compares the work with, whatever has been merged since. It is where the step
	// began. For the last step's doubts, and for its gate in a branch task or one with signers, it is where the task began.
	Base string `json:"base,omitempty"`
	// Summary and Changes compare the content with Base. Except for protected files, Changes lists at most 100.
	Summary string        `json:"summary,omitempty"`
	Changes []repo.Change `json:"changes,omitempty"`
	// Edits lists all that an amendment would change.
	Edits []string `json:"edits,omitempty"`
	// Doubts are the reasons to look twice, such as a changed test, a risky file or failed runs on the same content. Show
	// them with the question: approving a gate or a request about doubts also approves those that hold the step.
	Doubts []doubt.Doubt `json:"doubts,omitempty"`
	// Cautions holds the message of each doubt.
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

// Who describes the actor, as in "ada via cli".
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
	// Statement and Signature are set if the decision was signed. If the task has signers, By is then the signer's
	// name.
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

// ask records r as waiting, and withdraws any earlier request of its kind.
func (t Task) ask(r Request, now time.Time) (Task, []Event) {
	if r.ID == "" {
		t.meta.Asked++
		r.ID = fmt.Sprintf("%s:%d", r.Kind, t.meta.Asked)
	}
	r = t.withRequestBase(r)
	r.AskedAt, r.NeedsSignature = now, t.NeedsSignature() && r.Kind != RequestQuestion
	t = t.withdraw(r.Kind)
	t.Requests = with(t.Requests, t.withCautions(r, r.Doubts))
	asked := Event{Kind: EventRequest, GateID: r.ID, Question: r.Question}
	if r.Kind == RequestQuestion {
		asked.Question = r.WithChoices()
	}
	return t, []Event{t.event(now, asked)}
}

// withRequestBase fills in the Base of a request about content, if that is not on record.
func (t Task) withRequestBase(r Request) Request {
	switch {
	case r.Base != "":
	case r.Kind == RequestProtect:
		r.Base = t.Work.Base
	case r.Kind == RequestDoubt:
		r.Base = t.doubtBase()
	case r.Kind == RequestGate && r.Fingerprint != "":
		r.Base = t.gateBase()
	}
	return r
}

// gateRequest returns the request for the current step's gate, about the content that was seen.
func (t Task) gateRequest(seen observation) Request {
	gate := t.Step().Gate
	return t.withCautions(Request{
		Account: t.account(commitText{}),
		ID:      gate.ID, Kind: RequestGate, Question: gate.Question, Choices: gate.Choices, NeedsSignature: t.NeedsSignature(),
		Fingerprint: seen.Tree, Summary: summarize(seen.toDecide), Changes: seen.toDecide[:min(len(seen.toDecide), maxShownChanges)],
	}, t.doubts(seen))
}

// askWhatBlocks asks a person about protected files that changed. If nothing else blocks the step, it also asks its gate,
// or about the doubts that hold it.
func (t Task) askWhatBlocks(seen observation, n commitText, now time.Time) (Task, []Event) {
	t, events := t.askProtect(seen, now)
	if r := t.request(RequestDoubt); r != nil && (r.Fingerprint != seen.Tree || len(doubt.Holding(t.openDoubts(seen))) == 0) {
		t = t.withdraw(RequestDoubt)
	}
	if len(t.blockersBeforeGate(seen)) > 0 || len(t.blockers(seen)) == 0 {
		return t, events
	}
	t.meta.Approvals.CommitText, t.meta.Approvals.RanSinceAsked = cmp.Or(n, t.meta.Approvals.CommitText), false
	var asked []Event
	switch gate := t.request(RequestGate); {
	case t.Step().Gate == nil:
		t, asked = t.askDoubts(seen, now)
	case gate != nil && gate.Fingerprint == seen.Tree:
		t = t.refreshRequest(t.gateRequest(seen))
	default:
		t, asked = t.ask(t.gateRequest(seen), now)
	}
	return t, append(events, asked...)
}

// refreshRequest gives the request that is waiting the doubts, the account and the base of current, which asks the same.
func (t Task) refreshRequest(current Request) Task {
	t.Requests = slices.Clone(t.Requests)
	asked := t.request(current.Kind)
	asked.Doubts, asked.Cautions, asked.Account = current.Doubts, current.Cautions, current.Account
	asked.Base, asked.Summary, asked.Changes = t.withRequestBase(current).Base, current.Summary, current.Changes
	return t
}

// withCautions returns r with the given doubts, and with one more if a person has turned down the same request before.
func (t Task) withCautions(r Request, doubts []doubt.Doubt) Request {
	r.Doubts = without(doubts, func(d doubt.Doubt) bool { return d.Kind == doubt.AskedBefore })
	for _, refused := range slices.Backward(t.meta.Approvals.Refusals) {
		if refused.Subject == r.subject() {
			message := fmt.Sprintf("nothing has changed since %s answered %s", refused.Who(), refused.Verdict)
			again := doubt.Doubt{Kind: doubt.AskedBefore, Message: message}
			r.Doubts = slices.Insert(slices.Clone(r.Doubts), len(doubt.Holding(r.Doubts)), again)
			break
		}
	}
	r.Cautions = convert(r.Doubts, doubt.Doubt.String)
	return r
}

// choose returns the one of the request's choices that a person means, by its text or its number.
func (r Request) choose(answer string) (string, error) {
	if answer == "" {
		return "", nil
	}
	matches := func(c string) bool { return strings.EqualFold(strings.TrimSpace(c), strings.TrimSpace(answer)) }
	if i := slices.IndexFunc(r.Choices, matches); i >= 0 {
		return r.Choices[i], nil
	}
	if n, err := strconv.Atoi(answer); err == nil && n >= 1 && n <= len(r.Choices) {
		return r.Choices[n-1], nil
	}
	return "", invalidf("choice: %q is not one of the choices of %s (%s); put any other answer in the comment",
		text.Brief(answer, 80), r.ID, cmp.Or(text.List(r.Choices, 10), "it has none"))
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
			return Errorf(ErrConflict, "gate %s belongs to step %s, but the task is at step %s; nothing was recorded",
				id, s.ID, t.StepID).then(ActionStatus)
		}
	}
	var open []string
	for _, r := range t.Requests {
		open = append(open, r.ID)
	}
	if gate := t.Step().Gate; gate != nil && !slices.Contains(open, gate.ID) {
		open = append(open, gate.ID)
	}
	return Errorf(ErrNotFound, "gate_id: task %s has no open gate %q (open: %s)",
		t.ID, id, cmp.Or(text.List(open, 5), "none")).then(ActionStatus)
}

func notReady(id string, blockers []Blocker) error {
	return blockedBy("gate "+id+" cannot be decided yet, and nothing was recorded", blockers)
}

func staleRequest(id string) error {
	return blockedBy("the approval was not recorded",
		blocker(BlockStale, ActionAdvance, "files changed after %s was asked; advance asks again about what is there now", id))
}

// decideSigned is decide, except that it refuses an approval which lacks a signature that the task requires.
func (t Task) decideSigned(req DecideRequest, s signed, seen observation, now time.Time) (Task, []Event, error) {
	if request, err := t.question(req.GateID, seen); err == nil && req.Verdict == Approve {
		if err := t.checkSigned(s, t.approvalSigning(request)); err != nil {
			return t, nil, err
		}
	}
	return t.decide(req, s, seen, now)
}

// decide records a person's answer and applies it. Approving a gate does not close the step here. It stores the
// approval, which the closing then uses.
func (t Task) decide(req DecideRequest, s signed, seen observation, now time.Time) (Task, []Event, error) {
	request, err := t.question(req.GateID, seen)
	if err != nil {
		return t, nil, err
	}
	if request.Kind == RequestQuestion {
		return t, nil, invalidf("%s is a question, which takes an answer in words and no verdict; answer it, or add a note", request.ID)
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
		t = t.rememberRefusal(request, d).personSpoke()
		t.Work.Feedback, t.Work.Submission, t.meta.Approvals.VerdictsBeforeFeedback = &d, nil, len(t.Work.Verdicts)
		t.Work.Refused = request.Question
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
			"it is for the content %.12s, and %s now asks about %.12s; read that, and decide again",
			req.Fingerprint, request.ID, seen.Tree))
	case request.Kind == RequestDoubt:
		t.meta.Approvals.Acceptance, t.Work.Feedback = &acceptance{d, holdingKinds(request.Doubts)}, nil
	case len(t.blockersBeforeGate(seen)) > 0:
		err = notReady(request.ID, t.blockersBeforeGate(seen))
	case len(t.unshownDoubts(request, seen)) > 0:
		err = blockedBy("the approval was not recorded", blocker(BlockStale, ActionAdvance,
			"since %s was asked, %s; advance asks again", request.ID, text.Brief(describeDoubts(t.unshownDoubts(request, seen)), 600)))
	default:
		t.meta.Approvals.Approval, t.Work.Feedback = &d, nil
	}
	t.Decisions = with(t.Decisions, d)
	return t.noteDecision(d).hearComment(request, d).withdraw(request.Kind), events, err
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

// A refusedRequest records a request that a person turned down, so that they can be told if it is asked again
// unchanged.
type refusedRequest struct {
	Subject string  `json:"subject"`
	Verdict Verdict `json:"decision"`
	Actor
}

// subject returns a digest that is equal for two requests which ask the same thing.
func (r Request) subject() string {
	files := convert(r.Changes, func(c repo.Change) repo.File { return c.File })
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%s %s %q %q", r.Kind, r.Fingerprint, files, r.Edits)))
}

func (t Task) rememberRefusal(r Request, d Decision) Task {
	t.meta.Approvals.Refusals = latest(with(t.meta.Approvals.Refusals, refusedRequest{r.subject(), d.Verdict, d.Actor}))
	return t
}

// A DecideRequest is a person's answer to a [Request].
type DecideRequest struct {
	TaskID string
	// GateID is the [Request.ID] to answer, whatever its kind.
	GateID  string
	Verdict Verdict
	// Comment and Choice become a [Note]. Choice is one of the gate's choices, or its number.
	Comment string
	Choice  string
	// CommitMessage, if set, is for the commit that an approved gate leads to.
	CommitMessage string
	// Actor is required. Where there are signers, an approval is recorded under the signer's name instead of By.
	Actor
	// Fingerprint, if set, identifies the content that the person was shown. It is [Request.Fingerprint] or
	// [DiffResult.To], or a prefix of that. The approval is refused for any other content, even if the gate has been
	// asked again since.
	Fingerprint string
	// Signer, if set, signs an approval. It is required if [Task.NeedsSignature].
	Signer Signer
}

// Decide records a person's decision. Never expose it to a model.
//
// Approving a gate, or the doubts that alone hold a step, closes the step at once. If the task is paused or on another
// machine, the next [Service.Advance] closes it. If the content has changed since the request, the approval is refused as
// [BlockStale]. Another machine cannot see that, so its approval is recorded but does not count.
//
// The other verdicts keep the step open and become its [Work.Feedback]. If nothing else blocks the current step, its
// gate can be decided before it is asked. A refused decision is not recorded.
//
// In a task with signers, an approval with no [Signer] is refused with [ErrUnsigned], and one signed by an unlisted
// key with [ErrForbidden]. The other verdicts need no signature.
func (s *Service) Decide(ctx context.Context, req DecideRequest) (AdvanceResult, error) {
	if all := Verdicts(); !slices.Contains(all, req.Verdict) {
		return AdvanceResult{}, invalidf("decision: %q is not one of %s", req.Verdict, text.List(all, len(all)))
	}
	if err := cmp.Or(req.check(), checkText("comment", req.Comment, maxText)); err != nil {
		return AdvanceResult{}, err
	}
	return s.asPerson().withClosableStep(ctx, req.TaskID, "", func(c *call, from string) error {
		request, seen, err := findRequest(ctx, c, req.GateID, c.observe)
		if err != nil {
			return err
		}
		var approval signed
		if req.Verdict == Approve && (req.Signer != nil || c.task.NeedsSignature()) {
			// Try the decision first, so that nobody is asked to sign one that would be refused.
			if _, _, err := c.task.decide(req, signed{}, seen, c.now()); err != nil {
				return err
			}
			approval, err = c.sign(ctx, req.Signer, c.task.approvalSigning(request))
			if err != nil {
				return err
			}
		}
		// Without a HEAD to commit on, as on another machine, the next advance closes the step.
		if req.Verdict == Approve && c.task.Status != Paused && seen.head.Commit != "" && c.task.approvalCloses(request, seen) {
			if c.task.Unread() && c.task.meta.Calls > 0 && c.task.atLastStep() {
				c.warnf("no agent has read the latest note, and this is the last step; to have it acted on, reopen the task")
			}
			seen, err := c.observeWithoutAgents(ctx, seen)
			if err != nil {
				return err
			}
			return c.closeStep(ctx, from, byApproval(req, approval), seen)
		}
		return c.recordDecision(ctx, func(t Task, now time.Time) (Task, []Event, error) { return t.decideSigned(req, approval, seen, now) })
	})
}

// approvalCloses reports whether nothing but the answer to r keeps the step open.
func (t Task) approvalCloses(r Request, seen observation) bool {
	if r.Kind != RequestDoubt {
		return r.Kind == RequestGate
	}
	t.meta.Approvals.Acceptance = &acceptance{Decision{Fingerprint: r.Fingerprint}, holdingKinds(r.Doubts)}
	return len(t.blockers(seen)) == 0
}

// Question returns what a decision on gateID would answer, for a host to put to
// a person. It refuses whatever [Service.Decide] would refuse to approve, and
// records nothing.
func (s *Service) Question(ctx context.Context, taskID, gateID string) (res QuestionResult, err error) {
	res.Result, err = s.withRecoveredTask(ctx, taskID, func(c *call) error {
		request, seen, err := findRequest(ctx, c, gateID, c.preview)
		if err != nil {
			return err
		}
		res.Request = request
		if request.Kind == RequestQuestion {
			return nil
		}
		_, _, err = c.task.decide(DecideRequest{GateID: gateID, Verdict: Approve}, signed{}, seen, c.now())
		return err
	})
	return res, err
}

// A QuestionResult is the outcome of [Service.Question].
type QuestionResult struct {
	Result
	Request Request
}

// findRequest returns the request that id names, with the observation needed to decide it.
func findRequest(
	ctx context.Context, c *call, id string, observe func(context.Context) (observation, error),
) (request Request, seen observation, err error) {
	// Check the record first, so that a request which it refuses does not cause a repository to be made.
	request, err = c.task.question(id, seen)
	if err != nil || request.Kind == RequestAmend || request.Kind == RequestQuestion {
		return request, seen, err
	}
	if err := c.task.checkValid(); err != nil {
		return request, seen, err
	}
	if c.owner.away() {
		seen, err = c.task.observeRemotely(request)
	} else {
		if err := c.ensureBase(ctx); err != nil {
			return request, seen, err
		}
		seen, err = observe(ctx)
	}
	if err != nil {
		return request, seen, err
	}
	request, err = c.task.question(id, seen)
	return request, seen, err
}

// A WaiveRequest closes the current step whatever blocks it.
type WaiveRequest struct {
	TaskID string
	// FromStep, if set, must be the current step.
	FromStep string
	// Reason and Actor are required. They go on record and into the commit.
	Reason string
	Actor
	// CommitMessage replaces the default subject.
	CommitMessage string
	// SkipHooks commits even if git's hooks would refuse.
	SkipHooks bool
	// Signer, if set, signs the waiver. It is required if [Task.NeedsSignature].
	Signer Signer
}

// Waive commits the checkout as it is and moves to the next step, even while the task is paused. It covers every
// doubt but a risky file, which it asks about first. It is a person's decision: never expose it to a model.
//
// If a driver has agents at work, Waive first waits up to 20 seconds for it to stop them.
//
// It also accepts a completed task that was moved past its checks outside Longhaul, or whose work is no longer on its
// base. It then commits nothing. The task counts as delivered, and the tasks that come after it can start.
func (s *Service) Waive(ctx context.Context, req WaiveRequest) (AdvanceResult, error) {
	if err := cmp.Or(checkRequired("reason", req.Reason, maxText), req.check()); err != nil {
		return AdvanceResult{}, err
	}
	return s.asPerson().withClosableStep(ctx, req.TaskID, req.FromStep, func(c *call, from string) error {
		if err := c.recordLoss(ctx); err != nil {
			return err
		}
		if c.task.undelivered() != nil {
			return c.recordDecision(ctx, func(t Task, now time.Time) (Task, []Event, error) { return t.acceptAsDelivered(req, now) })
		}
		if err := cmp.Or(c.task.checkUnfinished(), c.task.checkValid()); err != nil {
			return err
		}
		if err := c.ensureBase(ctx); err != nil {
			return err
		}
		if req.Signer != nil || !c.task.NeedsSignature() { // Otherwise the waiver is about to be refused.
			if err := c.stopAgents(ctx); err != nil {
				return err
			}
		}
		seen, err := c.observe(ctx)
		if err != nil && !errors.Is(err, errNoBase) {
			return err
		}
		if err := c.requireRisksDecided(ctx, seen); err != nil {
			return err
		}
		waiver, err := c.sign(ctx, req.Signer, c.task.waiverSigning(req.Reason, seen.Tree))
		if err != nil {
			return err
		}
		return c.closeStep(ctx, from, byWaiver(req, waiver), seen)
	})
}
