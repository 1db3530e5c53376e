package acp

import (
	"cmp"
	"context"
	"io"
	"sync"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// A client is our side of one call.
type client struct {
	notOffered
	call  bridge.Call
	allow func(context.Context, Permission) bool

	mu sync.Mutex
	// session is the one whose messages are the answer. It is empty before and after the prompt.
	session sdk.SessionId
	// spoke is set once there is an answer, and paused once a tool call has interrupted it.
	spoke, paused bool
	denied        []string
}

func (c *client) listenTo(session sdk.SessionId) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session = session
}

// finish stops all writing to the call's output, and returns warnings.
func (c *client) finish() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session = ""
	if len(c.denied) == 0 {
		return nil
	}
	return []string{"the agent was denied permission for: " + text.List(c.denied, 5)}
}

func (c *client) SessionUpdate(_ context.Context, n sdk.SessionNotification) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch chunk := n.Update.AgentMessageChunk; {
	case c.session == "" || n.SessionId != c.session:
	case n.Update.ToolCall != nil:
		c.paused = c.spoke
	case chunk != nil && chunk.Content.Text != nil:
		words := chunk.Content.Text.Text
		if c.paused {
			words = "\n" + words
		}
		c.spoke, c.paused = true, false
		_, err = io.WriteString(c.call.Output, words)
	}
	return err
}

// RequestPermission never picks an "always" option, which would outlast the policy.
func (c *client) RequestPermission(ctx context.Context, req sdk.RequestPermissionRequest) (sdk.RequestPermissionResponse, error) {
	title, _ := req.ToolCall.Title.Value()
	kind, _ := req.ToolCall.Kind.Value()
	locations, _ := req.ToolCall.Locations.Value()
	p := Permission{Title: title, Kind: string(kind), Dir: c.call.Dir}
	for _, location := range locations {
		p.Paths = append(p.Paths, location.Path)
	}
	wanted := sdk.PermissionOptionKindAllowOnce
	if c.allow == nil || !c.allow(ctx, p) {
		wanted = sdk.PermissionOptionKindRejectOnce
		c.mu.Lock()
		c.denied = append(c.denied, text.Brief(cmp.Or(title, string(req.ToolCall.ToolCallId)), 100))
		c.mu.Unlock()
	}
	for _, option := range req.Options {
		if option.Kind == wanted {
			return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeSelected(option.OptionId)}, nil
		}
	}
	return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeCancelled()}, nil
}

// notOffered answers the methods whose capabilities we never announce.
type notOffered struct{}

func unavailable() error {
	return sdk.NewMethodNotFound("this client offers no files, terminal or elicitation")
}

func (notOffered) CompleteElicitation(context.Context, sdk.CompleteElicitationNotification) error {
	return nil
}

func (notOffered) CreateElicitation(context.Context, sdk.CreateElicitationRequest) (sdk.CreateElicitationResponse, error) {
	return sdk.CreateElicitationResponse{}, unavailable()
}

func (notOffered) ReadTextFile(context.Context, sdk.ReadTextFileRequest) (sdk.ReadTextFileResponse, error) {
	return sdk.ReadTextFileResponse{}, unavailable()
}

func (notOffered) WriteTextFile(context.Context, sdk.WriteTextFileRequest) (sdk.WriteTextFileResponse, error) {
	return sdk.WriteTextFileResponse{}, unavailable()
}

func (notOffered) CreateTerminal(context.Context, sdk.CreateTerminalRequest) (sdk.CreateTerminalResponse, error) {
	return sdk.CreateTerminalResponse{}, unavailable()
}

func (notOffered) KillTerminal(context.Context, sdk.KillTerminalRequest) (sdk.KillTerminalResponse, error) {
	return sdk.KillTerminalResponse{}, unavailable()
}

func (notOffered) TerminalOutput(context.Context, sdk.TerminalOutputRequest) (sdk.TerminalOutputResponse, error) {
	return sdk.TerminalOutputResponse{}, unavailable()
}

func (notOffered) ReleaseTerminal(context.Context, sdk.ReleaseTerminalRequest) (sdk.ReleaseTerminalResponse, error) {
	return sdk.ReleaseTerminalResponse{}, unavailable()
}

func (notOffered) WaitForTerminalExit(context.Context, sdk.WaitForTerminalExitRequest) (sdk.WaitForTerminalExitResponse, error) {
	return sdk.WaitForTerminalExitResponse{}, unavailable()
}
