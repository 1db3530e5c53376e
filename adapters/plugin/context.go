package plugin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/inject"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/workflow"
)

// A Turn asks for the context of one model call.
type Turn struct {
	// Session names the conversation. Empty means the caller's, as given to
	// [Plugin.For], and without that everything is sent.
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
	// CanAsk says that this session's calls come with [CallOptions.Approver].
	CanAsk bool

	// ProjectWithin is for a host that cannot add to the system prompt. If it is
	// set, the policy and trackers follow the block whenever everything is sent,
	// shortened to keep the whole within this many bytes.
	ProjectWithin int
	// Retains is for a host that drops history without saying so. If it is set,
	// each block with news ends in a line of under 80 bytes that holds a mark.
	// Everything is sent again unless Retains finds every such mark in the history.
	Retains func(mark string) bool
}

// Context returns the text to add to this turn: the active task's block, then
// the workflow's reminder if it is due. It is empty if there is nothing to say.
// With an error it still returns what it could, so a host may carry on.
func (p *Plugin) Context(ctx context.Context, turn Turn) (text string, err error) {
	if err := p.checkInitialized(); err != nil {
		return "", err
	}
	turn.Budget = cmp.Or(turn.Budget, inject.DefaultBudget)
	injector := p.injector
	if turn.CanAsk {
		injector = p.asking
	}
	sessionErr := p.sessions.update(ctx, p.sessionKey(turn.Session), func(s *session) {
		lost := turn.Retains != nil && (len(s.Marks) >= maxMarks || slices.ContainsFunc(s.Marks, func(mark string) bool { return !turn.Retains(mark) }))
		if turn.Reset || lost {
			s.forget()
		}
		if injector != nil {
			text, s.Seen, err = injector.BlockAfter(ctx, inject.Turn{
				Message: turn.Message, Transient: turn.Transient, Budget: turn.Budget,
				Caller: p.caller, Viewer: viewer(func(id string) bool { return p.canRead(ctx, "", id) }),
			}, s.Seen)
		}
		if p.opts.Workflow != nil {
			text = p.withProject(ctx, p.withReminder(text, turn, s), turn, s)
		}
		if turn.Retains != nil && strings.Contains(text, "\n") {
			mark := fmt.Sprintf("longhaul:%.6x", sha256.Sum256(fmt.Append(nil, s.Marks, text)))
			text, s.Marks = text+"\n("+mark+"; where earlier blocks differ, this one holds)", append(s.Marks, mark)
		}
	})
	return text, cmp.Or(err, sessionErr)
}

// maxMarks bounds how many blocks a model must piece together.
const maxMarks = 50

func (s *session) forget() { s.Seen, s.KnowsProject, s.Marks = inject.Seen{}, false, nil }

// Forget makes a session's next turn send everything, for a host that learns of
// a compaction at a time when it cannot add context.
func (p *Plugin) Forget(ctx context.Context, sessionID string) error {
	if err := p.checkInitialized(); err != nil {
		return err
	}
	return p.sessions.update(ctx, p.sessionKey(sessionID), (*session).forget)
}

func (p *Plugin) withReminder(text string, turn Turn, s *session) string {
	if turn.Continued && !turn.Transient {
		return text
	}
	if !turn.Continued {
		s.Reminder = p.opts.Workflow.BeginTurn(&s.Workflow)
	}
	if whole := strings.Trim(text+"\n"+s.Reminder, "\n"); len(whole) <= turn.Budget {
		return whole
	}
	s.Workflow.Reminded = s.Workflow.Reminded && s.Reminder == "" // a later turn may earn it again
	return text
}

func (p *Plugin) withProject(ctx context.Context, text string, turn Turn, s *session) string {
	if turn.ProjectWithin == 0 || s.KnowsProject && !turn.Transient {
		return text
	}
	prompt := SystemPrompt{Policy: p.opts.Workflow.Policy()}
	room := turn.ProjectWithin - len(text) - len(prompt.Policy.Text) - len("\n\n\n\n")
	if room < 0 || prompt.Policy.Text == "" {
		return text
	}
	var err error
	prompt.Trackers, err = p.opts.Workflow.TrackersWithin(ctx, room)
	s.KnowsProject = err == nil
	return strings.Trim(text+"\n\n"+prompt.String(), "\n")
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
	if err := p.checkInitialized(); err != nil {
		return SystemPrompt{}, err
	}
	if p.opts.Workflow == nil {
		return SystemPrompt{}, nil
	}
	trackers, err := p.opts.Workflow.Trackers(ctx)
	return SystemPrompt{p.opts.Workflow.Policy(), trackers}, err
}

// A ToolUse is what one of the host's own tools did.
type ToolUse struct {
	// Wrote lists the files of the project that it created or changed.
	Wrote []string
	// UsedTodoTool is set for the host's own to-do list.
	UsedTodoTool bool
	// WorkedOnTask is set if it was a tool of the task's that is not read-only, or wrote a file
	// where the active task works. See [Plugin.Unfinished].
	WorkedOnTask bool
}

// Observe tells the workflow what a session has just done.
func (p *Plugin) Observe(ctx context.Context, sessionID string, use ToolUse) error {
	if err := p.checkInitialized(); err != nil {
		return err
	}
	var active string
	if use.WorkedOnTask && p.opts.Tasks != nil {
		active, _ = p.opts.Tasks.ActiveID(ctx) // a task that cannot be found is nothing to go on with
	}
	return p.sessions.update(ctx, p.sessionKey(sessionID), func(s *session) {
		s.WorkedOn = cmp.Or(active, s.WorkedOn)
		for _, file := range use.Wrote {
			s.Workflow.Wrote(file)
		}
		if use.UsedTodoTool {
			s.Workflow.UsedTodoTool()
		}
	})
}

// WorkflowStatus describes the project, with the reminders sent to one session,
// or to all that are remembered if sessionID is empty.
func (p *Plugin) WorkflowStatus(ctx context.Context, sessionID string) (workflow.Status, error) {
	if err := p.checkInitialized(); err != nil {
		return workflow.Status{}, err
	}
	if p.opts.Workflow == nil {
		return workflow.Status{}, task.Errorf(task.ErrUnsupported, "this plugin was made without a workflow")
	}
	sessions := each(p.sessions.read(p.sessionKey(sessionID)), func(s session) workflow.Session { return s.Workflow })
	return p.opts.Workflow.Status(ctx, sessions...)
}

// A viewer is a function as an [inject.Turn.Viewer].
type viewer func(taskID string) bool

func (v viewer) MaySee(taskID string) bool { return v(taskID) }
