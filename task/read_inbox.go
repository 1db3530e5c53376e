package task

import (
	"context"
	"errors"
	"slices"
)

// An InboxItem is one thing that a task needs from a person.
type InboxItem struct {
	TaskID string
	Need
}

// Inbox returns what all the tasks in the pool need from a person, oldest first. One that cannot be read is stuck.
func (r Reader) Inbox(ctx context.Context) (items []InboxItem, err error) {
	summaries, err := r.tasks.List(ctx)
	if err != nil {
		return nil, err
	}
	for _, s := range summaries {
		if s.Status == Cancelled || s.Status == Completed && placementOf(s.ID, s.Workdir, "").managed() {
			continue
		}
		res, err := r.tasks.Get(ctx, s.ID)
		switch {
		case errors.Is(err, ErrFailed):
			return nil, err
		case errors.Is(err, ErrNotFound):
		case err != nil:
			items = append(items, InboxItem{s.ID, Need{Kind: NeedStuck, Since: s.UpdatedAt, Message: err.Error()}})
		}
		for _, need := range res.Task.Needs() {
			items = append(items, InboxItem{s.ID, need})
		}
	}
	slices.SortStableFunc(items, func(a, b InboxItem) int { return a.Since.Compare(b.Since) })
	return items, nil
}
