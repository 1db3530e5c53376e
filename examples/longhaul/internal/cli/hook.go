package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/pure/jsonsize"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/fspath"
)

type hookCmd struct {
	Host string `arg:"" enum:"hermes,claude,codex,gemini,opencode,dsh" help:"hermes, claude, codex, gemini, opencode or dsh."`
}

const (
	hookTimeout     = 8 * time.Second
	maxHookInput    = 64 << 20
	maxHookValues   = 1 << 21
	maxPatchedFiles = 1000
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

// readHookInput reads all of stdin. It gives up when ctx ends, because a host may never close the pipe.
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
	if err != nil {
		return err
	}
	data = text.Decode(data)
	if err := jsonsize.Check(data, maxHookValues); err != nil {
		return fmt.Errorf("its input: %w", err)
	}
	var in hookInput
	// A field of an unexpected type is skipped and the rest is still read, so an error matters only if there is no event.
	if err := json.Unmarshal(data, &in); in.Event == "" {
		return err
	}
	if slices.Contains([]string{"PreToolUse", "BeforeTool", "pre_tool_call"}, in.Event) {
		return c.guard(a, in)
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
		return c.afterTool(ctx, a, host, in, turn.Session)
	case "Stop", "AfterAgent":
		return c.beforeStop(ctx, a, host, turn.Session)
	case "PreCompact", "PostCompact", "PreCompress":
		return host.Forget(ctx, turn.Session)
	case "SessionStart":
		turn.Reset, turn.Continued = true, true
		if c.Host == "gemini" {
			return nil // it gets everything before each turn
		}
	case "BeforeAgent":
		turn.Transient, turn.Reset = true, true // what earlier turns were told may have been compressed
	case "pre_llm_call":
		turn.Retains = in.Extra.History.retains
	case "UserPromptSubmit":
	default:
		return nil
	}
	if c.Host == "dsh" {
		turn.Session = "" // in its sandbox, nothing can be remembered
	}
	block, err := host.Context(ctx, turn)
	if c.Host == "dsh" && in.Event == "UserPromptSubmit" {
		block = statusLine.FindString(block)
	}
	return errors.Join(c.addContext(a, in.Event, block), err)
}

var statusLine = regexp.MustCompile(`^\[SagTask\].*`)

// afterTool records what a tool did. If it was one of Longhaul's tools, it also sends the model any news
// about the task without waiting for the next turn.
func (c hookCmd) afterTool(ctx context.Context, a *app, host *local.Host, in hookInput, session string) error {
	use, tool := in.toolUse(), in.ourTool()
	use.WorkedOnTask = tool != "" && !slices.Contains([]string{"status", "list", "git_log", "metrics", "rules"}, tool)
	if files := in.writtenFiles(); len(files) > 0 {
		res, _ := host.Tasks.Get(ctx, "") // without an active task, Dir is empty
		inTask := func(file string) bool { return fspath.Within(fspath.Resolve(res.Dir), file) }
		use.WorkedOnTask = res.Dir != "" && slices.ContainsFunc(files, inTask)
	}
	if err := host.Observe(ctx, session, use); err != nil || tool == "" {
		return err
	}
	block, err := host.Context(ctx, plugin.Turn{Session: session, Continued: true, Reset: tool == "resume"})
	if !strings.Contains(block, "\n") {
		return err
	}
	return errors.Join(c.addContext(a, in.Event, block), err)
}

func (c hookCmd) beforeStop(ctx context.Context, a *app, host *local.Host, session string) error {
	reason, err := host.Unfinished(ctx, session)
	if reason == "" {
		return err
	}
	return printJSON(a.console, hookOutput{Decision: "block", Reason: reason})
}
