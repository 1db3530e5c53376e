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
	// Extra is Hermes's.
	Extra struct {
		Message sagfile.Text `json:"user_message"`
		Status  string       `json:"status"`
		History history      `json:"conversation_history"`
	} `json:"extra"`
}

// history is a conversation, with only what was really sent to the model, which a summary is not.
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

// ourTool returns the name of the task's tool that was called, less its prefix, or "".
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
	use.UsedTodoTool = slices.Contains([]string{"todowrite", "todo_write", "taskcreate", "taskupdate", "update_plan", "write_todos", "todo"}, strings.ToLower(in.Tool))
	root, _ := project.Find(cmp.Or(in.Dir, "."))
	for _, file := range in.writtenFiles() {
		if rel, err := filepath.Rel(root, file); err == nil && filepath.IsLocal(rel) {
			use.Wrote = append(use.Wrote, filepath.ToSlash(rel))
		}
	}
	return use
}
