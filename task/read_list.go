package task

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// A Listing is a task's line in a view of the whole pool.
//
// A store keeps its [Summary] field by field, and the rest as JSON in Summary.Outlook.
type Listing struct {
	Summary `json:"summary,omitzero"`
	// Needs is what the task waits for a person to do, oldest first.
	Needs []Need `json:"needs,omitempty"`
	// After holds the ids of the tasks that it comes after, and Waiting those of them that have not delivered yet.
	After   []string `json:"after,omitempty"`
	Waiting []string `json:"waiting,omitempty"`
	// Unstarted is set until the task begins work from what those tasks have delivered.
	Unstarted bool `json:"unstarted,omitempty"`
	// Undelivered is set if the task is completed, but the tasks that come after it cannot start yet.
	Undelivered bool `json:"unlanded,omitempty"`
	Landed      bool `json:"landed,omitempty"`
	// StepsClosed counts the steps that are done, out of Steps.
	StepsClosed int `json:"closed,omitempty"`
	Steps       int `json:"steps,omitempty"`
	// Agents counts the calls of agents that have begun and not ended.
	Agents int `json:"agents,omitempty"`
}

// listing returns the part of the task's [Listing] that is stored in Summary.Outlook.
// It leaves out Waiting, which depends on other tasks.
func (t Task) listing() Listing {
	l := Listing{
		Needs: t.openNeeds(), After: idsOf(t.After), Unstarted: t.meta.Unstarted && !t.Status.Finished(),
		Undelivered: t.Status == Completed && !t.settled(), Landed: t.Landing.Done(), Agents: len(t.meta.OpenCalls),
	}
	for i := range l.Needs {
		l.Needs[i].Request = nil
	}
	for _, phase := range t.Phases {
		if i := slices.IndexFunc(phase.Steps, func(s Step) bool { return s.ID == t.StepID }); i >= 0 && phase.ID == t.PhaseID {
			l.StepsClosed = l.Steps + i
		}
		l.Steps += len(phase.Steps)
	}
	if t.Status == Completed {
		l.StepsClosed = l.Steps
	}
	return l
}

// noName stands for the name of a phase or step that cannot be found.
const noName = "—"

// Summary returns what a [Store] lists for the task.
func (t Task) Summary() Summary {
	step := t.Step()
	if steps := t.Phase().Steps; step.ID == "" && len(steps) > 0 {
		step = steps[0] // SagTask shows the first step if the position is invalid
	}
	encoded, _ := json.Marshal(t.listing()) // if this fails, as for a year past 9999, Reader.List reads the task instead
	return Summary{
		ID: t.ID, Name: t.Name, Status: t.Status, Workdir: t.Workdir, Holder: t.Holder, UpdatedAt: t.UpdatedAt,
		Phase: cmp.Or(t.Phase().Name, t.PhaseID, noName), Step: cmp.Or(step.Name, noName), Outlook: string(encoded),
	}
}

// summaries returns the store's summary of every task, in order of id.
func (s *Service) summaries(ctx context.Context) ([]Summary, error) {
	summaries, err := s.store.List(ctx)
	return summaries, refusal(err)
}

// List returns every task in the pool, in order of id. A task that cannot be read is listed with a need of the kind [NeedStuck].
func (r Reader) List(ctx context.Context) ([]Listing, error) {
	summaries, err := r.tasks.summaries(ctx)
	if err != nil {
		return nil, err
	}
	listings := make([]Listing, len(summaries))
	for i, s := range summaries {
		if json.Unmarshal([]byte(s.Outlook), &listings[i]) != nil {
			listings[i], err = r.readListing(ctx, s)
			if err != nil {
				return nil, err
			}
		}
		listings[i].Summary = s
	}
	for i, l := range listings {
		waiting, anyLost := l.waitingAmong(listings)
		// What an unstarted task needs depends on other tasks, which may have changed since it was saved.
		if anyLost || l.Unstarted && len(l.Needs) > 0 {
			l, err = r.readListing(ctx, summaries[i])
			if err != nil {
				return nil, err
			}
		}
		l.Summary, l.Waiting, l.Needs = summaries[i], waiting, ofTask(summaries[i].ID, l.Needs)
		listings[i] = l
	}
	return listings, nil
}

// waitingAmong works out [Task.Waiting] from the listings of the whole pool, which must be in order of id.
func (l Listing) waitingAmong(pool []Listing) (ids []string, anyLost bool) {
	if !l.Unstarted {
		return nil, false
	}
	for _, id := range l.After {
		i, exists := slices.BinarySearchFunc(pool, id, func(other Listing, id string) int { return strings.Compare(other.ID, id) })
		anyLost = anyLost || !exists || pool[i].Status == Cancelled
		if !exists || pool[i].Status != Completed || pool[i].Undelivered {
			ids = append(ids, id)
		}
	}
	return ids, anyLost
}

// readListing is [Task.listing] for a task whose stored listing is missing or may be out of date.
func (r Reader) readListing(ctx context.Context, s Summary) (Listing, error) {
	stuck := func(why string) Listing {
		return Listing{Needs: []Need{{Kind: NeedStuck, Since: s.UpdatedAt, Message: why}}}
	}
	if s.Status == Unreadable {
		return stuck(s.Problem), nil
	}
	switch res, err := r.tasks.Get(ctx, s.ID); {
	case err == nil:
		return res.Task.listing(), nil
	case errors.Is(err, ErrNotFound):
		return Listing{}, nil
	case errors.Is(err, ErrUnavailable), ctx.Err() != nil:
		return Listing{}, err
	default:
		return stuck(err.Error()), nil
	}
}

// Inbox returns what all the tasks in the pool need from a person, oldest first.
func (r Reader) Inbox(ctx context.Context) (needs []Need, err error) {
	listings, err := r.List(ctx)
	for _, l := range listings {
		needs = append(needs, l.Needs...)
	}
	slices.SortStableFunc(needs, func(a, b Need) int { return a.Since.Compare(b.Since) })
	return needs, err
}
