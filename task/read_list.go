package task

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
)

// A Listing is a task's line for someone who watches the whole pool.
type Listing struct {
	Summary
	// Needs is what it waits for a person to do, oldest first.
	Needs []InboxItem
	// After holds the ids of the tasks that it comes after, and Waiting those that have still to deliver.
	After, Waiting []string
	// StepsClosed of its Steps are done.
	StepsClosed, Steps int
	// Agents counts the calls of agents that have begun and not ended.
	Agents int
	Landed bool
}

// An InboxItem is as much of a [Need] as can be listed without reading its task. [Task.Needs] has the rest.
type InboxItem struct {
	TaskID  string
	Kind    NeedKind
	Since   time.Time
	Message string
	// RequestID is set if [Service.Decide] would answer it. It is that call's GateID.
	RequestID string
}

// An outlook is the stored form of what a [Listing] adds to a [Summary].
type outlook struct {
	Needs       []storedNeed `json:"needs,omitempty"`
	After       []string     `json:"after,omitempty"`
	Unstarted   bool         `json:"unstarted,omitempty"`
	Undelivered bool         `json:"unlanded,omitempty"`
	Landed      bool         `json:"landed,omitempty"`
	Closed      int          `json:"closed,omitempty"`
	Steps       int          `json:"steps,omitempty"`
	Agents      int          `json:"agents,omitempty"`
}

type storedNeed struct {
	TaskID    string    `json:"-"`
	Kind      NeedKind  `json:"kind"`
	Since     time.Time `json:"since"`
	Message   string    `json:"message"`
	RequestID string    `json:"request,omitempty"`
}

func (t Task) outlook() outlook {
	o := outlook{
		After: idsOf(t.After), Unstarted: t.meta.Unstarted && !t.Status.Finished(),
		Undelivered: t.Status == Completed && !t.settled(), Landed: t.Landing.Done(), Agents: len(t.meta.OpenCalls),
	}
	for _, phase := range t.Phases {
		if i := slices.IndexFunc(phase.Steps, func(s Step) bool { return s.ID == t.StepID }); i >= 0 && phase.ID == t.PhaseID {
			o.Closed = o.Steps + i
		}
		o.Steps += len(phase.Steps)
	}
	if t.Status == Completed {
		o.Closed = o.Steps
	}
	for _, need := range t.Needs() {
		stored := storedNeed{Kind: need.Kind, Since: need.Since, Message: need.Message}
		if need.Request != nil {
			stored.RequestID = need.Request.ID
		}
		o.Needs = append(o.Needs, stored)
	}
	return o
}

func (o outlook) encode() string {
	encoded, _ := json.Marshal(o) // if it fails, as for a year past 9999, a listing reads the task
	return string(encoded)
}

// List returns every task in the pool, in order of id, with what it needs. One that cannot be read is stuck.
func (r Reader) List(ctx context.Context) ([]Listing, error) {
	summaries, err := r.tasks.List(ctx)
	if err != nil {
		return nil, err
	}
	outlooks := make([]outlook, len(summaries))
	for i, s := range summaries {
		if json.Unmarshal([]byte(s.Outlook), &outlooks[i]) != nil {
			if outlooks[i], err = r.readOutlook(ctx, s); err != nil {
				return nil, err
			}
		}
	}
	listings := make([]Listing, len(summaries))
	for i, s := range summaries {
		o := outlooks[i]
		waiting, anyLost := o.waitingAmong(summaries, outlooks)
		// What a task needs before it starts depends on others, which may have changed since it was saved.
		if anyLost || o.Unstarted && len(o.Needs) > 0 {
			if o, err = r.readOutlook(ctx, s); err != nil {
				return nil, err
			}
		}
		listings[i] = Listing{Summary: s, After: o.After, Waiting: waiting, StepsClosed: o.Closed, Steps: o.Steps, Agents: o.Agents, Landed: o.Landed}
		for _, need := range o.Needs {
			need.TaskID = s.ID
			listings[i].Needs = append(listings[i].Needs, InboxItem(need))
		}
	}
	return listings, nil
}

// waitingAmong is [Task.Waiting] from a listing of the pool, which is in order of id.
func (o outlook) waitingAmong(summaries []Summary, outlooks []outlook) (ids []string, anyLost bool) {
	if !o.Unstarted {
		return nil, false
	}
	for _, id := range o.After {
		i, exists := slices.BinarySearchFunc(summaries, id, func(s Summary, id string) int { return strings.Compare(s.ID, id) })
		anyLost = anyLost || !exists || summaries[i].Status == Cancelled
		if !exists || summaries[i].Status != Completed || outlooks[i].Undelivered {
			ids = append(ids, id)
		}
	}
	return ids, anyLost
}

func (r Reader) readOutlook(ctx context.Context, s Summary) (outlook, error) {
	stuck := func(why string) outlook {
		return outlook{Needs: []storedNeed{{Kind: NeedStuck, Since: s.UpdatedAt, Message: why}}}
	}
	if s.Status == Unreadable {
		return stuck(s.Problem), nil
	}
	switch res, err := r.tasks.Get(ctx, s.ID); {
	case err == nil:
		return res.Task.outlook(), nil
	case errors.Is(err, ErrNotFound):
		return outlook{}, nil
	case errors.Is(err, ErrUnavailable), ctx.Err() != nil:
		return outlook{}, err
	default:
		return stuck(err.Error()), nil
	}
}

// Inbox returns what all the tasks in the pool need from a person, oldest first.
func (r Reader) Inbox(ctx context.Context) (items []InboxItem, err error) {
	listings, err := r.List(ctx)
	for _, l := range listings {
		items = append(items, l.Needs...)
	}
	slices.SortStableFunc(items, func(a, b InboxItem) int { return a.Since.Compare(b.Since) })
	return items, err
}
