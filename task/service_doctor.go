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
	note := func(id string, warnings []string, fault error) {
		for _, warning := range warnings {
			findings = append(findings, Finding{TaskID: id, Message: warning})
		}
		if fault != nil {
			findings = append(findings, Finding{TaskID: id, Message: fault.Error(), Fault: true})
		}
	}
	tasks, err := s.List(ctx)
	if err != nil {
		return nil, err
	}
	for _, summary := range tasks {
		res, err := s.do(ctx, summary.ID, func(c *call) error { return c.examine(ctx) })
		if err != nil && summary.Problem != "" {
			err = errors.New(summary.Problem)
		}
		note(summary.ID, with(summary.Warnings, res.Warnings...), err)
	}
	_, err = s.ActiveID(ctx)
	note("", nil, err)
	global, err := s.loadRules(ctx)
	note("", global.warnings, err)
	return findings, refusal(ctx.Err())
}

// examine returns what would stop work on the task.
func (c *call) examine(ctx context.Context) error {
	t := c.task
	if t.Status.Finished() {
		return nil
	}
	if err := t.running(); errors.Is(err, ErrCorrupt) {
		return err
	}
	if err := t.sound(); err != nil {
		return err
	}
	if c.away() {
		if t.Holder == "" && !t.free() {
			c.warnf("%v", t.heldElsewhere())
		}
		return nil
	}
	if err := c.restore(ctx); err != nil {
		return err
	}
	v, err := c.preview(ctx)
	if errors.Is(err, ErrNotFound) && v.Tree == "" && t.Workdir == "" {
		c.warnf("it has no git repository; one is made from its files when work on it begins")
		return nil
	}
	if err != nil || t.Work.Base == "" {
		return err
	}
	c.warnIfRewound(ctx, v.head)
	return t.onBranch(v.head)
}
