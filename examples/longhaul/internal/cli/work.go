package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

type workCmd struct {
	driverFlags
	Tasks         int           `placeholder:"N" help:"How many tasks run at once. Default: twice --workers."`
	Land          bool          `help:"Land each branch task that is completed."`
	UntilIdle     bool          `help:"Exit once there is nothing to do: 0 if all is done, 1 if a task is stuck, else 3."`
	TakeOverAfter time.Duration `placeholder:"10m" help:"Take the tasks of a machine that has been silent for this long."`
}

func (c workCmd) Run(ctx context.Context, a *app) error {
	if c.Land && isChild() {
		return errors.New("landing is the user's to ask for, and this command was started by an agent or a check")
	}
	lines := newLiveLines(ctx, a.console)
	defer lines.close()
	driver, err := c.driver(a, lines.show)
	if err != nil {
		return err
	}
	worker, err := orchestrate.NewWorker(driver, &orchestrate.WorkerOptions{Tasks: c.Tasks, Land: c.Land, UntilIdle: c.UntilIdle, TakeOverAfter: c.TakeOverAfter})
	if err != nil {
		return err
	}
	if !c.UntilIdle {
		a.printf("Taking tasks as they become ready. Stop with Ctrl-C.")
	}
	left, err := worker.Run(ctx)
	lines.close()
	switch {
	case ctx.Err() != nil && !c.UntilIdle:
		a.printf("Stopped. Start it again to carry on.")
		return nil
	case ctx.Err() != nil:
		return errors.New("stopped; start it again to carry on")
	case err != nil:
		return err
	}
	return a.drawWhatIsLeft(left)
}

func (a *app) drawWhatIsLeft(left orchestrate.WorkResult) error {
	if len(left.Inbox)+len(left.Unfinished) == 0 {
		a.printf("All tasks are done.")
		return nil
	}
	if len(left.Inbox) > 0 {
		a.printf("\nWaiting for you")
		a.drawInbox(left.Inbox)
	}
	others := slices.DeleteFunc(left.Unfinished, func(id string) bool {
		return slices.ContainsFunc(left.Inbox, func(item task.InboxItem) bool { return item.TaskID == id })
	})
	if len(others) > 0 {
		a.printf("\nAlso unfinished: %s. A worker takes no task that waits for another, is paused, works in place or was begun by someone else.", text.List(others, 10))
	}
	if slices.ContainsFunc(left.Inbox, func(item task.InboxItem) bool { return item.Kind == task.NeedStuck }) {
		return failure
	}
	return waiting
}
