// Package fantasyhost puts Longhaul into a Fantasy agent.
package fantasyhost

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"charm.land/fantasy"

	"github.com/longhaul/longhaul/adapters/plugin"
)

// NewAgent returns an agent for one conversation, in which m has p's tools and
// the host's own, and gets p's context on every call.
func NewAgent(m fantasy.LanguageModel, p *plugin.Plugin, session string, own ...fantasy.AgentTool) (fantasy.Agent, error) {
	definitions, err := p.Tools(plugin.Anthropic)
	if err != nil {
		return nil, err
	}
	tools := slices.Clip(own)
	for _, d := range definitions {
		// Fantasy takes a schema in two parts, and sends a nil part as null.
		schema := struct {
			Properties map[string]any
			Required   []string
		}{map[string]any{}, []string{}}
		if err := json.Unmarshal(d.Schema, &schema); err != nil {
			return nil, fmt.Errorf("schema of %s: %w", d.Name, err)
		}
		tools = append(tools, &pluginTool{plugin: p, info: fantasy.ToolInfo{
			Name: d.Name, Description: d.Description, Parameters: schema.Properties, Required: schema.Required,
		}})
	}
	return fantasy.NewAgent(m, fantasy.WithTools(tools...), fantasy.WithPrepareStep(withContext(p, session))), nil
}

type pluginTool struct {
	plugin  *plugin.Plugin
	info    fantasy.ToolInfo
	options fantasy.ProviderOptions
}

func (t *pluginTool) Info() fantasy.ToolInfo                       { return t.info }
func (t *pluginTool) ProviderOptions() fantasy.ProviderOptions     { return t.options }
func (t *pluginTool) SetProviderOptions(o fantasy.ProviderOptions) { t.options = o }

// Run returns a refusal as a result, because an error would end the run in silence.
func (t *pluginTool) Run(ctx context.Context, call fantasy.ToolCall) (fantasy.ToolResponse, error) {
	return fantasy.NewTextResponse(t.plugin.Call(ctx, t.info.Name, json.RawMessage(call.Input), nil).String()), nil
}

// withContext puts the block last, so that the history stays a cacheable prefix.
// Fantasy uses the prepared messages for one step and does not keep them.
func withContext(p *plugin.Plugin, session string) fantasy.PrepareStepFunction {
	return func(ctx context.Context, step fantasy.PrepareStepFunctionOptions) (context.Context, fantasy.PrepareStepResult, error) {
		var prepared fantasy.PrepareStepResult
		turn := plugin.Turn{Session: session, Transient: true, Continued: step.StepNumber > 0}
		for _, m := range step.Messages {
			if m.Role == fantasy.MessageRoleUser {
				turn.Message = textOf(m)
			}
		}
		block, err := p.Context(ctx, turn)
		if block != "" {
			prepared.Messages = append(slices.Clip(step.Messages), fantasy.NewUserMessage(block))
		}
		return ctx, prepared, err
	}
}

func textOf(m fantasy.Message) string {
	for _, part := range m.Content {
		if text, ok := fantasy.AsMessagePart[fantasy.TextPart](part); ok {
			return text.Text
		}
	}
	return ""
}
