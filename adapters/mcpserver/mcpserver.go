// Package mcpserver serves a [plugin.Plugin] over the Model Context Protocol.
//
// A client with no hooks stays oriented through the server's instructions, the
// context that follows each tool result, and the resource longhaul://context.
// If the client can ask its user, sag_task_approve does so by elicitation.
package mcpserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/pure/lru"
	"github.com/longhaul/longhaul/task"
)

// Options holds the optional settings of [Serve].
type Options struct {
	// Version is reported to the client.
	Version string
	// NoContext leaves the context out of tool results and the workflow's policy
	// out of the instructions, for a client that gets both from hooks.
	NoContext bool
	// NoElicitation never asks the client to decide a gate, for one that may
	// have no person behind it.
	NoElicitation bool
	// Logger is told of failures that the client is not. Nil is silent.
	Logger *zap.Logger
}

const (
	contextURI   = "longhaul://context"
	instructions = "Longhaul keeps long work on track, as a task of steps in git. Call sag_task_status when you start, " +
		"and whenever you are unsure where the work stands. Do the current step in its task_root, then verify, then advance. " +
		"Only the user decides a gate. A refusal says what blocks and what to call next."
)

type server struct {
	plugin *plugin.Plugin
	opts   Options
	asked  questions
	// session names this connection to the plugin.
	session string
}

// Serve speaks to one client until its input ends or ctx does, which cancels
// the calls that still run. It writes nothing but the protocol to out. opts may be nil.
func Serve(ctx context.Context, p *plugin.Plugin, in io.Reader, out io.Writer, opts *Options) error {
	if p == nil {
		return errors.New("there is no plugin to serve")
	}
	s := &server{plugin: p, asked: questions{lru.New[*plugin.Question](maxOpenQuestions)}, session: "mcp-" + rand.Text(), opts: *cmp.Or(opts, &Options{})}
	s.opts.Logger = cmp.Or(s.opts.Logger, zap.NewNop())
	tools, err := p.Tools(plugin.MCP)
	if err != nil {
		return err
	}
	var prompt plugin.SystemPrompt
	if !s.opts.NoContext {
		prompt, _ = p.SystemPrompt(ctx) // only the trackers can fail, and they are not needed here
	}
	srv := mcp.NewServer(&mcp.Implementation{Name: "longhaul", Version: s.opts.Version},
		&mcp.ServerOptions{Instructions: strings.TrimSpace(instructions + "\n\n" + prompt.Policy.Text)})
	for _, t := range tools {
		srv.AddTool(&mcp.Tool{
			Name: t.Name, Description: t.Description, InputSchema: t.Schema,
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: t.ReadOnly, DestructiveHint: &t.Destructive},
		}, endingWith(ctx, s.call))
	}
	srv.AddResource(&mcp.Resource{
		URI: contextURI, Name: "context", MIMEType: "text/plain", Description: "Where the active task stands, and the project's trackers.",
	}, s.readContext)
	reader, closes := in.(io.ReadCloser)
	if !closes {
		reader = io.NopCloser(in)
	}
	return srv.Run(ctx, &mcp.IOTransport{Reader: reader, Writer: keepOpen{out}})
}

type keepOpen struct{ io.Writer }

func (keepOpen) Close() error { return nil }

func (s *server) call(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	progress, stop := s.reporter(ctx, req)
	opts := &plugin.CallOptions{Progress: progress}
	dialog, canAsk := s.asked.resume(req), s.canAsk(req.ClientCapabilities())
	if canAsk {
		opts.Approver = dialog.approver(req)
	}
	result := s.plugin.Call(ctx, req.Params.Name, req.Params.Arguments, opts)
	stop()
	if dialog.needed != nil {
		return s.asked.ask(*dialog.needed), nil
	}
	out := &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: result.String()}}, StructuredContent: result.JSON, IsError: !result.OK}
	// Nobody reads the result of a cancelled call, so its news must wait for the next.
	// A store that is out of reach would only be waited for a second time.
	if !s.opts.NoContext && ctx.Err() == nil && !errors.Is(result.Err, task.ErrUnavailable) {
		// A model asks for the status when it has lost its way, so that brings everything back.
		s.addContext(ctx, out, result, plugin.Turn{Session: s.session, Continued: true, Reset: req.Params.Name == "sag_task_status", CanAsk: canAsk})
	}
	return out, nil
}

func (s *server) addContext(ctx context.Context, out *mcp.CallToolResult, result plugin.Result, turn plugin.Turn) {
	block, err := s.plugin.Context(ctx, turn)
	if err != nil {
		s.opts.Logger.Warn("a tool result has no context", zap.Error(err))
	} else if block != "" {
		// A client may show its model either form of the result.
		out.Content = append(out.Content, &mcp.TextContent{Text: block})
		out.StructuredContent = withContext(result.JSON, block)
	}
}

// withContext adds a key to an object that has some already.
func withContext(object json.RawMessage, block string) json.RawMessage {
	quoted, _ := json.Marshal(block) // a string always encodes
	return slices.Concat(object[:len(object)-1], []byte(`,"task_context":`), quoted, []byte("}"))
}

// endingWith cancels a handler's calls when life ends. The SDK would wait for them.
func endingWith(life context.Context, handle mcp.ToolHandler) mcp.ToolHandler {
	return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		return handle(ctx, req)
	}
}

// heartbeat keeps a client that waits on progress from giving up on a long command.
const heartbeat = 10 * time.Second

func (s *server) reporter(ctx context.Context, req *mcp.CallToolRequest) (report func(plugin.Progress), stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return nil, func() {}
	}
	messages := make(chan string)
	var sending sync.WaitGroup
	sending.Go(func() {
		note := mcp.ProgressNotificationParams{ProgressToken: token}
		for open := true; ; {
			select {
			case note.Message, open = <-messages:
			case <-time.After(heartbeat):
			}
			note.Progress++
			if !open {
				return
			}
			_ = req.Session.NotifyProgress(ctx, &note) // the call goes on without it
		}
	})
	return func(p plugin.Progress) { messages <- p.Message }, func() {
		close(messages)
		sending.Wait()
	}
}

func (s *server) readContext(ctx context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	const limit = 20_000
	text, err := s.plugin.Context(ctx, plugin.Turn{ProjectWithin: limit, CanAsk: s.canAsk(req.ClientCapabilities())})
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{
		{URI: contextURI, MIMEType: "text/plain", Text: cmp.Or(text, "There is no active task.")},
	}}, err
}
