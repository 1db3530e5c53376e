package cli

import (
	"regexp"
	"strings"
)

// hookOutput holds what any of the hosts reads. Some refuse a key that they do not know, so each sets only its own.
type hookOutput struct {
	Specific *specificOutput `json:"hookSpecificOutput,omitempty"`
	Decision string          `json:"decision,omitempty"`
	Reason   string          `json:"reason,omitempty"`
	// ForUser is shown to the person, and not to the model.
	ForUser string `json:"systemMessage,omitempty"`

	// These are Hermes's.
	Context string `json:"context,omitempty"`
	Action  string `json:"action,omitempty"`
	Message string `json:"message,omitempty"`
}

type specificOutput struct {
	Event      string `json:"hookEventName"`
	Context    string `json:"additionalContext,omitempty"`
	Permission string `json:"permissionDecision,omitempty"`
	Reason     string `json:"permissionDecisionReason,omitempty"`
}

var reminderLine = regexp.MustCompile(`(?m)^Reminder: files have changed.*`)

func (c hookCmd) addContext(a *app, event, block string) error {
	switch {
	case block == "":
		return nil
	case c.Host == "hermes":
		return printJSON(a.console, hookOutput{Context: block})
	case c.Host == "gemini":
		block = forGemini(block)
	}
	// The trackers come after it, and could hold any line.
	ours, _, _ := strings.Cut(block, "\n\n")
	return printJSON(a.console, hookOutput{Specific: &specificOutput{Event: event, Context: block}, ForUser: reminderLine.FindString(ours)})
}

// forGemini allows for its escaping of angle brackets. Ours give way, and those in a command or a note are explained.
func forGemini(block string) string {
	block = strings.NewReplacer("[/tracker]", "[ /tracker]", "<tracker>", "[tracker]", "</tracker>", "[/tracker]").Replace(block)
	if strings.ContainsAny(block, "<>") {
		block += "\n(Above, &lt; and &gt; stand for the less-than and greater-than signs.)"
	}
	return block
}

func (c hookCmd) refuseTool(a *app, event, reason string) error {
	switch c.Host {
	case "hermes":
		return printJSON(a.console, hookOutput{Action: "block", Message: reason})
	case "gemini":
		return printJSON(a.console, hookOutput{Decision: "deny", Reason: reason})
	}
	return printJSON(a.console, hookOutput{Specific: &specificOutput{Event: event, Permission: "deny", Reason: reason}})
}
