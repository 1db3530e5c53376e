package orchestrate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/prompt"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
)

// asAgent marks what the driver records on an agent's word.
func asAgent() task.Actor { return task.Actor{By: "agent", Via: "driver"} }

// delegate gives one job on the whole step to an agent, and judges what comes of it.
func (r *run) delegate(ctx context.Context, st task.StatusResult, j job) (RunResult, error) {
	if err := r.opts.Budget.check(st.Task); err != nil {
		return RunResult{}, err
	}
	brief, err := retryUnavailable(ctx, r, func() (string, error) { return r.briefFor(ctx, st, j) })
	if err != nil {
		return RunResult{}, err
	}
	r.progressf("", "an agent is %s (attempt %d)", j, r.failuresOf(j).count+1)
	answer, failure, err := r.ask(ctx, assignment{job: j, dir: st.Dir, brief: brief})
	if err != nil {
		return RunResult{}, err
	}
	if failure != "" {
		return r.fail(j, failure), nil
	}
	failure, err = retryUnavailable(ctx, r, func() (string, error) { return r.record(ctx, st, j, answer) })
	// A reply that cannot be recorded is the agent's failure, not ours.
	if errors.Is(err, task.ErrInvalid) {
		failure, err = err.Error(), nil
	}
	if err != nil || failure == "" {
		return RunResult{}, err
	}
	return r.fail(j, failure), nil
}

// record stores an agent's answer, and returns why it will not do, if it will not.
func (r *run) record(ctx context.Context, st task.StatusResult, j job, answer string) (failure string, err error) {
	switch j {
	case jobResolve:
		st, err := r.status(ctx)
		return conflictsIn(st), err
	case jobOptions:
		return r.recordOptions(ctx, parseReply(answer))
	case jobReview:
		return r.recordVerdict(ctx, parseReply(answer), st.Fingerprint)
	case jobFailingTest:
		return r.recordFailingTest(ctx)
	default:
		return r.recordWork(ctx, st.Task, answer)
	}
}

// conflictsIn returns what the blocker for conflicts says, or "" if there are none.
func conflictsIn(st task.StatusResult) string {
	if i := slices.IndexFunc(st.Blockers, func(b task.Blocker) bool { return b.Kind == task.BlockConflict }); i >= 0 {
		return st.Blockers[i].Message
	}
	return ""
}

func (r *run) briefFor(ctx context.Context, st task.StatusResult, j job) (string, error) {
	failures := r.failuresOf(j)
	if j == jobReview {
		review, err := r.Review(ctx, ReviewRequest{TaskID: r.taskID})
		return review.Brief + "\n\n" + prompt.Section("Your reply", j.replyFormat(st.Task)), err
	}
	inForce, err := r.tasks.Rules(ctx, r.taskID)
	failure := failures.last
	if failure == "" && blocks(st, task.BlockFailed) && j == jobWork {
		failure = explain(st, st.Task.Work.Proof.Results)
	}
	return stepBrief(st, inForce.Rules, j, failure, failures.advice()).String(), err
}

func (r *run) recordOptions(ctx context.Context, reply reply) (failure string, err error) {
	if len(reply.Options) == 0 {
		return "the reply had no JSON with options", nil
	}
	_, err = r.tasks.Brainstorm(ctx, task.BrainstormRequest{TaskID: r.taskID, Options: reply.Options, Actor: asAgent()})
	return "", err
}

func (r *run) recordVerdict(ctx context.Context, reply reply, reviewed string) (failure string, err error) {
	verdict := strings.ToLower(strings.TrimSpace(reply.Verdict))
	if verdict != "pass" && verdict != "changes" {
		return "the reply had no JSON with the verdict pass or changes", nil
	}
	req := task.RecordReviewRequest{TaskID: r.taskID, Passed: verdict == "pass", Findings: reply.findings(), Fingerprint: reviewed, Actor: asAgent()}
	if _, err := r.tasks.RecordReview(ctx, req); err != nil {
		return "", err
	}
	if !req.Passed {
		return "the review asks for changes: " + req.Findings, nil
	}
	st, err := r.status(ctx)
	if err == nil && st.Fingerprint != reviewed {
		failure = "the reviewer changed the files"
	}
	return failure, err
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

func (r *run) recordWork(ctx context.Context, t task.Task, answer string) (failure string, err error) {
	reply := parseReply(answer)
	submission := task.Submission{Summary: answer, CommitMessage: reply.CommitMessage}
	if idle, err := r.didNothing(ctx); err != nil {
		return "", err
	} else if idle {
		submission.NoChangeReason = strings.TrimSpace(reply.NoChangeReason)
		doubt := "the agent changed nothing; its last words: " + cmp.Or(text.Tail(text.Line(answer), 200), "none")
		if submission.NoChangeReason == "" {
			return doubt, nil
		}
		r.warn("", []string{doubt})
	}
	if t.Step().Methodology.Type == methodology.Debug {
		if _, err := r.tasks.Debug(ctx, task.DebugRequest{TaskID: r.taskID, Hypothesis: reply.Hypothesis, Fix: reply.Fix, Actor: asAgent()}); err != nil {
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
	if err != nil || nextJob(st) != jobWork {
		return "", err
	}
	return explain(st, res.Proof.Results), nil
}

// didNothing reports whether the step has no work in it, or only what a person has just sent
// back. Agents exit as if all were well after a refused edit or a spent quota.
func (r *run) didNothing(ctx context.Context) (bool, error) {
	st, err := r.status(ctx)
	sentBack := st.Task.Work.Feedback
	return err == nil && (len(st.Changes) == 0 || sentBack != nil && sentBack.Fingerprint == st.Fingerprint), err
}

// explain says what blocks the step and an agent can fix, with the output of a failed check.
func explain(st task.StatusResult, results []task.CheckResult) string {
	var lines []string
	for _, b := range st.Blockers {
		switch b.Kind {
		case task.BlockGate, task.BlockReview:
		case task.BlockMethod:
			lines = append(lines, "the reply had no JSON with a hypothesis and a fix")
		default:
			lines = append(lines, b.Message)
		}
	}
	if i := slices.IndexFunc(results, func(r task.CheckResult) bool { return !r.Passed() }); i >= 0 {
		lines = append(lines, text.Tail(results[i].Stdout+results[i].Stderr, 4000))
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}
