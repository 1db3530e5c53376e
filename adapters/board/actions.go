package board

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
)

var errChanged = task.Errorf(task.ErrConflict, "files or the question changed after this page was loaded, so nothing was recorded; read what is here now, and decide again")

// decide answers a request or picks an option, if that is still as the page showed it.
func (b *board) decide(r *http.Request, by task.Actor) (outcome, error) {
	id, requestID := r.URL.Query().Get("task"), r.URL.Query().Get("request")
	out := outcome{Typed: comment(r), Drafts: decisionDrafts(id, requestID), next: "./?"}
	var turn *sync.Mutex
	b.deciding.Update(id, func(slot **sync.Mutex) {
		*slot = cmp.Or(*slot, &sync.Mutex{})
		turn = *slot
	})
	turn.Lock()
	defer turn.Unlock()

	status, err := b.getStatus(r)
	if err != nil {
		return out, err
	}
	switch q := findQuestion(status, requestID); {
	case q == nil:
		return out, task.Errorf(task.ErrConflict, "this no longer waits for a decision, so nothing was recorded")
	case q.Shown != field(r, "shown"):
		return out, errChanged
	case q.Request == nil:
		return b.choose(r, by, out)
	default:
		req := task.DecideRequest{
			TaskID: id, GateID: requestID, Verdict: task.Verdict(field(r, "verdict")), Comment: out.Typed, Choice: field(r, "choice"),
			Actor: by, Fingerprint: content(status, *q.Request),
			Signer: b.signerOf(r, func(s task.Signing) bool { return s.Statement == q.Statement }),
		}
		if req.Verdict == task.RequestChanges && req.Comment+req.Choice == "" {
			return out, task.Errorf(task.ErrInvalid, "say what should change, in the comment or on a line")
		}
		res, err := b.tasks.Decide(r.Context(), req)
		out.Message, out.Warnings = describeDecision(req, res), res.Warnings
		return out, howToSign(err, "approve", id, requestID)
	}
}

// signerOf returns the person's signer, held to what the page has shown them, or nil.
func (b *board) signerOf(r *http.Request, wasShown func(task.Signing) bool) task.Signer {
	if signer := b.signer(r); signer != nil {
		return shownSigner{signer, wasShown}
	}
	return nil
}

type shownSigner struct {
	task.Signer
	wasShown func(task.Signing) bool
}

func (s shownSigner) Sign(ctx context.Context, signing task.Signing) (string, error) {
	if !s.wasShown(signing) {
		return "", errChanged
	}
	return s.Signer.Sign(ctx, signing)
}

// howToSign adds to a refusal for want of a signature the command that gives one.
func howToSign(err error, args ...string) error {
	if !errors.Is(err, task.ErrUnsigned) {
		return err
	}
	return task.Errorf(task.ErrForbidden, "%w, and this board has no key; start it with one, or run: %s --key YOUR_SSH_KEY", err, text.ShellLine("longhaul", args...))
}

// comment joins the form's comment with those on lines, each after its place.
func comment(r *http.Request) string {
	parts, remarks := []string{field(r, "comment")}, r.PostForm["remark"]
	for i, place := range r.PostForm["place"] {
		if i < len(remarks) && typed(remarks[i]) != "" {
			parts = append(parts, text.Line(place)+": "+typed(remarks[i]))
		}
	}
	return strings.TrimSpace(strings.Join(parts, "\n"))
}

func describeDecision(req task.DecideRequest, res task.AdvanceResult) string {
	switch {
	case req.Verdict == task.Reject:
		return "Rejected. The agent of " + req.TaskID + " will be told."
	case req.Verdict != task.Approve:
		return "Sent back. The agent of " + req.TaskID + " gets your comments."
	case res.Closed != nil:
		return "Approved. " + describeClosure(res)
	case res.Task.Status == task.Paused:
		return "Approved. Task " + req.TaskID + " stays paused until it is resumed."
	default:
		return "Approved. Task " + req.TaskID + " can go on."
	}
}

func describeClosure(res task.AdvanceResult) string {
	c := cmp.Or(res.Closed, &task.Closure{})
	return fmt.Sprintf("Step %s of %s closed as %s, in commit %.7s.", c.StepID, res.Task.ID, c.Outcome, c.Commit)
}

// choose keeps a comment as a note. It does that first, so that no agent starts on the choice without it.
func (b *board) choose(r *http.Request, by task.Actor, out outcome) (outcome, error) {
	id := r.URL.Query().Get("task")
	n, err := strconv.Atoi(field(r, "option"))
	choice := methodology.Choice{Number: n}
	switch {
	case err != nil:
		return out, task.Errorf(task.ErrInvalid, "pick one of the options")
	case n == 0 && out.Typed == "":
		return out, task.Errorf(task.ErrInvalid, "describe your own design in the comment")
	case n == 0:
		choice.Option = methodology.Option{Title: text.Brief(out.Typed, 80), Description: out.Typed}
	case out.Typed != "":
		if _, err := b.tasks.Note(r.Context(), task.NoteRequest{TaskID: id, Text: out.Typed, Actor: by}); err != nil {
			return out, err
		}
	}
	res, err := b.tasks.Brainstorm(r.Context(), task.BrainstormRequest{TaskID: id, Choice: &choice, Actor: by})
	if out.Warnings = res.Warnings; err == nil {
		out.Message = fmt.Sprintf("Chose %s.", res.Task.Work.Method.Brainstorm.Choice)
	}
	return out, err
}

// actOnTask does what one of the forms on a task's page asks.
func (b *board) actOnTask(r *http.Request, by task.Actor) (outcome, error) {
	ctx, do, said := r.Context(), field(r, "do"), field(r, "text")
	id, err := taskID(r)
	out := outcome{Typed: said, Drafts: taskDrafts(id) + do + "/", next: link("task", "task", id) + "&"}
	if err != nil {
		return out, err
	}
	var res task.Result
	switch do {
	case "pause":
		out.Message = "Paused."
		res, err = b.tasks.Pause(ctx, task.PauseRequest{TaskID: id, Reason: said})
	case "resume":
		var resumed task.ResumeResult
		resumed, err = b.tasks.Resume(ctx, id)
		res, out.Message = resumed.Result, "Resumed. It is now the active task."
	case "retry":
		out.Message = "Workers may take the task again."
		res, err = b.tasks.Retry(ctx, id)
	case "note":
		out.Message = "Noted. The task's agents get it with every brief."
		res, err = b.tasks.Note(ctx, task.NoteRequest{TaskID: id, Text: said, Actor: by})
	case "remove-note":
		out.Message = "The note is removed."
		res, err = b.tasks.Note(ctx, task.NoteRequest{TaskID: id, Remove: field(r, "note"), Actor: by})
	case "waive":
		var waived task.AdvanceResult
		waived, err = b.waive(r, by)
		res, out.Message = waived.Result, describeClosure(waived)
	case "reopen":
		res, err = b.tasks.Reopen(ctx, task.ReopenRequest{TaskID: id, StepID: field(r, "step"), Reason: said, Actor: by})
		out.Message = "Reopened at step " + res.Task.StepID + "."
	case "land":
		res, err = b.land(r, by)
		if out.Message = "Landed on " + res.Task.BaseBranch + "."; !res.Task.Landing.Done() {
			out.Message = "Its pull request is " + res.Task.Landing.PullRequest
		}
	case "cancel":
		out.Message = "Cancelled. Its files stay where they are."
		res, err = b.tasks.Cancel(ctx, task.CancelRequest{TaskID: id, Reason: said, Actor: by})
	default:
		err = task.Errorf(task.ErrInvalid, "the form asks for nothing that the board does; load the page again")
	}
	out.Warnings = res.Warnings
	return out, err
}

// waive commits the work tree, so that must be as the page showed it.
func (b *board) waive(r *http.Request, by task.Actor) (task.AdvanceResult, error) {
	status, err := b.getStatus(r)
	if err == nil && (status.Fingerprint != field(r, "shown") || status.Task.StepID != field(r, "step")) {
		err = errChanged
	}
	if err != nil {
		return task.AdvanceResult{}, err
	}
	req := task.WaiveRequest{
		TaskID: status.Task.ID, FromStep: status.Task.StepID, Reason: field(r, "text"), Actor: by,
		Signer: b.signerOf(r, func(s task.Signing) bool { return s.Tree == status.Fingerprint }),
	}
	res, err := b.tasks.Waive(r.Context(), req)
	return res, howToSign(err, "waive", req.TaskID, "--reason", req.Reason)
}

// land refuses a task that has been reopened and completed again since the page showed it.
func (b *board) land(r *http.Request, by task.Actor) (task.Result, error) {
	t, err := b.getTask(r)
	if err == nil && lastCommit(t) != field(r, "shown") {
		err = errChanged
	}
	if err != nil {
		return task.Result{}, err
	}
	return b.tasks.Land(r.Context(), task.LandRequest{TaskID: t.ID, PullRequest: field(r, "how") == "pr", Actor: by})
}
