package cli

import (
	"context"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

type inboxCmd struct {
	JSON bool `help:"Print an array of sag_task_id, kind, since and message."`
}

func (c inboxCmd) Run(ctx context.Context, a *app) error {
	host, err := a.open()
	if err != nil {
		return err
	}
	items, err := host.Tasks.Reader().Inbox(ctx)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(a.console, inboxJSON(items))
	case len(items) == 0:
		a.printf("Nothing needs you.")
		return nil
	}
	a.drawInbox(items)
	a.printf("\nFor the evidence and the commands to decide: %s", a.commandLine("status", items[0].TaskID))
	return nil
}

type inboxEntry struct {
	TaskID  string        `json:"sag_task_id"`
	Kind    task.NeedKind `json:"kind"`
	Since   time.Time     `json:"since"`
	Message string        `json:"message"`
}

func inboxJSON(items []task.InboxItem) []inboxEntry {
	entries := make([]inboxEntry, len(items))
	for i, item := range items {
		entries[i] = inboxEntry{item.TaskID, item.Kind, item.Since, item.Message}
	}
	return entries
}

func (a *app) drawInbox(items []task.InboxItem) {
	rows := [][]string{{"TASK", "NEEDS", "FOR", ""}}
	for _, item := range items {
		rows = append(rows, []string{item.TaskID, string(item.Kind), waited(item.Since), text.Brief(item.Message, 200)})
	}
	a.table("", rows)
}
