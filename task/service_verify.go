package task

import (
	"cmp"
	"context"
	"time"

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

// manyByProducts is more than a check leaves behind on purpose.
const manyByProducts = 50

// Verify runs every command of the current step, even after one fails, and
// records a [Proof]. A failing check is a result, not an error. No lock is held
// while commands run.
func (s *Service) Verify(ctx context.Context, req VerifyRequest) (res VerifyResult, err error) {
	res.Result, err = s.withRecoveredTask(ctx, req.TaskID, func(c *call) error {
		if err := cmp.Or(c.task.checkWorkable(), c.owner.require()); err != nil || len(c.task.Step().Verification.Commands) == 0 {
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
	step, proof := c.task.Step(), &res.Proof
	*proof = Proof{StepID: step.ID, Checks: step.Verification.digest(), StartedAt: c.now()}
	run, err := checkRun{call: c, step: step, progress: progress}.inWorkTree(ctx, step.Verification.Commands)
	if err != nil {
		return err
	}
	proof.Fingerprint, proof.Results = run.footprint.before, run.results
	var outdated error
	err = c.update(context.WithoutCancel(ctx), func(t Task, now time.Time) (Task, []Event, error) {
		t, res.ByProducts, proof.Disturbed = t.recordByProducts(run.footprint, step.ID)
		var events []Event
		outdated = cmp.Or(run.err, t.checkUnfinished(), t.checkAtStep(step.ID))
		if outdated == nil {
			t, events = t.recordProof(*proof, now)
		}
		return t, events, nil
	})
	if changes, err := c.repo.Diff(ctx, c.task.Work.Base, proof.Fingerprint); err == nil && outdated == nil { // advance reports a base that is gone
		warnOfRisks(ctx, c, changes)
	}
	if len(res.ByProducts) > manyByProducts {
		c.warnf("the checks created %s; add them to .gitignore, or every call will have to read them", text.Count(len(res.ByProducts), "file"))
	}
	if outdated == nil && c.task.Step().Verification.digest() != proof.Checks {
		c.warnf("the step's commands were amended while these ran; verify again")
	}
	return cmp.Or(outdated, err)
}
