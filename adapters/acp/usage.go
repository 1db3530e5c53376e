package acp

import (
	"encoding/json"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/longhaul/longhaul/bridge"
)

// reencode reads a value of the SDK's by its wire form, which is plainer than its unions and maps.
func reencode[To, From any](from From) (to To) {
	data, _ := json.Marshal(from) // what does not fit stays empty
	_ = json.Unmarshal(data, &to)
	return to
}

// usage gathers the figures from wherever an agent puts them. It is nil if there are none.
func (c *client) usage(hello sdk.InitializeResponse, response sdk.PromptResponse) (_ *bridge.Usage, warnings []string) {
	said := reencode[struct {
		Usage struct{ InputTokens, OutputTokens, TotalTokens, CachedReadTokens, CachedWriteTokens int64 }
		// Meta is Gemini CLI's.
		Meta struct {
			Quota struct {
				Count struct {
					Input  int64 `json:"input_tokens"`
					Output int64 `json:"output_tokens"`
				} `json:"token_count"`
			}
		} `json:"_meta"`
	}](response)
	c.mu.Lock()
	defer c.mu.Unlock()
	n := said.Usage
	u := bridge.Usage{Input: n.InputTokens + said.Meta.Quota.Count.Input, Output: n.OutputTokens + said.Meta.Quota.Count.Output, USD: c.cost}
	// Some count cached tokens within the input and some beside it, which shows in the total.
	u.Input += min(n.CachedReadTokens+n.CachedWriteTokens, max(0, n.TotalTokens-n.InputTokens-n.OutputTokens))
	u.Total = max(n.TotalTokens, u.Input+u.Output)
	if u == (bridge.Usage{}) {
		if !c.spoke {
			warnings = []string{"the agent ended its turn with no answer and no usage, as some do when their model fails"}
		}
		return nil, warnings
	}
	if hello.AgentInfo != nil && strings.EqualFold(hello.AgentInfo.Name, "opencode") && len(c.toolCalls) > 0 {
		warnings = []string{"over ACP, OpenCode counts the tokens of its last request only; its cost is that of them all"}
	}
	return &u, warnings
}
