package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/longhaul/longhaul/adapters/internal/agentcmd"
	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// A client is our side of one call.
type client struct {
	notOffered
	call       bridge.Call
	allow      func(context.Context, Permission) bool
	authMethod string

	mu sync.Mutex
	// session is the one whose messages are the answer. It is empty before and after the prompt.
	session sdk.SessionId
	// spoke is set once there is an answer, and paused once a tool call has interrupted it.
	spoke, paused        bool
	denied, unanswerable []string
	// toolCalls holds what is known of each so far, since a later message need only say what is new.
	toolCalls map[sdk.ToolCallId]Permission
	// cost is the prompt's, and costBefore what the session had cost until then.
	cost, costBefore float64
}

func (c *client) listenTo(session sdk.SessionId) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session = session
}

// finish stops all writing to the call's output, and returns warnings.
func (c *client) finish() (warnings []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session = ""
	if len(c.denied) > 0 {
		warnings = append(warnings, "the agent was denied permission for: "+text.List(c.denied, 5))
	}
	if len(c.unanswerable) > 0 {
		warnings = append(warnings, "the agent offered no way to allow this just once, so it was not allowed: "+text.List(c.unanswerable, 5))
	}
	return warnings
}

// takeUpdate handles a line if it is an update, and reports whether it is left for the SDK.
// That would queue updates, and hang up on an agent which gets a thousand ahead.
func (c *client) takeUpdate(line []byte) (forSDK bool) {
	var message struct {
		Method string
		Params json.RawMessage
	}
	if json.Unmarshal(line, &message) != nil || message.Method != sdk.ClientMethodSessionUpdate {
		return true
	}
	var n sdk.SessionNotification
	if json.Unmarshal(message.Params, &n) == nil {
		_ = c.SessionUpdate(context.Background(), n) // nobody is told how a notification went
	}
	return false
}

// A toolCall is what one message says of a call. It may leave out any part but the id.
type toolCall struct {
	ToolCallID  sdk.ToolCallId
	Title, Kind string
	Locations   []struct{ Path string }
}

// learn returns all that is now known of a call. The caller holds the lock.
func (c *client) learn(call toolCall) Permission {
	p := c.toolCalls[call.ToolCallID]
	p.Title, p.Kind, p.Dir = cmp.Or(call.Title, p.Title), cmp.Or(call.Kind, p.Kind), c.call.Dir
	if call.Locations != nil {
		p.Paths = nil
	}
	for _, location := range call.Locations {
		p.Paths = append(p.Paths, location.Path)
	}
	c.toolCalls[call.ToolCallID] = p
	return p
}

func (c *client) noteCost(update sdk.SessionUpdate) {
	cost := reencode[struct {
		Cost struct {
			Amount   float64
			Currency string
		}
	}](update).Cost
	switch {
	case cost.Currency != "USD":
	case c.session == "":
		c.costBefore = cost.Amount
	default:
		c.cost = max(0, cost.Amount-c.costBefore)
	}
}

func (c *client) SessionUpdate(_ context.Context, n sdk.SessionNotification) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch chunk := n.Update.AgentMessageChunk; {
	case n.Update.UsageUpdate != nil:
		c.noteCost(n.Update)
	case c.session == "" || n.SessionId != c.session:
	case n.Update.ToolCall != nil:
		c.paused = c.spoke
		fmt.Fprintf(agentcmd.Activity(c.call), "\n> %s\n", text.Line(c.learn(reencode[toolCall](n.Update)).Title))
	case n.Update.ToolCallUpdate != nil:
		c.learn(reencode[toolCall](n.Update))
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
	c.mu.Lock()
	p := c.learn(reencode[toolCall](req.ToolCall))
	c.mu.Unlock()
	allowed := c.allow != nil && c.allow(ctx, p)
	offered := map[sdk.PermissionOptionKind]*sdk.PermissionOption{}
	for _, option := range slices.Backward(req.Options) {
		offered[option.Kind] = &option
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	choice, name := offered[sdk.PermissionOptionKindRejectOnce], text.Brief(cmp.Or(p.Title, string(req.ToolCall.ToolCallId)), 100)
	switch once := offered[sdk.PermissionOptionKindAllowOnce]; {
	case !allowed:
		c.denied = append(c.denied, name)
	case once == nil:
		c.unanswerable = append(c.unanswerable, name)
	default:
		choice = once
	}
	if choice == nil {
		return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeCancelled()}, nil
	}
	return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeSelected(choice.OptionId)}, nil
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
