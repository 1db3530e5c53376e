package plugin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
)

// For returns the plugin as one caller has it: its calls and turns are about
// that caller's active task, and what it remembers of a session is the profile's
// alone. All else is shared with p, and it costs next to nothing, so a server
// makes one for each call and turn. A field that c leaves empty stays as it is in p.
//
// Any caller can still name any task. To keep them apart, set [Options.Authorize].
func (p *Plugin) For(c task.Caller) (*Plugin, error) {
	if err := p.checkInitialized(); err != nil {
		return nil, err
	}
	other := *p
	other.caller = task.Caller{Profile: cmp.Or(c.Profile, p.caller.Profile), Session: cmp.Or(c.Session, p.caller.Session), Dir: cmp.Or(c.Dir, p.caller.Dir)}
	if p.opts.Tasks == nil {
		return &other, nil
	}
	var err error
	other.opts.Tasks, err = p.opts.Tasks.For(other.caller)
	if err != nil {
		return nil, err
	}
	other.orchestrator, err = orchestrate.New(other.opts.Tasks, &orchestrate.Options{Worktrees: p.opts.Worktrees})
	if err != nil {
		return nil, err
	}
	return &other, nil
}

// sessionKey is the name under which a session is remembered, or "" for none.
func (p *Plugin) sessionKey(id string) string {
	id = cmp.Or(id, p.caller.Session)
	if id == "" {
		return ""
	}
	if p.caller.Profile == p.ownProfile && !strings.Contains(id, "\x00") {
		return id
	}
	return p.caller.Profile + "\x00" + id
}

// agentSession keeps one profile out of another's sessions with an agent.
func (p *Plugin) agentSession(name string) string {
	if text.Blank(name) || p.caller.Profile == p.ownProfile {
		return name
	}
	return fmt.Sprintf("%.8x %s", sha256.Sum256([]byte(p.caller.Profile)), name)
}

// An Access is something that a caller is about to do.
type Access struct {
	task.Caller
	// Tool is the tool's name, or empty for a turn's context.
	Tool string
	// TaskID is the task, also if the model has left its id out or is creating it.
	// It is empty for what is about no one task: the list of tasks, the global
	// rules, and other agents.
	TaskID string
	// ReadOnly is set if it changes nothing.
	ReadOnly bool
}

func (p *Plugin) authorize(ctx context.Context, a Access) error {
	if p.opts.Authorize == nil {
		return nil
	}
	a.Caller = p.caller
	if err := p.opts.Authorize(ctx, a); err != nil {
		return task.Errorf(task.ErrForbidden, "%w", err)
	}
	return nil
}

// canRead reports whether a tool, or for "" a turn, may show a task.
func (p *Plugin) canRead(ctx context.Context, tool, taskID string) bool {
	return p.authorize(ctx, Access{Tool: tool, TaskID: taskID, ReadOnly: true}) == nil
}

// aboutTasks is a tool's input that can name tasks. Its method fills in the rest
// of a and authorizes it. It sets an id that was left out, so that the call
// goes to the very task that was allowed.
type aboutTasks interface {
	authorize(ctx context.Context, x *exchange, a Access) error
}

func authorizeCall[In any](ctx context.Context, x *exchange, a Access, in *In) error {
	if x.opts.Authorize == nil {
		return nil
	}
	if input, ok := any(in).(aboutTasks); ok {
		return input.authorize(ctx, x, a)
	}
	return x.authorize(ctx, a)
}

func (in *target) authorize(ctx context.Context, x *exchange, a Access) (err error) {
	if in.TaskID == "" {
		res, err := x.tasks.Get(ctx, "")
		if err != nil {
			return err
		}
		in.TaskID = res.Task.ID
	}
	a.TaskID = in.TaskID
	return x.authorize(ctx, a)
}

func (in *createInput) authorize(ctx context.Context, x *exchange, a Access) error {
	for _, id := range in.After { // the new task is told what they delivered
		if err := x.authorize(ctx, Access{Tool: a.Tool, TaskID: id, ReadOnly: true}); err != nil {
			return err
		}
	}
	a.TaskID = in.TaskID
	return x.authorize(ctx, a)
}

func (in *relateInput) authorize(ctx context.Context, x *exchange, a Access) error {
	a.ReadOnly = in.Action == relateList
	if err := in.target.authorize(ctx, x, a); err != nil || in.Action != relateAdd {
		return err
	}
	return x.authorize(ctx, Access{Tool: a.Tool, TaskID: in.RelatedID, ReadOnly: true})
}

func (in *rulesInput) authorize(ctx context.Context, x *exchange, a Access) (err error) {
	a.ReadOnly = in.Action == listRules
	if a.ReadOnly && in.TaskID == "" {
		active, err := x.tasks.Get(ctx, "")
		if err != nil && !errors.Is(err, task.ErrNotFound) {
			return err
		}
		in.TaskID, x.globalOnly = active.Task.ID, active.Task.ID == ""
	}
	a.TaskID = in.TaskID
	return x.authorize(ctx, a)
}
