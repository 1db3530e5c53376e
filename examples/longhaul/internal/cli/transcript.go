package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/pure/pace"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// followInterval is how often a command that follows something looks for more.
const followInterval = 250 * time.Millisecond

type transcriptCmd struct {
	named
	Call   int  `arg:"" optional:"" help:"The call's number. Default: the latest."`
	Follow bool `help:"Go on until the call has ended."`
}

func (c transcriptCmd) Run(ctx context.Context, a *app) error {
	host, err := a.open()
	if err != nil {
		return err
	}
	for offset := 0; ; {
		res, err := host.Tasks.Get(ctx, c.ID)
		if err != nil {
			return err
		}
		latest, open := res.Task.Calls()
		if latest == 0 {
			return fmt.Errorf("no driver has called an agent for task %s yet", c.ID)
		}
		c.Call = cmp.Or(c.Call, latest)
		news, err := host.Tasks.Reader().Transcript(ctx, c.ID, c.Call, int64(offset))
		if err != nil {
			return err
		}
		goesOn := c.Follow && slices.Contains(open, c.Call)
		printable, used := text.Followed(news, goesOn)
		offset += used
		fmt.Fprint(a.stdout, printable)
		if !goesOn || pace.Sleep(ctx, followInterval) != nil {
			return nil //nolint:nilerr // an interrupt is the usual way to stop following
		}
	}
}
