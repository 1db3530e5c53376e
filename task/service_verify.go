package task

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/internal/pure/coverage"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// A VerifyRequest asks to run the current step's checks.
type VerifyRequest struct {
	TaskID string
	// Progress, if set, is called before each command.
	Progress func(Progress)
}

// Progress says which command is about to run.
type Progress struct {
	StepID  string
	Command string
	// Done of Total commands have finished.
	Done, Total int
}

// A VerifyResult is the outcome of [Service.Verify].
type VerifyResult struct {
	Result
	// Proof is the run, with its output. It has no results if the step has no commands.
	Proof Proof
	// ByProducts names the files that the run created or rewrote. They stay
	// out of commits until someone edits them or adds them to git.
	ByProducts []string
}

// How much of each output stream a run returns. Failures are mostly at the end.
const (
	outputHead = 2000
	outputTail = 6000
)

// manyByProducts is more than a check leaves behind on purpose.
const manyByProducts = 50

// Verify runs every command of the current step, even after one fails, and
// records a [Proof]. A failing check is a result, not an error. No lock is held
// while commands run.
func (s *Service) Verify(ctx context.Context, req VerifyRequest) (res VerifyResult, err error) {
	res.Result, err = s.do(ctx, req.TaskID, func(c *call) error {
		if err := cmp.Or(c.task.workable(), c.here()); err != nil || len(c.task.Step().Verification.Commands) == 0 {
			return err
		}
		if err := c.anchor(ctx); err != nil {
			return err
		}
		return c.verify(ctx, req.Progress, &res)
	})
	return res, err
}

func (c *call) verify(ctx context.Context, progress func(Progress), res *VerifyResult) error {
	step, proof := c.task.Step(), &res.Proof
	*proof = Proof{StepID: step.ID, Checks: step.Verification.digest(), StartedAt: c.now()}
	run, err := c.runTraced(ctx, step.Verification.Commands, progress)
	if err != nil {
		return err
	}
	proof.Fingerprint, proof.Results = run.fingerprint, run.results
	var moot error
	err = c.update(context.WithoutCancel(ctx), func(t Task, now time.Time) (Task, []Event, error) {
		t, res.ByProducts, proof.Disturbed = t.absorb(run.footprint)
		var events []Event
		if moot = cmp.Or(run.err, t.unfinished(), t.atStep(step.ID)); moot == nil {
			t, events = t.recordProof(*proof, now)
		}
		return t, events, nil
	})
	if changes, err := c.repo.Diff(ctx, c.task.Work.Base, proof.Fingerprint); err == nil && moot == nil { // advance reports a base that is gone
		c.warnOfRisks(ctx, changes)
	}
	if len(res.ByProducts) > manyByProducts {
		c.warnf("the checks created %s; add them to .gitignore, or every call will have to read them", text.Count(len(res.ByProducts), "file"))
	}
	if moot == nil && c.task.Step().Verification.digest() != proof.Checks {
		c.warnf("the step's commands were amended while these ran; verify again")
	}
	return cmp.Or(moot, err)
}

// A tracedRun is a run of commands in the task's work tree.
type tracedRun struct {
	footprint
	fingerprint string
	results     []CheckResult
	// err says why the run was cut short. It still leaves by-products, which must not become content.
	err error
}

func (c *call) runTraced(ctx context.Context, commands []string, progress func(Progress)) (tracedRun, error) {
	run := tracedRun{footprint: footprint{stepID: c.task.StepID, known: c.task.byProductFiles()}}
	checks, err := c.checkRun(c.task.Step(), c.repo.Dir(), progress)
	if err != nil {
		return run, err
	}
	before, err := c.repo.Snapshot(ctx, run.known)
	if err != nil {
		return run, err
	}
	run.fingerprint, run.intact = before.Tree, before.Omitted
	run.results, run.err = checks.all(ctx, commands)
	if err := c.traceRun(context.WithoutCancel(ctx), before, &run.footprint); err != nil {
		return run, cmp.Or(run.err, err)
	}
	return run, nil
}

// traceRun fills in how the work tree has changed since before.
func (c *call) traceRun(ctx context.Context, before Snapshot, trace *footprint) error {
	after, err := c.repo.Snapshot(ctx, before.Omitted)
	if err != nil || after.Tree == before.Tree {
		return err
	}
	head, err := c.repo.Head(ctx)
	if err != nil {
		return err
	}
	if trace.changes, err = c.repo.Diff(ctx, before.Tree, after.Tree); err != nil {
		return err
	}
	trace.uncommitted, err = c.repo.Diff(ctx, head.Commit, after.Tree)
	return err
}

// A checkRun runs commands the way one step defines.
type checkRun struct {
	runner   Runner
	stepID   string
	command  Command // all but its script and output
	progress func(Progress)
}

// checkRun prepares to run a step's commands in the tree at root, which is the
// task's work tree or a copy of it.
func (c *call) checkRun(step Step, root string, progress func(Progress)) (checkRun, error) {
	dir, err := relativeDir(c.repo.Dir(), step.Verification.Dir)
	if err != nil {
		return checkRun{}, invalidf("%w", err).then(ActionAmend)
	}
	return checkRun{c.runner, step.ID, Command{Root: root, Dir: dir, Timeout: step.Verification.timeout()}, progress}, nil
}

func (r checkRun) all(ctx context.Context, scripts []string) ([]CheckResult, error) {
	var results []CheckResult
	for i, script := range scripts {
		if r.progress != nil {
			r.progress(Progress{StepID: r.stepID, Command: script, Done: i, Total: len(scripts)})
		}
		result, err := r.one(ctx, script)
		if err != nil {
			return results, err
		}
		results = append(results, result)
	}
	return results, nil
}

func (r checkRun) one(ctx context.Context, script string) (CheckResult, error) {
	stdout, stderr := clip.New(outputHead, outputTail), clip.New(outputHead, outputTail)
	var outScan, errScan coverage.Scanner
	command := r.command
	command.Script, command.Stdout, command.Stderr = script, io.MultiWriter(stdout, &outScan), io.MultiWriter(stderr, &errScan)
	exit, err := r.runner.Run(ctx, command)
	result := CheckResult{Command: script, ExitCode: exit.Code, TimedOut: exit.TimedOut, Stdout: stdout.String(), Stderr: stderr.String()}
	return result.withCoverage(&errScan).withCoverage(&outScan), err
}
