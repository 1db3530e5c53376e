package codingagent

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// decode parses an event. Fields that are missing or have another type stay empty.
func decode[T any](line []byte) (event T) {
	_ = json.Unmarshal(line, &event)
	return event
}

// A toolInput holds the command or the file that a tool call is about, under each name that the agents use.
type toolInput struct {
	Command  string `json:"command"`
	Path     string `json:"file_path"`
	FilePath string `json:"filePath"`
}

func (in toolInput) describe(tool string) string {
	return text.Brief(tool+" "+cmp.Or(in.Command, in.Path, in.FilePath), 120)
}

func resuming(flag, sessionID string, rights []string, args ...string) []string {
	args = append(args, rights...)
	if sessionID == "" {
		return args
	}
	return append(args, flag, sessionID)
}

func codexArgs(sessionID string, rights []string) []string {
	return append(resuming("resume", sessionID, rights, "exec", "--json", "--skip-git-repo-check"), "-")
}

func readCodex(t *turn, line []byte) {
	e := decode[struct {
		Type     string
		ThreadID string `json:"thread_id"`
		Error    struct{ Message string }
		Item     struct {
			Type, Text, Status, Command, Tool string
			Error                             struct{ Message string }
			Changes                           []struct{ Path string }
		}
		Usage struct {
			Input  int64 `json:"input_tokens"`
			Output int64 `json:"output_tokens"`
		}
	}](line)
	switch item := e.Item; {
	case e.Type == "thread.started":
		t.sessionID = e.ThreadID
	case e.Type == "turn.completed":
		t.count(e.Usage.Input, e.Usage.Output, 0)
	case e.Type == "turn.failed":
		t.failure = cmp.Or(e.Error.Message, "it gave no reason")
	case e.Type != "item.completed":
	case item.Type == "agent_message":
		t.answer = item.Text
	case item.Status == "declined" || strings.Contains(item.Error.Message, "approval"):
		t.refused = append(t.refused, text.Brief(cmp.Or(item.Command, item.Tool, item.Type), 120))
	case len(item.Changes) > 0:
		t.used(toolInput{Path: item.Changes[0].Path}.describe("edit"))
	case item.Command+item.Tool != "":
		t.used(toolInput{Command: item.Command}.describe(cmp.Or(item.Tool, "run")))
	}
}

func claudeArgs(sessionID string, rights []string) []string {
	return resuming("--resume", sessionID, rights, "--print", "--output-format", "stream-json", "--verbose")
}

func readClaude(t *turn, line []byte) {
	e := decode[struct {
		Type, Subtype, Result string
		SessionID             string `json:"session_id"`
		IsError               bool   `json:"is_error"`
		Errors                []string
		Message               struct {
			Content []struct {
				Text, Name string
				Input      toolInput
			}
		}
		Cost float64 `json:"total_cost_usd"`
		// ModelUsage, unlike the event's usage field, includes the tokens of subagents and summaries.
		ModelUsage map[string]struct{ InputTokens, OutputTokens, CacheReadInputTokens, CacheCreationInputTokens int64 }
		Denials    []struct {
			Tool  string    `json:"tool_name"`
			Input toolInput `json:"tool_input"`
		} `json:"permission_denials"`
	}](line)
	t.sessionID = cmp.Or(e.SessionID, t.sessionID)
	for _, part := range e.Message.Content {
		switch {
		case e.Type != "assistant":
		case part.Name != "":
			t.used(part.Input.describe(part.Name))
		default:
			t.answer = cmp.Or(part.Text, t.answer) // if the run is stopped, this is the only answer there is
		}
	}
	if e.Type != "result" {
		return
	}
	t.answer, t.usage = e.Result, nil
	if e.IsError {
		t.answer, t.failure = "", cmp.Or(e.Result, strings.Join(e.Errors, "; "), e.Subtype)
	}
	t.count(0, 0, e.Cost)
	for _, u := range e.ModelUsage {
		t.count(u.InputTokens+u.CacheReadInputTokens+u.CacheCreationInputTokens, u.OutputTokens, 0)
	}
	for _, d := range e.Denials {
		t.refused = append(t.refused, d.Input.describe(d.Tool))
	}
}

func geminiArgs(sessionID string, rights []string) []string {
	return resuming("--resume", sessionID, rights, "--output-format", "stream-json", "--skip-trust")
}

func readGemini(t *turn, line []byte) {
	e := decode[struct {
		Type, Role, Content, Status string
		SessionID                   string `json:"session_id"`
		Tool                        string `json:"tool_name"`
		ToolID                      string `json:"tool_id"`
		Parameters                  toolInput
		Error                       struct{ Type, Message string }
		Stats                       struct {
			Input int64 `json:"input_tokens"`
			Total int64 `json:"total_tokens"`
		}
	}](line)
	switch e.Type {
	case "init":
		t.sessionID = e.SessionID
	case "message":
		if e.Role == "assistant" {
			t.answer += e.Content
		}
	case "tool_use":
		t.tools[e.ToolID] = e.Parameters.describe(e.Tool)
		t.used(t.tools[e.ToolID])
	case "tool_result":
		// Without interaction, Gemini CLI hides any tool that would need approval.
		why := e.Error.Type + " " + e.Error.Message
		if strings.Contains(why, "not_registered") || strings.Contains(why, "policy") || strings.Contains(why, "not in workspace") {
			t.refused = append(t.refused, t.tools[e.ToolID])
		}
	case "result":
		t.count(e.Stats.Input, max(0, e.Stats.Total-e.Stats.Input), 0) // its count of output leaves out the reasoning
		if e.Status != "success" {
			t.failure = cmp.Or(e.Error.Message, e.Status)
		}
	}
}

func openCodeArgs(sessionID string, rights []string) []string {
	return resuming("--session", sessionID, rights, "run", "--format", "json")
}

func readOpenCode(t *turn, line []byte) {
	e := decode[struct {
		Type, SessionID string
		Error           struct {
			Name string
			Data struct{ Message string }
		}
		Part struct {
			Text, Tool string
			State      struct {
				Error string
				Input toolInput
			}
			Cost   float64
			Tokens struct {
				Input, Output, Reasoning int64
				Cache                    struct{ Read, Write int64 }
			}
		}
	}](line)
	t.sessionID = cmp.Or(t.sessionID, e.SessionID)
	switch part := e.Part; e.Type {
	case "text":
		t.answer = part.Text
	case "tool_use":
		t.used(part.State.Input.describe(part.Tool))
		if why := part.State.Error; strings.Contains(why, "rejected permission") || strings.Contains(why, "specified a rule") {
			t.refused = append(t.refused, part.State.Input.describe(part.Tool))
		}
	case "step_finish":
		n := part.Tokens
		t.count(n.Input+n.Cache.Read+n.Cache.Write, n.Output+n.Reasoning, part.Cost)
	case "error":
		t.failure = cmp.Or(e.Error.Data.Message, e.Error.Name, "it gave no reason")
	}
}
