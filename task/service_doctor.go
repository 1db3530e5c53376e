package task

import (
	"context"
	"errors"
)

// A Finding is something that [Service.Doctor] noticed.
type Finding struct {
	// TaskID is empty for the pool as a whole.
	TaskID  string `json:"sag_task_id,omitempty"`
	Message string `json:"message"`
	// Fault is set if it stops work until someone acts.
	Fault bool `json:"fault"`
}

// Doctor opens every task in the pool and reports what is wrong. On the way,
// like any other call, it restores a damaged state and finishes a closing that
// was interrupted.
func (s *Service) Doctor(ctx context.Context) ([]Finding, error) {
	var findings []Finding
	report := func(id string, warnings []string, fault error) {
		for _, warning := range warnings {
			findings = append(findings, Finding{TaskID: id, Message: warning})
		}
		if fault != nil {
			findings = append(findings, Finding{TaskID: id, Message: fault.Error(), Fault: true})
		}
	}
	tasks, err := s.summaries(ctx)
	if err != nil {
		return nil, err
	}
	for _, summary := range tasks {
		res, err := s.asPerson().withRecoveredTask(ctx, summary.ID, func(c *call) error { return diagnose(ctx, c) })
		if err != nil && summary.Problem != "" {
			err = errors.New(summary.Problem)
		}
		report(summary.ID, with(summary.Warnings, res.Warnings...), err)
	}
	_, err = s.ActiveID(ctx)
	report("", nil, err)
	global, err := s.codec().loadRules(ctx)
	report("", global.warnings, err)
	return findings, refusal(ctx.Err())
}

// diagnose returns what would stop work on the task.
func diagnose(ctx context.Context, c *call) error {
	if err := c.recordLoss(ctx); err != nil {
		return err
	}
	t := c.task
	if need := t.undelivered(); need != nil {
		return errors.New(need.Message)
	}
	if t.Status.Finished() {
		return nil
	}
	if err := t.checkActive(); errors.Is(err, ErrCorrupt) {
		return err
	}
	if err := t.checkValid(); err != nil {
		return err
	}
	c.owner.warnIfNoHolder()
	return c.owner.ifHolder(func() error {
		if err := restoreIfLost(ctx, c); err != nil {
			return err
		}
		seen, err := c.preview(ctx)
		if errors.Is(err, ErrNotFound) && seen.Tree == "" && c.place.managed() {
			c.warnf("it has no git repository; one is made from its files when work on it begins")
			return nil
		}
		if err != nil || t.Work.Base == "" {
			return err
		}
		c.warnIfRewound(ctx, seen.head)
		return t.checkOnBranch(seen.head)
	})
}
