package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/adapters/project"
	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/fspath"
)

type hookCmd struct {
	Host string `arg:"" enum:"hermes,claude,codex,gemini" help:"hermes, claude, codex or gemini."`
}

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
		Marks   sentMarks    `json:"conversation_history"`
	} `json:"extra"`
}

const (
	hookTimeout  = 8 * time.Second
	maxHookInput = 64 << 20
	// A message has one mark of its own, and may quote others.
	maxMarksInAMessage = 1000
	maxPatchedFiles    = 1000
)

// Run never fails, whatever happens: a hook must not break the user's turn.
func (c hookCmd) Run(ctx context.Context, a *app) error {
	defer func() {
		if cause := recover(); cause != nil {
			a.warn([]string{fmt.Sprint("the hook failed: ", cause)})
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	if err := c.answer(ctx, a); err != nil {
		a.warn([]string{"the hook failed: " + err.Error()})
	}
	return nil
}

// readHookInput gives up on a host that never closes the pipe.
func readHookInput(ctx context.Context, stdin io.Reader) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(stdin, maxHookInput+1))
		if len(data) > maxHookInput {
			data, err = nil, fmt.Errorf("its input is over the limit of %d MiB", maxHookInput>>20)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, fmt.Errorf("reading its input: %w", ctx.Err())
	}
}

func (c hookCmd) answer(ctx context.Context, a *app) error {
	data, err := readHookInput(ctx, a.stdin)
	var in hookInput
	// A field of another type is passed over, and the rest is still read.
	if decodeErr := json.Unmarshal(text.Decode(data), &in); in.Event == "" {
		return cmp.Or(err, decodeErr)
	}
	if os.Getenv("LONGHAUL_TASK") != "" {
		return nil // the driver's agents have a brief instead
	}
	a.projectDir, a.Notify = in.Dir, false
	host, err := a.open()
	if err != nil {
		return err
	}
	turn := plugin.Turn{Message: string(in.Prompt + in.Extra.Message), ProjectWithin: 9900}
	if in.Session != "" {
		turn.Session = c.Host + " " + string(in.Session)
	}
	if c.Host == "codex" {
		turn.ProjectWithin = 7500 // about 2,500 tokens
	}
	switch in.Event {
	case "PostToolUse", "AfterTool", "post_tool_call":
		return host.Observe(ctx, turn.Session, in.toolUse())
	case "PreCompact", "PostCompact", "PreCompress":
		return host.Forget(ctx, turn.Session)
	case "SessionStart":
		turn.Reset, turn.Continued = true, true
		if c.Host == "gemini" {
			return nil // it gets everything before each turn
		}
	case "BeforeAgent":
		turn.Transient = true
	case "pre_llm_call":
		turn.Retains = func(mark string) bool { return in.Extra.Marks[mark] }
	case "UserPromptSubmit":
	default:
		return nil
	}
	block, err := host.Context(ctx, turn)
	if block == "" {
		return err
	}
	return cmp.Or(c.print(a, in.Event, block), err)
}

func (c hookCmd) print(a *app, event, block string) error {
	if c.Host == "hermes" {
		return printJSON(a.console, struct {
			Context string `json:"context"`
		}{block})
	}
	type output struct {
		Event   string `json:"hookEventName"`
		Context string `json:"additionalContext"`
	}
	return printJSON(a.console, struct {
		Output output `json:"hookSpecificOutput"`
	}{output{event, block}})
}

var (
	mark        = regexp.MustCompile(`longhaul:[0-9a-f]{12}`)
	patchedFile = regexp.MustCompile(`\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\r\n"\\]+)`)
)

// sentMarks is the set of marks in what a history really sent to the model, which a summary is not.
type sentMarks map[string]bool

// UnmarshalJSON holds one message at a time, since a history can have millions.
func (found *sentMarks) UnmarshalJSON(history []byte) error {
	*found = sentMarks{}
	messages := json.NewDecoder(bytes.NewReader(history))
	if start, _ := messages.Token(); start != json.Delim('[') { // it is valid JSON
		return nil
	}
	for messages.More() {
		var message struct {
			Sent json.RawMessage `json:"api_content"`
		}
		_ = messages.Decode(&message) // one of another shape has no marks
		for _, m := range mark.FindAll(message.Sent, maxMarksInAMessage) {
			(*found)[string(m)] = true
		}
	}
	return nil
}

func (in hookInput) toolUse() (use plugin.ToolUse) {
	tool := strings.ToLower(in.Tool)
	use.UsedTodoTool = slices.Contains([]string{"todowrite", "taskcreate", "taskupdate", "update_plan", "write_todos", "todo"}, tool)
	writes := slices.Contains([]string{"edit", "write", "multiedit", "notebookedit", "apply_patch", "write_file", "replace", "patch"}, tool)
	if !writes || cmp.Or(in.Extra.Status, "ok") != "ok" {
		return use
	}
	files := []string{string(cmp.Or(in.Input.FilePath, in.Input.Path, in.Input.NotebookPath))}
	if matches := patchedFile.FindAllStringSubmatch(string(in.Input.Command+in.Input.Patch), maxPatchedFiles); matches != nil {
		files = files[:0]
		for _, match := range matches {
			files = append(files, match[1])
		}
	}
	dir, _ := filepath.Abs(in.Dir) // without one, no file is in the project
	root, _ := project.Find(dir)
	for _, file := range files {
		if file == "" {
			continue
		}
		if !filepath.IsAbs(file) {
			file = filepath.Join(dir, file)
		}
		if rel, err := filepath.Rel(root, fspath.Resolve(file)); err == nil && filepath.IsLocal(rel) {
			use.Wrote = append(use.Wrote, filepath.ToSlash(rel))
		}
	}
	return use
}
