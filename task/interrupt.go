package task

import (
	"context"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/pace"
)

// Visit counts the times that the task has been reopened. Together with StepID it identifies one stretch of work.
func (t Task) Visit() int { return t.meta.Visit }

// WhyStopAgent says why a driver must stop the agent of the call with the given number, or returns "" if it may go on.
// briefed is the task from which the call's brief was written. A call that has not begun has the number zero.
func (t Task) WhyStopAgent(briefed Task, call int) string {
	switch {
	case t.meta.Visit != briefed.meta.Visit:
		return "the task was reopened"
	case t.StepID != briefed.StepID:
		return "step " + briefed.StepID + " is closed"
	case t.Status != Active:
		return "the task is " + string(t.Status)
	case call > 0 && call <= t.meta.StopCallsUpTo:
		return "a person is closing step " + t.StepID
	}
	return ""
}

// AwaitClosing returns the task once no caller on this machine is closing a step or waiting for agents to stop so that
// it can. A driver calls it before it starts an agent and after it has stopped one.
func (r *Runs) AwaitClosing(ctx context.Context, taskID string) (Result, error) {
	return r.tasks.withTask(ctx, taskID, func(c *call) error {
		if c.owner.away() {
			return nil
		}
		return c.recover(ctx)
	})
}

// agentStopTimeout is how long a person's call waits for a driver to stop its agents. A driver that was killed has left
// its calls open, and never answers.
const agentStopTimeout = 20 * time.Second

// stopAgents has the driver stop the agents that are at work, and waits for that, so that what they have written can be
// committed as a whole. The caller holds the lock, which keeps the driver from starting others.
func (c *call) stopAgents(ctx context.Context) error {
	if len(c.task.meta.OpenCalls) == 0 || c.owner.away() {
		return nil
	}
	err := c.update(ctx, withoutEvents(func(t Task) (Task, error) {
		t.meta.StopCallsUpTo = t.meta.Calls
		return t, nil
	}))
	if err != nil {
		return err
	}
	return c.awaitAgents(ctx)
}

// observeWithoutAgents stops any agents, and then looks at the checkout again. If none is at work, it returns seen.
func (c *call) observeWithoutAgents(ctx context.Context, seen observation) (observation, error) {
	if len(c.task.meta.OpenCalls) == 0 {
		return seen, nil
	}
	if err := c.stopAgents(ctx); err != nil {
		return seen, err
	}
	return c.observe(ctx)
}

// awaitAgents waits until the calls that are open now have ended. If that takes too long, it only warns.
func (c *call) awaitAgents(ctx context.Context) error {
	const interval = 100 * time.Millisecond
	last := c.task.meta.Calls
	for waited := time.Duration(0); slices.ContainsFunc(c.task.meta.OpenCalls, func(n int) bool { return n <= last }); waited += interval {
		if waited >= agentStopTimeout {
			c.warnf("no driver has confirmed that the agent of task %s has stopped; if its driver was killed, "+
				"make sure that the agent is gone too", c.id)
			return nil
		}
		if err := pace.Sleep(ctx, interval); err != nil {
			return err
		}
		if err := c.load(ctx); err != nil {
			return err
		}
	}
	return nil
}

// pauseDriven pauses a task that a driver may be working on, here or on another machine. The task stays with its holder
// until the agents have stopped, so that all that they wrote is published. The driver then releases it.
func (c *call) pauseDriven(ctx context.Context, pause transition) error {
	if err := c.recordDecision(ctx, pause); err != nil || c.owner.carrier == nil && !c.owner.away() {
		return err
	}
	if c.owner.away() {
		c.warnf("machine %s still holds task %s; a driver that is running there stops its agents, and then lets the task go",
			c.task.Holder, c.id)
		return nil
	}
	if err := c.awaitAgents(ctx); err != nil {
		return err
	}
	return c.withLock(ctx, func() error { // The driver may have been killed, or it may have done this already.
		if c.owner.away() {
			return nil
		}
		return updateAndRelease(ctx, c, "task "+c.id+" is paused", unchanged)
	})
}

// isDrivenElsewhere reports whether another machine holds the task for its worker, or has an agent at work on it.
func (c *call) isDrivenElsewhere() bool {
	t := c.task
	return c.owner.away() && t.Holder != "" && (t.meta.Worker || len(t.meta.OpenCalls) > 0)
}
