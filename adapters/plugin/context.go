package plugin

import (
	"cmp"
	"context"
	"strings"

	"github.com/longhaul/longhaul/inject"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/workflow"
)

// A Turn asks for the context of one model call.
type Turn struct {
	// Session names the conversation. Without one, everything is sent.
	Session string
	// Message is what the user said.
	Message string
	// Reset says that the model has lost earlier context, as after a compaction.
	Reset bool
	// Transient is for a host that rebuilds its prompt for each model call, and
	// keeps no earlier context in it. The block then stands alone.
	Transient bool
	// Continued says that this is a later model call within one turn of the user's.
	Continued bool
	// Budget is the most bytes of context. Zero means [inject.DefaultBudget].
	Budget int
}

// Context returns the text to add to this turn: the active task's block, then
// the workflow's reminder if it is due. It is empty if there is nothing to say.
func (p *Plugin) Context(ctx context.Context, turn Turn) (block string, err error) {
	sessionErr := p.sessions.update(ctx, turn.Session, func(s *session) {
		if p.injector != nil {
			block, s.Seen, err = p.injector.BlockAfter(ctx, inject.Turn{
				Message: turn.Message, Reset: turn.Reset, Transient: turn.Transient, Budget: turn.Budget,
			}, s.Seen)
		}
		if p.opts.Workflow == nil || turn.Continued && !turn.Transient || err != nil {
			return
		}
		if !turn.Continued {
			s.Reminder = p.opts.Workflow.BeginTurn(&s.Workflow)
		}
		if whole := strings.Trim(block+"\n"+s.Reminder, "\n"); len(whole) <= cmp.Or(turn.Budget, inject.DefaultBudget) {
			block = whole
		} else if !turn.Continued {
			s.Workflow.Reminded = false // a later turn may earn it again
		}
	})
	return block, cmp.Or(err, sessionErr)
}

// A SystemPrompt is the workflow's part of a system prompt. It goes after the
// host's own instructions and before its memory.
type SystemPrompt struct {
	// Policy changes rarely, and has a version for the host's prompt cache.
	Policy workflow.Policy
	// Trackers is TODO.md and ROADMAP.md as they are now.
	Trackers string
}

// String returns both parts, or "" if there are none.
func (s SystemPrompt) String() string { return strings.Trim(s.Policy.Text+"\n\n"+s.Trackers, "\n") }

// SystemPrompt returns the project's policy and trackers. It is empty without a workflow.
func (p *Plugin) SystemPrompt(ctx context.Context) (SystemPrompt, error) {
	if p.opts.Workflow == nil {
		return SystemPrompt{}, nil
	}
	trackers, err := p.opts.Workflow.Trackers(ctx)
	return SystemPrompt{p.opts.Workflow.Policy(), trackers}, err
}

// An Activity is what one of the host's own tools did.
type Activity struct {
	// Wrote lists the files of the project that it created or changed.
	Wrote []string
	// UsedTodoTool is set for the host's own to-do list.
	UsedTodoTool bool
}

// Observe tells the workflow what a session has just done.
func (p *Plugin) Observe(ctx context.Context, sessionID string, a Activity) error {
	return p.sessions.update(ctx, sessionID, func(s *session) {
		for _, file := range a.Wrote {
			s.Workflow.Wrote(file)
		}
		if a.UsedTodoTool {
			s.Workflow.UsedTodoTool()
		}
	})
}

// WorkflowStatus describes the project, with the reminders sent to one session,
// or to all that are remembered if sessionID is empty.
func (p *Plugin) WorkflowStatus(ctx context.Context, sessionID string) (workflow.Status, error) {
	if p.opts.Workflow == nil {
		return workflow.Status{}, task.Errorf(task.ErrUnsupported, "this plugin was made without a workflow")
	}
	sessions := each(p.sessions.read(sessionID), func(s session) workflow.Session { return s.Workflow })
	return p.opts.Workflow.Status(ctx, sessions...)
}
