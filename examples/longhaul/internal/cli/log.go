package cli

import (
	"context"
	"time"

	"github.com/longhaul/longhaul/internal/pure/pace"
	"github.com/longhaul/longhaul/task"
)

type logCmd struct {
	named
	JSON   bool `help:"Print one event a line, each with its seq."`
	Follow bool `help:"Go on as more happens, until interrupted."`
}

func (c logCmd) Run(ctx context.Context, a *app) error {
	host, err := a.open()
	if err != nil {
		return err
	}
	for seen := int64(0); ; {
		for e, err := range host.Tasks.Reader().Events(ctx, c.ID, seen) {
			if err == nil {
				seen, err = e.Seq, c.print(a, e)
			}
			if err != nil && (ctx.Err() == nil || !c.Follow) {
				return err
			}
		}
		if !c.Follow || pace.Sleep(ctx, followInterval) != nil {
			return nil
		}
	}
}

func (c logCmd) print(a *app, e task.Event) error {
	if !c.JSON {
		a.printf("%4d  %s  %-12s  %s", int(e.Seq), e.At.Local().Format(time.DateTime), e.StepID, e.Describe())
		return nil
	}
	return printIndented(a.console, struct {
		TaskID string `json:"sag_task_id"`
		task.Event
	}{e.TaskID, e}, "")
}
