// Package einohost puts Longhaul into an agent of Eino's ADK.
package einohost

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"
	"github.com/eino-contrib/jsonschema"

	"github.com/longhaul/longhaul/adapters/plugin"
)

// NewAgent returns an agent for one conversation, in which m has p's tools and
// the host's own, and gets p's context on every call.
func NewAgent(ctx context.Context, m model.BaseChatModel, p *plugin.Plugin, session string, own ...tool.BaseTool) (adk.Agent, error) {
	definitions, err := p.Tools(plugin.Anthropic)
	if err != nil {
		return nil, err
	}
	tools := compose.ToolsNodeConfig{
		Tools: slices.Clip(own),
		// Side by side, an advance could overtake the verify before it.
		ExecuteSequentially: true,
		// Without this, a name that the model made up ends the run.
		UnknownToolsHandler: func(ctx context.Context, name, arguments string) (string, error) {
			return p.Call(ctx, name, json.RawMessage(arguments), nil).String(), nil
		},
	}
	for _, d := range definitions {
		var parameters jsonschema.Schema
		if err := json.Unmarshal(d.Schema, &parameters); err != nil {
			return nil, fmt.Errorf("schema of %s: %w", d.Name, err)
		}
		tools.Tools = append(tools.Tools, pluginTool{p, &schema.ToolInfo{
			Name: d.Name, Desc: d.Description, ParamsOneOf: schema.NewParamsOneOfByJSONSchema(&parameters),
		}})
	}
	return adk.NewChatModelAgent(ctx, &adk.ChatModelAgentConfig{
		Name:        "longhaul",
		Description: "Carries a task through its steps.",
		Model:       m,
		ToolsConfig: adk.ToolsConfig{ToolsNodeConfig: tools},
		Handlers:    []adk.ChatModelAgentMiddleware{&middleware{plugin: p, session: session}},
	})
}

type pluginTool struct {
	plugin *plugin.Plugin
	info   *schema.ToolInfo
}

func (t pluginTool) Info(context.Context) (*schema.ToolInfo, error) { return t.info, nil }

// InvokableRun returns a refusal as a result, because an error would end the run.
func (t pluginTool) InvokableRun(ctx context.Context, arguments string, _ ...tool.Option) (string, error) {
	return t.plugin.Call(ctx, t.info.Name, json.RawMessage(arguments), nil).String(), nil
}

type middleware struct {
	adk.BaseChatModelAgentMiddleware
	plugin  *plugin.Plugin
	session string
}

// WrapModel is the hook whose changes last for one call. What
// BeforeModelRewriteState adds is kept, and would pile up.
func (w *middleware) WrapModel(_ context.Context, m model.BaseChatModel, _ *adk.ModelContext) (model.BaseChatModel, error) {
	return orientedModel{m, w}, nil
}

// withContext puts the block last, so that the history stays a cacheable prefix.
func (w *middleware) withContext(ctx context.Context, history []*schema.Message) ([]*schema.Message, error) {
	turn := plugin.Turn{Session: w.session, Transient: true}
	for _, m := range history {
		turn.Continued = m.Role != schema.User
		if m.Role == schema.User {
			turn.Message = m.Content
		}
	}
	block, err := w.plugin.Context(ctx, turn)
	if err != nil || block == "" {
		return history, err
	}
	return append(slices.Clip(history), schema.UserMessage(block)), nil
}

type orientedModel struct {
	next model.BaseChatModel
	host *middleware
}

func (m orientedModel) Generate(ctx context.Context, history []*schema.Message, opts ...model.Option) (*schema.Message, error) {
	prompt, err := m.host.withContext(ctx, history)
	if err != nil {
		return nil, err
	}
	return m.next.Generate(ctx, prompt, opts...)
}

func (m orientedModel) Stream(
	ctx context.Context, history []*schema.Message, opts ...model.Option,
) (*schema.StreamReader[*schema.Message], error) {
	prompt, err := m.host.withContext(ctx, history)
	if err != nil {
		return nil, err
	}
	return m.next.Stream(ctx, prompt, opts...)
}
