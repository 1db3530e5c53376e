package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/adapters/project"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/workflow"
)

type contextCmd struct {
	Session   string `required:"" placeholder:"ID" help:"The conversation. It is sent only what it has not seen."`
	Message   string `placeholder:"TEXT" help:"What the user said."`
	Reset     bool   `help:"Send everything again, as after a compaction."`
	Transient bool   `help:"Print a block that stands alone."`
	Budget    int    `default:"4000" placeholder:"BYTES" help:"The most to print."`
}

func (c contextCmd) Run(ctx context.Context, a *app) error {
	if c.Budget < 2 {
		return fmt.Errorf("--budget: %d bytes cannot hold anything", c.Budget)
	}
	host, err := a.open()
	if err != nil {
		return err
	}
	// The final newline counts too.
	block, err := host.Context(ctx, plugin.Turn{
		Session: c.Session, Message: c.Message, Reset: c.Reset, Transient: c.Transient, Budget: c.Budget - 1,
	})
	if block != "" {
		fmt.Fprintln(a.stdout, block)
	}
	return err
}

type workflowCmd struct {
	Dir     string `arg:"" optional:"" default:"." type:"existingdir" help:"Anywhere in the project."`
	Session string `placeholder:"ID" help:"Count the reminders of this session only."`
	JSON    bool   `xor:"form" help:"Print JSON."`
	Prompt  bool   `xor:"form" help:"Print the text that the model gets."`
}

func (c workflowCmd) Run(ctx context.Context, a *app) error {
	a.projectDir = c.Dir
	host, err := a.open()
	if err != nil {
		return err
	}
	if c.Prompt {
		prompt, err := host.SystemPrompt(ctx)
		if prompt.String() != "" {
			fmt.Fprintln(a.stdout, prompt)
		}
		return err
	}
	status, err := host.WorkflowStatus(ctx, c.Session)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(a.console, status)
	}
	root, files := project.Find(c.Dir)
	a.drawWorkflow(root, a.workflowConfig(root, files), status)
	return nil
}

func (a *app) drawWorkflow(root string, config *workflow.Config, s workflow.Status) {
	either := func(condition bool, yes, no string) string {
		if condition {
			return yes
		}
		return no
	}
	tracker := func(t workflow.Tracker) string {
		return either(t.Present, fmt.Sprintf("%s, %d open, %d done", text.Count(t.Lines, "line"), t.Open, t.Done), "none")
	}
	atLeast := either(s.Partial, "at least ", "")
	rows := [][]string{
		{"Project", either(root != "", root, "none: this is not in a git repository")},
		{"Workflow", either(s.Enabled, "enabled", "disabled")},
		{cmp.Or(config.Todo, "TODO.md"), tracker(s.Todo)},
		{cmp.Or(config.Roadmap, "ROADMAP.md"), tracker(s.Roadmap)},
		{config.DocsDir, either(s.Docs.Present, atLeast+text.Count(s.Docs.Files, "file"), "none")},
		{"Tests", atLeast + text.Count(s.Tests, "file")},
		{"Reminders", fmt.Sprint(s.Nudges, " sent")},
	}
	if near := s.Nearest; near != nil {
		rows = slices.Insert(rows, 2, []string{near.Path, tracker(near.Tracker)})
	}
	a.table("", rows)
}
