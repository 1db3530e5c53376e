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

// For returns the plugin for one caller. Its calls and turns are about that caller's active task, and its
// sessions are separate from those of other profiles. Everything else is shared with p. For is cheap, so a
// server can call it for each tool call and turn. A field that is empty in c keeps the value that it has
// in p.
//
// Any caller can still name any task. To keep them apart, set [Options.Authorize].
func (p *Plugin) For(c task.Caller) (*Plugin, error) {
	other := *p
	other.caller = task.Caller{
		Profile: cmp.Or(c.Profile, p.caller.Profile), Session: cmp.Or(c.Session, p.caller.Session), Dir: cmp.Or(c.Dir, p.caller.Dir),
	}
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

// agentSession returns the name to use for a session with an agent. It differs by profile, so that
// profiles do not share sessions.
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
	// TaskID is the task concerned, even if the model has left its id out or is creating it. It is empty for
	// an access that concerns no single task: the list of tasks, the global rules, or another agent.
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

// canRead reports whether a tool may show a task. An empty tool means a turn's context.
func (p *Plugin) canRead(ctx context.Context, tool, taskID string) bool {
	return p.authorize(ctx, Access{Tool: tool, TaskID: taskID, ReadOnly: true}) == nil
}

// aboutTasks is implemented by the inputs that can name tasks. Its method completes a and authorizes it.
// If the input has no task id, the method fills in the active task's, so that the call goes to the same
// task that was authorized.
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
