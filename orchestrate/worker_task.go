package orchestrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/longhaul/longhaul/internal/pure/pace"
	"github.com/longhaul/longhaul/task"
)

// maxMends is how often in a row a landing may send a task back to work.
const maxMends = 10

// yieldTimeout bounds how long a worker that is stopping publishes one task's work.
const yieldTimeout = 20 * time.Second

// work takes one task as far as it can go. The caller holds its driver's lock.
func (s *shift) work(ctx context.Context, e task.QueueEntry, mends int) (rep report) {
	r := s.driver.newRun(e.TaskID)
	r.seats = s.seats
	res, taken, err := r.coordinator.Take(ctx, e.TaskID, s.silentAmong(e.Machine))
	r.warn("", res.Warnings)
	var outcome RunResult
	switch needs := res.Task.Needs(); {
	case err != nil && isElsewhere(res):
		return report{err: err}
	case err == nil && !taken && len(res.Task.Waiting()) > 0 && len(needs) > 0 && needs[0].Kind == task.NeedStuck:
		outcome, rep.passedOver = RunResult{GaveUp, needs[0].Message}, true
	case err == nil && !taken:
		return report{passedOver: true}
	case err == nil:
		outcome, err = r.drive(ctx, res)
	}
	if err == nil && outcome.Stop == Completed && s.opts.Land && canLand(res.Task) {
		r.conclude(ctx, outcome)
		s.reports <- report{taskID: e.TaskID, landing: true}
		turn := s.turnToLand(res.Task)
		turn <- struct{}{} // whoever has it gives up when ctx ends
		outcome, err = r.land(ctx, mends)
		<-turn
		rep.sentBack = err == nil && outcome.Stop == ""
	}
	switch {
	case ctx.Err() != nil:
		r.yield(ctx)
		return report{}
	case errors.Is(err, task.ErrUnavailable), errors.Is(err, errUnmetered):
		return report{err: err} // neither is the task's fault
	case err != nil:
		outcome = r.explainError(ctx, err)
	}
	if outcome.Stop != "" && !r.conclude(ctx, outcome) { // or it would be taken again at once
		rep.err = errors.New(outcome.Reason)
	}
	r.say(Progress{TaskID: r.taskID, Message: describeEnd(outcome), Ended: true})
	return rep
}

// explainError has no Stop in its result if someone has taken the task away, which is then no fault.
func (r *run) explainError(ctx context.Context, err error) RunResult {
	switch res, _ := r.tasks.Get(ctx, r.taskID); { // if this fails too, the first error says more
	case isElsewhere(res):
		return RunResult{Reason: errTaskLeft.Error()}
	case res.Task.Status == task.Cancelled:
		return RunResult{Reason: "cancelled"}
	}
	return RunResult{GaveUp, err.Error()}
}

func describeEnd(outcome RunResult) string {
	if outcome.Stop == GaveUp {
		return "stuck: " + outcome.Reason
	}
	return outcome.Reason
}

// land has no Stop in its result if the task has a step to mend the merge.
func (r *run) land(ctx context.Context, mends int) (RunResult, error) {
	r.stepID = ""
	r.progressf("", "landing")
	for attempt := 1; ; attempt++ {
		res, err := retryUnavailable(ctx, r, func() (task.Result, error) {
			return r.tasks.Land(ctx, task.LandRequest{TaskID: r.taskID, Actor: task.Actor{By: "worker", Via: "driver"}, Progress: r.checking("")})
		})
		r.warn("", res.Warnings)
		switch t := res.Task; {
		case err == nil:
			return RunResult{Completed, fmt.Sprintf("landed on %s as %.7s", t.BaseBranch, t.Landing.Commit)}, nil
		case t.Status == task.Active && mends+1 >= maxMends:
			return RunResult{GaveUp, fmt.Sprintf("%d landings in a row have failed; the last: %v", maxMends, err)}, nil
		case t.Status == task.Active:
			return RunResult{Reason: err.Error()}, nil
		case attempt >= r.opts.Attempts || errors.Is(err, task.ErrUnavailable) || pace.Sleep(ctx, pollInterval) != nil:
			return RunResult{}, fmt.Errorf("it could not land: %w", err)
		}
	}
}

func (r *run) yield(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), yieldTimeout)
	defer cancel()
	message := "stopped"
	if _, err := r.coordinator.Yield(ctx, r.taskID); err != nil {
		message += ", and its work stays on this machine: " + err.Error()
	}
	r.say(Progress{TaskID: r.taskID, Message: message, Ended: true})
}

// round looks at the tasks that wait for a person. Whatever fails is tried again in the next.
func (s *shift) round(ctx context.Context) {
	d, o := s.driver, s.driver.orchestrator
	lanes := []task.Lane{task.LaneBudget, task.LaneWatch}
	if !s.opts.Land {
		lanes = append(lanes, task.LaneLand)
	}
	for e, err := range s.backlog.Entries(ctx, lanes...) {
		if err != nil {
			return
		}
		res, err := o.coordinator.NoticeLanding(ctx, e.TaskID)
		if mayTake, _ := s.judgeHolder(e.Machine); err == nil && mayTake && e.Lane == task.LaneBudget && d.opts.Budget.check(res.Task) == nil {
			_, _ = o.tasks.Retry(ctx, e.TaskID)
		}
		if d.opts.Outbox == nil {
			continue
		}
		if need, _ := o.coordinator.Remind(ctx, e.TaskID); need != nil {
			d.notify(e.TaskID, RunResult{stopFor(need.Kind), "has waited for a day: " + need.Message})
		}
	}
}
