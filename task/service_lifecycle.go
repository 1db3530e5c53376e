package task

import (
	"cmp"
	"context"
	"time"
)

// statusTimeout is how long Status waits for a step that is closing. A git
// hook may be what is asking, and would otherwise wait for itself.
const statusTimeout = 2 * time.Second

// Status returns a task and what blocks it, for the agent that works on it.
// Unlike [Service.Get] it reads the work tree, so it sees a pass that has gone
// stale. Trouble with git is a warning.
//
// Like the agent's other calls, it renews the profile's leases and repairs what
// a crash has left. Whoever only watches should use [Reader.Status].
func (s *Service) Status(ctx context.Context, id string) (res StatusResult, err error) {
	res.Result, err = s.withTask(ctx, id, func(c *call) error {
		limited, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		if err := c.awaitClosing(limited); err != nil {
			c.warnf("step %s is in the middle of closing: %v", c.task.StepID, err)
		}
		if err := c.updateLeases(ctx); err != nil {
			return err
		}
		if c.task.Status.Finished() {
			return readStatus(ctx, c, &res)
		}
		if err := cmp.Or(restoreIfLost(ctx, c), startOrRestore(ctx, c)); err != nil {
			c.warnf("%v", err)
		}
		return readStatus(ctx, c, &res)
	})
	return res, err
}

// A PauseRequest asks for a break in the work.
type PauseRequest struct {
	TaskID string
	Reason string
	// Notes are handed back by [Service.Resume].
	Notes string
}

// Pause stops work on a task until it is resumed. Its requests stay open.
// With a [Carrier] it first publishes the work, committed or not, and then lets
// go of the task.
func (s *Service) Pause(ctx context.Context, req PauseRequest) (Result, error) {
	if err := cmp.Or(checkText("reason", req.Reason, maxText), checkText("notes", req.Notes, maxText)); err != nil {
		return Result{}, err
	}
	return s.withRecoveredTask(ctx, req.TaskID, func(c *call) error {
		return updateAndRelease(ctx, c, "task "+c.id+" is paused", func(t Task, now time.Time) (Task, []Event, error) {
			return t.pause(req.Reason, req.Notes, now)
		})
	})
}

// A ResumeResult is the outcome of [Service.Resume].
type ResumeResult struct {
	Result
	// Ended is the pause that is now over, or nil if the task was not paused.
	Ended *Pause
}

// Resume makes a task the caller's active one, and ends its pause if it has one.
// If no machine holds the task, this one fetches its work and holds it from then on.
func (s *Service) Resume(ctx context.Context, id string) (ResumeResult, error) {
	return s.Activate(ctx, id)
}

// Activate is the form of [Service.Resume] to give to a model, which also uses it just to switch tasks.
// If a task that is not paused has stopped as stuck or over its budget, it stays stopped.
func (s *Service) Activate(ctx context.Context, id string) (res ResumeResult, err error) {
	res.Result, err = s.withRecoveredTask(ctx, id, func(c *call) error {
		err := acquireAndUpdate(ctx, c, func(t Task, now time.Time) (Task, []Event, error) {
			res.Ended = t.Pause
			return t.resume(now)
		})
		if err != nil {
			return err
		}
		if err := startOrRestore(ctx, c); err != nil {
			c.warnf("%v", err)
		}
		return s.selectTask(ctx, c.task)
	})
	return res, err
}

// A CancelRequest ends a task unfinished.
type CancelRequest struct {
	TaskID string
	Reason string
	// Actor is required.
	Actor
}

// Cancel ends a task for good, and leaves its files and branches as they are. That
// includes a completed branch task which is not to land.
// It is a person's decision: never expose it to a model.
func (s *Service) Cancel(ctx context.Context, req CancelRequest) (Result, error) {
	if err := cmp.Or(req.check(), checkText("reason", req.Reason, maxText)); err != nil {
		return Result{}, err
	}
	return s.asPerson().withRecoveredTask(ctx, req.TaskID, func(c *call) error {
		if err := c.recordLoss(ctx); err != nil {
			return err
		}
		return c.recordDecision(ctx, func(t Task, now time.Time) (Task, []Event, error) { return t.cancel(req, now) })
	})
}

// An AmendRequest replaces the parts of a task's definition that it gives.
type AmendRequest struct {
	TaskID string
	// Phases is the whole list as it should be. Finished steps cannot change.
	Phases []Phase
	// Verification replaces [Task.Verification]. An empty one removes it.
	Verification *Verification
	Description  string
}

// An AmendResult is the outcome of [Service.Amend].
type AmendResult struct {
	Result
	// Edits lists the differences.
	Edits []string
	// Waiting is the request for them, or nil if they were applied.
	Waiting *Request
}

// Amend changes a task's phases, its own checks or its description.
//
// Adding steps, checks, gates or globs, raising thresholds or timeouts, and
// editing names or descriptions apply at once. An amendment with any other
// change becomes a [Request] as a whole, as does one that puts a new command
// ahead of the old ones in a step with protected files, or a last step with no
// gate after a final gate. Either kind replaces one that is still waiting. An
// added step protects all that the steps after it do.
func (s *Service) Amend(ctx context.Context, req AmendRequest) (res AmendResult, err error) {
	res.Result, err = s.withRecoveredTask(ctx, req.TaskID, func(c *call) error {
		var was *Request
		err := c.update(ctx, func(t Task, now time.Time) (Task, []Event, error) {
			a, _ := t.compare(t.amendedBy(req)) // amend reports the same error
			was, res.Edits = t.request(RequestAmend), a.edits.Descriptions()
			return t.amend(t.amendedBy(req), c.repo.Dir(), now)
		})
		if err != nil {
			return err
		}
		res.Waiting = c.task.request(RequestAmend)
		if was != nil && (res.Waiting == nil || res.Waiting.ID != was.ID) {
			c.warnf("this replaces %s, which was still waiting", was.ID)
		}
		amended := c.task
		if res.Waiting != nil {
			amended.Phases, amended.Verification = c.task.amendment().Phases, c.task.amendment().Verification
		}
		c.warnings = append(c.warnings, amended.lint()...)
		warnOfUnmatchedGlobs(ctx, c)
		return nil
	})
	return res, err
}

// Relate links a task to another that it can draw on. The link goes one way.
func (s *Service) Relate(ctx context.Context, id, relatedID string) (Result, error) {
	if err := checkTaskID("related_task_id", relatedID); err != nil {
		return Result{}, err
	}
	return s.withRecoveredTask(ctx, id, func(c *call) error {
		if exists, err := s.exists(ctx, relatedID); err != nil {
			return err
		} else if !exists {
			return Errorf(ErrNotFound, "related_task_id: there is no task %s", relatedID).then(ActionList)
		}
		return c.update(ctx, withEvent(Event{Kind: EventRelate, Reason: "add " + relatedID}, func(t Task) (Task, error) { return t.relate(relatedID) }))
	})
}

// Unrelate removes a link, whether or not the other task still exists.
func (s *Service) Unrelate(ctx context.Context, id, relatedID string) (Result, error) {
	return s.updateTask(ctx, id, withEvent(Event{Kind: EventRelate, Reason: "remove " + relatedID}, func(t Task) (Task, error) { return t.unrelate(relatedID) }))
}
