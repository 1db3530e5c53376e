package orchestrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/orchestrate/internal/brief"
	"github.com/longhaul/longhaul/task"
)

// A job is what a step needs next: one of the jobs for an agent in package brief, or one of those below.
type job = brief.Job

const (
	jobAdvance  job = "advance"  // verify, and close the step if nothing blocks it
	jobWait     job = "wait"     // wait for a person's decision
	jobChoose   job = "choose"   // wait for a person to choose a design
	jobSubtasks job = "subtasks" // hand out the subtasks of the plan
)

func blocks(st task.StatusResult, kinds ...task.BlockerKind) bool {
	return slices.ContainsFunc(st.Blockers, func(b task.Blocker) bool { return slices.Contains(kinds, b.Kind) })
}

// checksBlock reports whether the step's checks or its method need more work from the agent.
func checksBlock(st task.StatusResult) bool {
	return blocks(st, task.BlockFailed, task.BlockNoTests, task.BlockCoverage, task.BlockTestFirst, task.BlockMethod)
}

func isProtection(b task.Blocker) bool { return b.Request == task.RequestProtect }

// nextJob returns what the step needs next. It depends only on stored state, so a driver can start at any point.
func nextJob(st task.StatusResult) job {
	t, step := st.Task, st.Task.Step()
	work, kind := t.Work, step.Methodology.Kind()
	changesAsked := work.Review != nil && !work.Review.Passed
	sentBack := work.Feedback != nil || changesAsked
	// A gate that was asked or approved, and a finished plan, also show that the work was done.
	worked := work.Submission != nil || !sentBack &&
		(work.Plan != nil || kind == methodology.Review || step.Gate != nil && !blocks(st, task.BlockGate))
	switch {
	case slices.ContainsFunc(t.Requests, func(r task.Request) bool { return r.Kind == task.RequestAmend }):
		return jobWait
	case blocks(st, task.BlockConflict):
		return brief.ResolveConflicts
	case len(t.Requests) > 0 && (worked || !changesAsked):
		return jobBeforeAsking(st) // advancing asks again if the content has changed
	case kind == methodology.Brainstorm && work.Method.Brainstorm.Choice == nil && len(work.Method.Brainstorm.Options) > 0:
		return jobChoose
	case kind == methodology.Brainstorm && work.Method.Brainstorm.Choice == nil:
		return brief.ProposeOptions
	case blocks(st, task.BlockTestFirst) && len(work.Method.TDD.FailedOn) == 0:
		return brief.WriteFailingTest
	case blocks(st, task.BlockSubtasks):
		return jobSubtasks
	case !worked:
		return brief.Work
	case blocks(st, task.BlockUnverified, task.BlockStale), slices.ContainsFunc(st.Blockers, isProtection):
		return jobBeforeAsking(st)
	case checksBlock(st):
		return brief.Work
	case blocks(st, task.BlockReview) && len(unanswered(st)) == 0:
		return brief.ReviewWork
	}
	return jobBeforeAsking(st)
}

// asAgent is the actor for what the driver records from an agent's reply.
func asAgent() task.Actor { return task.Actor{By: "agent", Via: "driver"} }

// delegate gives one job on the whole step to an agent, and records the result.
func (r *run) delegate(ctx context.Context, st task.StatusResult, j job) (RunResult, error) {
	if err := r.opts.Budget.check(st.Task); err != nil {
		return RunResult{}, err
	}
	prompt, err := retryUnavailable(ctx, r, func() (string, error) { return r.briefFor(ctx, st, j) })
	if err != nil {
		return RunResult{}, err
	}
	r.progressf("", "an agent is %s (attempt %d)", j, r.failuresOf(j).count+1)
	reply, failure, err := r.ask(ctx, assignment{job: j, dir: st.Dir, brief: prompt})
	if err != nil {
		return RunResult{}, err
	}
	if failure != "" {
		return r.fail(j, failure), nil
	}
	failure, err = retryUnavailable(ctx, r, func() (string, error) { return r.record(ctx, st, j, reply) })
	// A reply that cannot be recorded is the agent's failure, not ours.
	if errors.Is(err, task.ErrInvalid) {
		failure, err = err.Error(), nil
	}
	if err != nil || failure == "" {
		return RunResult{}, err
	}
	return r.fail(j, failure), nil
}

// record stores an agent's answer. If the answer is not acceptable, failure says why.
func (r *run) record(ctx context.Context, st task.StatusResult, j job, reply brief.Reply) (failure string, err error) {
	switch j {
	case brief.ResolveConflicts:
		st, err := r.status(ctx)
		return brief.Conflicts(st), err
	case brief.ProposeOptions:
		return r.recordOptions(ctx, reply)
	case brief.WriteFailingTest:
		return r.recordFailingTest(ctx)
	default:
		return r.recordWork(ctx, st.Task, reply)
	}
}

func (r *run) briefFor(ctx context.Context, st task.StatusResult, j job) (string, error) {
	failures := r.failuresOf(j)
	inForce, err := r.tasks.Rules(ctx, r.taskID)
	failure := failures.last
	if failure == "" && blocks(st, task.BlockFailed) && j == brief.Work {
		failure = brief.Blockers(st, st.Task.Work.Proof.Results)
	}
	return brief.Step(st, inForce.Rules, j, failure, failures.repeated()), err
}

func (r *run) recordOptions(ctx context.Context, reply brief.Reply) (failure string, err error) {
	if len(reply.Options) == 0 {
		return "the reply had no JSON with options", nil
	}
	_, err = r.tasks.Brainstorm(ctx, task.BrainstormRequest{TaskID: r.taskID, Options: reply.Options, Actor: asAgent()})
	return "", err
}

func (r *run) recordFailingTest(ctx context.Context) (failure string, err error) {
	res, err := r.verify(ctx)
	switch {
	case err != nil || len(res.Task.Work.Method.TDD.FailedOn) > 0:
		return "", err
	case res.Proof.Failure() != nil:
		return res.Proof.Failure().String() + ", which is no failing test", nil
	}
	return "the checks pass, so no test has been seen to fail", nil
}

func (r *run) recordWork(ctx context.Context, t task.Task, reply brief.Reply) (failure string, err error) {
	submission := task.Submission{Summary: reply.Account(), CommitMessage: reply.CommitMessage}
	idle, err := r.didNothing(ctx)
	if err != nil {
		return "", err
	}
	if idle {
		submission.NoChangeReason = strings.TrimSpace(reply.NoChangeReason)
		doubt := "the agent changed nothing; its last words: " + cmp.Or(text.Tail(text.Line(submission.Summary), 200), "none")
		if submission.NoChangeReason == "" {
			return doubt, nil
		}
		r.warn("", []string{doubt})
	}
	if t.Step().Methodology.Type == methodology.Debug {
		if _, err := r.tasks.Debug(ctx, task.DebugRequest{
			TaskID: r.taskID, Hypothesis: reply.Hypothesis, Fix: reply.Fix, Actor: asAgent(),
		}); err != nil {
			return "", err
		}
	}
	if _, err := r.coordinator.Submit(ctx, r.taskID, r.stepID, submission); err != nil {
		return "", err
	}
	res, err := r.verify(ctx)
	if err != nil {
		return "", err
	}
	st, err := r.status(ctx)
	if err != nil || nextJob(st) != brief.Work {
		return "", err
	}
	return brief.Blockers(st, res.Proof.Results), nil
}

// didNothing reports whether the step has no changes, or only those that a person has just sent back. This is
// checked because agents exit successfully even after a refused edit or a spent quota.
func (r *run) didNothing(ctx context.Context) (bool, error) {
	st, err := r.status(ctx)
	sentBack := st.Task.Work.Feedback
	return err == nil && (len(st.Changes) == 0 || sentBack != nil && sentBack.Fingerprint == st.Fingerprint), err
}

// sameFailureLimit is how many identical failures in a row end the attempts early.
const sameFailureLimit = 3

// A failureLog counts the failures of one job or subtask in a run.
type failureLog struct {
	count int
	// last is the latest failure, and repeats is how many times in a row it has occurred.
	last    string
	repeats int
}

// incidental matches what differs between two runs of one failure: times and addresses.
var incidental = regexp.MustCompile(`\d+(\.\d+)? ?[nµm]?s\b|0x[0-9a-f]+|\d\d:\d\d:\d\d(\.\d+)?`)

// failed counts a failure. It returns why to give up, or "" to try again.
func (l *failureLog) failed(why string, attempts int) string {
	if incidental.ReplaceAllString(why, "") != incidental.ReplaceAllString(l.last, "") {
		l.repeats = 0
	}
	l.count, l.repeats, l.last = l.count+1, l.repeats+1, why
	switch {
	case l.repeats >= sameFailureLimit:
		return fmt.Sprintf("hit the same failure %d times in a row: %s", l.repeats, why)
	case l.count >= attempts:
		return fmt.Sprintf("failed on attempt %d of %d: %s", l.count, attempts, why)
	}
	return ""
}

// repeated reports whether the last two failures were the same.
func (l *failureLog) repeated() bool { return l.repeats >= 2 }
