package orchestrate

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/longhaul/longhaul/bridge"
)

var errTaskLeft = errors.New("the task has left this machine")

// ask gives an agent a brief. If the task leaves this machine meanwhile, the
// agent is stopped, so that two machines never go on working on one task.
func (r *run) ask(ctx context.Context, dir, subtaskID, brief string) (string, error) {
	ctx, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	if r.shared {
		watcher.Go(func() { stop(r.awaitLeaving(ctx)) })
	}
	res, err := r.agent.Call(ctx, bridge.Request{
		Task: brief, Dir: dir,
		Env: []string{"LONGHAUL_TASK=" + r.taskID, "LONGHAUL_STEP=" + r.stepID, "LONGHAUL_SUBTASK=" + subtaskID},
	})
	stop(nil)
	watcher.Wait()
	if r.warn(subtaskID, res.Warnings); errors.Is(context.Cause(ctx), errTaskLeft) {
		r.sayf(subtaskID, "stopped the agent, because %v; what it wrote since the work was published stays in %s", errTaskLeft, dir)
		return "", errTaskLeft
	}
	return res.Output, err
}

func (r *run) awaitLeaving(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(lookAgain):
		}
		if res, err := r.tasks.Get(ctx, r.taskID); err == nil && res.Away {
			return errTaskLeft
		}
	}
}
