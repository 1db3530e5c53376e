// Package genkithost puts Longhaul into Genkit's tool loop.
package genkithost

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/firebase/genkit/go/ai"

	"github.com/longhaul/longhaul/adapters/plugin"
)

// maxTurns replaces Genkit's limit of 5 rounds of tool calls, which one step can use up.
const maxTurns = 50

// Options returns the options of genkit.Generate for one conversation, in which
// the model has p's tools and the host's own, and gets p's context on every call.
func Options(p *plugin.Plugin, session string, own ...ai.ToolRef) ([]ai.GenerateOption, error) {
	definitions, err := p.Tools(plugin.Gemini)
	if err != nil {
		return nil, err
	}
	tools := slices.Clip(own)
	schemas := map[string]jsonSchema{}
	for _, d := range definitions {
		var schema jsonSchema
		if err := json.Unmarshal(d.Schema, &schema); err != nil {
			return nil, fmt.Errorf("schema of %s: %w", d.Name, err)
		}
		tools, schemas[d.Name] = append(tools, newTool(p, d)), schema
	}
	return []ai.GenerateOption{
		ai.WithTools(tools...),
		ai.WithMiddleware(withSchemas(schemas), withContext(p, session)),
		ai.WithMaxTurns(maxTurns),
	}, nil
}

type jsonSchema = map[string]any

// newTool returns a tool that accepts any arguments. Genkit ends the run on those
// that miss the schema, where the plugin would repair them or say what is wrong.
func newTool(p *plugin.Plugin, d plugin.Tool) ai.Tool {
	return ai.NewTool(d.Name, d.Description, func(ctx *ai.ToolContext, input any) (any, error) {
		arguments, err := json.Marshal(input)
		if err != nil {
			return nil, err
		}
		var output any
		err = json.Unmarshal(p.Call(ctx, d.Name, arguments, nil).JSON, &output)
		return output, err
	}, ai.WithInputSchema(jsonSchema{}))
}

// withSchemas shows the model the schemas that newTool keeps from Genkit. It also
// sorts the tools, whose order would otherwise vary and spoil a prompt cache.
func withSchemas(schemas map[string]jsonSchema) ai.ModelMiddleware {
	return func(next ai.ModelFunc) ai.ModelFunc {
		return func(ctx context.Context, req *ai.ModelRequest, stream ai.ModelStreamCallback) (*ai.ModelResponse, error) {
			shown := *req
			shown.Tools = nil
			for _, tool := range req.Tools {
				d := *tool
				if schema, ours := schemas[d.Name]; ours {
					d.InputSchema = schema
				}
				shown.Tools = append(shown.Tools, &d)
			}
			slices.SortFunc(shown.Tools, func(a, b *ai.ToolDefinition) int { return cmp.Compare(a.Name, b.Name) })
			return next(ctx, &shown, stream)
		}
	}
}

// withContext puts the block last, so that the history stays a cacheable prefix.
func withContext(p *plugin.Plugin, session string) ai.ModelMiddleware {
	return func(next ai.ModelFunc) ai.ModelFunc {
		return func(ctx context.Context, req *ai.ModelRequest, stream ai.ModelStreamCallback) (*ai.ModelResponse, error) {
			turn := plugin.Turn{Session: session, Transient: true}
			for _, m := range req.Messages {
				turn.Continued = m.Role != ai.RoleUser
				if m.Role == ai.RoleUser {
					turn.Message = m.Text()
				}
			}
			block, err := p.Context(ctx, turn)
			if err != nil {
				return nil, err
			}
			shown := *req // Genkit builds the next round's request from req
			if block != "" {
				shown.Messages = append(slices.Clip(req.Messages), ai.NewUserTextMessage(block))
			}
			resp, err := next(ctx, &shown, stream)
			if err != nil {
				return nil, err
			}
			resp.Request = req // or History would carry the block into the user's next turn
			return resp, nil
		}
	}
}
