package orchestrate

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/task"
)

var errTaskLeft = errors.New("the task has left this machine")

// isElsewhere reports whether another machine has the task's work tree.
func isElsewhere(res task.Result) bool { return res.Away }

// canLeave reports whether another machine could get the task.
func canLeave(res task.Result) bool { return res.Task.Holder != "" || res.Away }

// requireHolder refuses to drive an active task that another machine holds.
func requireHolder(res task.Result) error {
	if t := res.Task; res.Away && t.Status == task.Active {
		return task.Errorf(task.ErrConflict, "task %s is held by machine %s; run it there, or pause it there and resume it here", t.ID, cmp.Or(t.Holder, "that has its files"))
	}
	return nil
}

// ask gives an agent a brief. If the task leaves this machine meanwhile, the
// agent is stopped, so that two machines never go on working on one task.
func (r *run) ask(ctx context.Context, dir, subtaskID, brief string) (string, error) {
	ctx, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	if r.canLeave {
		watcher.Go(func() { stop(r.awaitLeaving(ctx)) })
	}
	res, err := r.agent.Call(ctx, bridge.Request{
		Task: brief, Dir: dir,
		Env: []string{"LONGHAUL_TASK=" + r.taskID, "LONGHAUL_STEP=" + r.stepID, "LONGHAUL_SUBTASK=" + subtaskID},
	})
	stop(nil)
	watcher.Wait()
	r.warn(subtaskID, res.Warnings)
	if u := res.Usage; u != nil && u.USD > 0 {
		r.progressf(subtaskID, "the agent took %d tokens, for $%.4f", u.Total, u.USD)
	} else if u != nil {
		r.progressf(subtaskID, "the agent took %d tokens", u.Total)
	}
	if errors.Is(context.Cause(ctx), errTaskLeft) {
		r.progressf(subtaskID, "stopped the agent, because %v; what it wrote since the work was published stays in %s", errTaskLeft, dir)
		return "", errTaskLeft
	}
	return res.Output, err
}

func (r *run) awaitLeaving(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pollInterval):
		}
		if res, err := r.tasks.Get(ctx, r.taskID); err == nil && res.Away {
			return errTaskLeft
		}
	}
}
