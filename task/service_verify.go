package task

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/repo"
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
	Proof check.Proof
	// ByProducts names the files that the run created or rewrote. They stay
	// out of commits until someone edits them or adds them to git.
	ByProducts []string
}

// manyByProducts is more than a check leaves behind on purpose.
const manyByProducts = 50

// Verify runs every command of the current step, as [Task.Checks] lists them, even after one fails, and
// records a [Proof]. A failing check is a result, not an error. No lock is held
// while commands run. In a branch task, a setup command that fails counts as a check that does.
func (s *Service) Verify(ctx context.Context, req VerifyRequest) (res VerifyResult, err error) {
	res.Result, err = s.withRecoveredTask(ctx, req.TaskID, func(c *call) error {
		if err := cmp.Or(c.task.checkWorkable(), c.owner.require()); err != nil || len(c.task.checks().Commands()) == 0 {
			return err
		}
		if err := c.ensureBase(ctx); err != nil {
			return err
		}
		return verify(ctx, c, req.Progress, &res)
	})
	return res, err
}

func verify(ctx context.Context, c *call, progress func(Progress), res *VerifyResult) error {
	failedSetup, err := c.place.setUp(ctx, c)
	if err != nil {
		return err
	}
	step, visit, earlier, proof := c.task.Step(), c.task.meta.Visit, c.task.Work.Proof, &res.Proof
	*proof = check.Proof{StepID: step.ID, Checks: c.task.checks().Digest(), StartedAt: c.now(), Sandboxed: c.sandboxed(), Interrupted: true}
	if failedSetup != nil {
		proof.Results, proof.Interrupted = failedSetup, false
		return c.update(ctx, withoutEvents(func(t Task) (Task, error) {
			t.Work.Proof = storedProof(*proof)
			return t, t.checkAtVisit(step.ID, visit)
		}))
	}
	run, err := runForProof(ctx, c, progress, proof)
	if err != nil {
		return err
	}
	var outdated error
	err = c.update(context.WithoutCancel(ctx), func(t Task, now time.Time) (Task, []Event, error) {
		var changed []string
		t, res.ByProducts, changed = t.recordByProducts(run.footprint, step.ID)
		proof.Disturbed = slices.Compact(slices.Sorted(slices.Values(slices.Concat(changed, run.swapped))))
		proof.Rewritten = without(proof.Rewritten, func(name string) bool { return slices.Contains(proof.Disturbed, name) })
		var events []Event
		outdated = cmp.Or(run.err, t.checkAtVisit(step.ID, visit))
		if outdated == nil {
			t, events = t.recordProof(*proof, earlier, now)
		}
		return t, events, nil
	})
	if len(res.ByProducts) > manyByProducts {
		c.warnf("the checks created %s; add them to .gitignore, or every call will have to read them", text.Count(len(res.ByProducts), "file"))
	}
	if outdated != nil {
		return outdated
	}
	if changes, err := c.repo.Diff(ctx, c.task.Work.Base, proof.Fingerprint); err == nil { // advance reports a base that is gone
		warnOfRisksAmong(ctx, c, changes)
	}
	c.warnings = append(c.warnings, proof.Cautions()...)
	if c.task.checks().Digest() != proof.Checks {
		c.warnf("the step's commands were amended while these ran; verify again")
	}
	return err
}

// runForProof runs the current step's checks, and notes in proof what they saw.
func runForProof(ctx context.Context, c *call, progress func(Progress), proof *check.Proof) (run workTreeRun, err error) {
	protected := c.task.protection()
	if protected.HasGlobs() {
		proof.IgnoreRules, err = c.repo.IgnoreRules(ctx)
		if err != nil {
			return run, err
		}
	}
	run, err = checkRun{call: c, step: c.task.Step(), progress: progress, before: func(content repo.Snapshot) {
		unprotected := func(name string) bool { return !protected.Covers(name) }
		proof.Unseen = slices.Concat(without(content.Absent, unprotected), without(content.Absent, protected.Covers))
	}}.inWorkTree(ctx, c.task.checks().Commands())
	proof.Fingerprint, proof.Results, proof.Rewritten = run.footprint.Before, run.results, run.footprint.Rewritten
	proof.Interrupted = err != nil || run.err != nil
	return run, err
}
