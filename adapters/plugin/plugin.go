// Package plugin offers Longhaul to a model in a form that suits any host:
// tools with a name, a schema, and JSON in and out.
//
// A host lists [Plugin.Tools] to its model and passes each tool call to
// [Plugin.Call]. A refusal is a result for the model to read, never a Go
// error, which would end the run in most frameworks. Before each turn it adds
// [Plugin.Context] to the conversation.
//
// No tool opens a gate by default. sag_task_approve only puts the question to
// the host's [Approver].
//
// One Plugin can serve many users: see [Plugin.For] and [Options.Authorize].
package plugin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/inject"
	"github.com/longhaul/longhaul/internal/format/toolschema"
	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/pure/lru"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/workflow"
)

// Options holds a [Plugin]'s parts and settings. Every part is optional, and
// only the tools of those that are given are offered.
type Options struct {
	// Tasks serves the sag_task_ tools and the task's context.
	Tasks *task.Service
	// Worktrees, if set, gives those tools worktrees and diffs.
	Worktrees orchestrate.Worktrees
	// Workflow serves the project's policy, trackers and reminder.
	Workflow *workflow.Workflow
	// Agents serves one tool, call_<name>, for each name.
	Agents map[string]*bridge.Bridge

	// Lean offers only create, status, resume, verify, advance, approve and
	// amend of the task's tools, and refuses methods that need the others.
	Lean bool

	// MaxResult, if set, is the most bytes that a tool's result should have, at
	// least 2,000. Its longest lists and texts are then cut, and its key omitted
	// counts what is left out of each.
	MaxResult int

	// SessionDir, if set, is where to remember what each session has been told,
	// for a host that is a new process on each turn. Give each profile its own.
	// Otherwise sessions are remembered in memory.
	SessionDir string

	// Approver is whom sag_task_approve asks. If it is nil the tool refuses,
	// and people decide through the host's own use of [task.Service.Decide].
	Approver Approver
	// Relay makes sag_task_approve record the model's word for a person's, as
	// SagTask does, marked as relayed. Gates then hold only as far as the model
	// is honest. It excludes Approver.
	Relay bool
	// HowToDecide, if set, tells the model how a person decides in this host,
	// such as "type /approve "+q.ID.
	HowToDecide func(q Question) string

	// Project, if set, is the repository that the host lets its model edit. A task that
	// is created without a workdir then comes with word of what the host must allow.
	Project string

	// Authorize, if set, is asked before each tool runs. An error refuses the call
	// as forbidden, and the model reads its text. It is also asked, with ReadOnly,
	// about each task that a list, a link or a turn's context would show; nothing
	// but its id is shown of one that it refuses. It must be safe for concurrent use.
	Authorize func(context.Context, Access) error

	// Logger is told of each call. Nil is silent.
	Logger *zap.Logger
}

// A Plugin is a set of tools. It is safe for concurrent use.
type Plugin struct {
	opts         Options
	tools        []tool
	orchestrator *orchestrate.Orchestrator // nil without tasks, as the injectors are
	injector     *inject.Injector
	asking       *inject.Injector // for a [Turn] with CanAsk
	sessions     sessions
	caller       task.Caller
	// ownProfile is the caller's as [New] found it, before any [Plugin.For].
	ownProfile string
}

// New returns a Plugin. opts may be nil, which gives one with no tools.
func New(opts *Options) (*Plugin, error) {
	p := &Plugin{opts: *cmp.Or(opts, &Options{})}
	p.opts.Logger = cmp.Or(p.opts.Logger, zap.NewNop())
	p.sessions = sessions{dir: p.opts.SessionDir, memory: lru.New[*liveSession](maxSessions)}
	if p.opts.Relay && p.opts.Approver != nil {
		return nil, task.Errorf(task.ErrInvalid, "set Relay or Approver, not both")
	}
	if p.opts.MaxResult != 0 && p.opts.MaxResult < minResult {
		return nil, task.Errorf(task.ErrInvalid, "a budget for results must be at least %d bytes", minResult)
	}
	if p.opts.Tasks != nil {
		if err := p.serveTasks(); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.opts.Agents)) {
		if !ident.Task("call_"+name) || name == "" || p.opts.Agents[name] == nil {
			return nil, task.Errorf(task.ErrInvalid, "Agents: %q needs a bridge, and a name of up to 59 letters, digits, - and _", name)
		}
		p.tools = append(p.tools, agentTool(name, p.opts.Agents[name]))
	}
	return p, nil
}

func (p *Plugin) serveTasks() error {
	p.caller = p.opts.Tasks.Caller()
	p.ownProfile = p.caller.Profile
	p.tools = slices.Concat(lifecycleTools(), stepTools(), gitTools(), planTools(), methodTools(), []tool{metricsTool(), rulesTool()})
	if p.opts.Lean {
		p.tools = leanTools(p.tools)
	}
	var errs [3]error
	p.orchestrator, errs[0] = orchestrate.New(p.opts.Tasks, &orchestrate.Options{Worktrees: p.opts.Worktrees})
	p.injector, errs[1] = inject.New(p.opts.Tasks, &inject.Options{Tool: p.toolFor})
	p.asking, errs[2] = inject.New(p.opts.Tasks, &inject.Options{Tool: p.offered})
	return cmp.Or(errs[:]...)
}

// CallOptions holds the optional settings of one [Plugin.Call].
type CallOptions struct {
	// Progress, if set, is told what a long call is about to do.
	Progress func(Progress)
	// Approver, if set, stands in for [Options.Approver] in this call.
	Approver Approver
	// Watching says that a person or a monitor is asking, and not the agent.
	// sag_task_status then uses [task.Reader.Status], which renews no lease.
	Watching bool
}

// Progress is the state of a long call.
type Progress struct {
	// Message is one line that says what is starting.
	Message string
	// Done of Total parts have finished.
	Done, Total int
}

// A Result is what a tool call gives the model.
type Result struct {
	// OK is false for a refusal.
	OK bool
	// JSON is one object. A refusal has ok, error and code, and where they
	// apply blockers and next. Any result may have warnings.
	JSON json.RawMessage
	// Err is the refusal, for the host to test with [errors.Is]. It is nil if OK is set.
	Err error `json:"-"`
}

// String returns the JSON.
func (r Result) String() string { return string(r.JSON) }

// Call runs a tool on the arguments that a model sent. opts may be nil.
func (p *Plugin) Call(ctx context.Context, name string, arguments json.RawMessage, opts *CallOptions) Result {
	if err := p.checkInitialized(); err != nil {
		return (&exchange{Plugin: &Plugin{}}).refuse(err)
	}
	opts = cmp.Or(opts, &CallOptions{})
	if opts.Approver != nil {
		forThisCall := *p
		forThisCall.opts.Approver, p = opts.Approver, &forThisCall
	}
	x := &exchange{Plugin: p, tasks: p.opts.Tasks, progress: opts.Progress, watching: opts.Watching}
	body, err := x.run(ctx, name, arguments)
	p.opts.Logger.Debug("called tool", zap.String("tool", name), zap.Error(err))
	if err == nil {
		return x.result(true, body)
	}
	return x.refuse(err)
}

// checkInitialized refuses a Plugin that [New] did not make.
func (p *Plugin) checkInitialized() error {
	if p == nil || p.opts.Logger == nil {
		return task.Errorf(task.ErrInvalid, "this Plugin is empty; make one with plugin.New or local.Open")
	}
	return nil
}

func (x *exchange) run(ctx context.Context, name string, arguments json.RawMessage) (json.RawMessage, error) {
	var names []string
	for _, t := range x.tools {
		if t.name == name {
			return t.run(ctx, x, arguments)
		}
		names = append(names, t.name)
	}
	hint := "the tools are " + cmp.Or(text.List(names, len(names)), "none")
	if meant := cmp.Or(toolschema.Misspelt(name, names), toolschema.Misspelt(taskPrefix+name, names)); meant != "" {
		hint = fmt.Sprintf("did you mean %s?", meant)
	}
	return nil, task.Errorf(task.ErrNotFound, "there is no tool %q; %s", text.Head(name, 80), hint)
}

func (p *Plugin) offers(name string) bool {
	return slices.ContainsFunc(p.tools, func(t tool) bool { return t.name == name })
}

// classify makes a refusal of any error.
func classify(err error) *task.Error {
	if refusal, ok := errors.AsType[*task.Error](err); ok {
		return refusal
	}
	return task.Errorf(task.ErrFailed, "%w", err)
}
