package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/adapters/project"
	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/internal/system/fspath"
)

// hookInput holds what any of the hosts sends. Values that are not text are read as their JSON.
type hookInput struct {
	Event   string       `json:"hook_event_name"`
	Session sagfile.Text `json:"session_id"`
	Dir     string       `json:"cwd"`
	Prompt  sagfile.Text `json:"prompt"`
	Tool    string       `json:"tool_name"`
	Input   struct {
		FilePath             sagfile.Text `json:"file_path"`
		NotebookPath         sagfile.Text `json:"notebook_path"`
		Path, Command, Patch sagfile.Text
	} `json:"tool_input"`
	// Extra holds the fields that only Hermes sends.
	Extra struct {
		Message sagfile.Text `json:"user_message"`
		Status  string       `json:"status"`
		History history      `json:"conversation_history"`
	} `json:"extra"`
}

// history is Hermes's conversation. Only the text that was really sent to the model is read, which leaves out summaries.
type history []struct {
	Sent json.RawMessage `json:"api_content"`
}

func (h history) retains(mark string) bool {
	wanted := []byte(mark)
	for _, message := range slices.Backward(h) {
		if bytes.Contains(message.Sent, wanted) {
			return true
		}
	}
	return false
}

var patchedFile = regexp.MustCompile(`\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\r\n"\\]+)`)

// ourTool returns the name of the tool without its sag_task_ prefix, or "" if it is not one of Longhaul's tools.
func (in hookInput) ourTool() string {
	_, name, _ := strings.Cut(in.Tool, "sag_task_")
	return name
}

// writtenFiles returns the paths that one of the host's edit tools has written.
func (in hookInput) writtenFiles() (paths []string) {
	editors := []string{"edit", "write", "multiedit", "notebookedit", "apply_patch", "write_file", "replace", "patch", "str_replace_editor"}
	if !slices.Contains(editors, strings.ToLower(in.Tool)) || cmp.Or(in.Extra.Status, "ok") != "ok" {
		return nil
	}
	files := []string{string(cmp.Or(in.Input.FilePath, in.Input.Path, in.Input.NotebookPath))}
	if matches := patchedFile.FindAllStringSubmatch(string(in.Input.Command+in.Input.Patch), maxPatchedFiles); matches != nil {
		files = files[:0]
		for _, match := range matches {
			files = append(files, match[1])
		}
	}
	dir, _ := filepath.Abs(in.Dir) // without one, no file is in the project
	for _, file := range files {
		if file != "" && !filepath.IsAbs(file) {
			file = filepath.Join(dir, file)
		}
		if file != "" {
			paths = append(paths, fspath.Resolve(file))
		}
	}
	return paths
}

func (in hookInput) toolUse() (use plugin.ToolUse) {
	todoTools := []string{"todowrite", "todo_write", "taskcreate", "taskupdate", "update_plan", "write_todos", "todo"}
	use.UsedTodoTool = slices.Contains(todoTools, strings.ToLower(in.Tool))
	root, _ := project.Find(cmp.Or(in.Dir, "."))
	for _, file := range in.writtenFiles() {
		if rel, err := filepath.Rel(root, file); err == nil && filepath.IsLocal(rel) {
			use.Wrote = append(use.Wrote, filepath.ToSlash(rel))
		}
	}
	return use
}

// hookOutput has the fields that any of the hosts reads. Some hosts refuse a key that they do not know, so
// set only the fields for the host at hand.
type hookOutput struct {
	Specific *specificOutput `json:"hookSpecificOutput,omitempty"`
	Decision string          `json:"decision,omitempty"`
	Reason   string          `json:"reason,omitempty"`
	// ForUser is shown to the person, and not to the model.
	ForUser string `json:"systemMessage,omitempty"`

	// These fields are for Hermes.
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
	// Search only the part before the trackers, because the trackers could contain any line.
	ours, _, _ := strings.Cut(block, "\n\n")
	return printJSON(a.console, hookOutput{Specific: &specificOutput{Event: event, Context: block}, ForUser: reminderLine.FindString(ours)})
}

// forGemini prepares a block for Gemini CLI, which escapes angle brackets. Longhaul's own tags get square
// brackets instead. If a command or a note has angle brackets, a line explains the escapes.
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
