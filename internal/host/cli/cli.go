// Package cli is the reference host.
package cli

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/longhaul/longhaul/bridge"
	"github.com/longhaul/longhaul/internal/pure/text"
)

type commandLine struct {
	settings

	Call     callCmd     `cmd:"" group:"model" help:"Make one tool call as a model would."`
	Tools    toolsCmd    `cmd:"" group:"model" help:"Print the tools' definitions."`
	Context  contextCmd  `cmd:"" group:"model" help:"Print this turn's context."`
	Workflow workflowCmd `cmd:"" group:"model" help:"Show the project's trackers, docs and tests."`

	Init   initCmd   `cmd:"" group:"tasks" help:"Propose a policy for this repository: checks and protected files for every task."`
	Create createCmd `cmd:"" group:"tasks" help:"Create a task from a YAML or JSON file."`
	Run    runCmd    `cmd:"" group:"tasks" help:"Run a task with agents, until it is done or needs you."`
	Work   workCmd   `cmd:"" group:"tasks" help:"Run every task that is ready, with nobody there."`
	Pause  pauseCmd  `cmd:"" group:"tasks" help:"Pause a task, and let other machines have it."`
	Resume resumeCmd `cmd:"" group:"tasks" help:"Make a task the active one, on this machine, and end its pause."`
	Sync   syncCmd   `cmd:"" group:"tasks" help:"Merge the latest of a task's base into its work tree."`
	Audit  auditCmd  `cmd:"" group:"tasks" help:"Check a task's history, or a range of commits, against its proofs."`
	GC     gcCmd     `cmd:"" group:"tasks" name:"gc" help:"Remove work trees, branches and refs that hold nothing unmerged."`
	Doctor doctorCmd `cmd:"" group:"tasks" help:"Check the pool."`

	Inbox      inboxCmd      `cmd:"" group:"watching" help:"Show what needs you, oldest first."`
	List       listCmd       `cmd:"" group:"watching" help:"List the tasks in the pool."`
	Status     statusCmd     `cmd:"" group:"watching" help:"Show a task's steps and what blocks it."`
	Log        logCmd        `cmd:"" group:"watching" help:"Show all that has happened to a task."`
	Diff       diffCmd       `cmd:"" group:"watching" help:"Show the changes that wait for you, or else the current step's."`
	Transcript transcriptCmd `cmd:"" group:"watching" help:"Show what an agent was told, and what it printed."`
	Metrics    metricsCmd    `cmd:"" group:"watching" help:"Show how a task's checks have gone."`
	Board      boardCmd      `cmd:"" group:"watching" help:"Serve a web page on which to watch tasks and decide."`

	Approve approveCmd `cmd:"" group:"decisions" help:"Decide a gate, a change to protected files, or an amendment."`
	Choose  chooseCmd  `cmd:"" group:"decisions" help:"Pick one of a brainstorm's options."`
	Note    noteCmd    `cmd:"" group:"decisions" help:"Tell a task's agents something that they must keep to."`
	Waive   waiveCmd   `cmd:"" group:"decisions" help:"Close the current step whatever blocks it."`
	Land    landCmd    `cmd:"" group:"decisions" help:"Put a completed task on its base, if its checks pass on the merge."`
	Reopen  reopenCmd  `cmd:"" group:"decisions" help:"Have a step done again, or give a completed task a follow-up."`
	Cancel  cancelCmd  `cmd:"" group:"decisions" help:"End a task unfinished."`

	Migrate  migrateCmd  `cmd:"" group:"machines" help:"Copy a pool of files into PostgreSQL, or upgrade the tables there."`
	Publish  publishCmd  `cmd:"" group:"machines" help:"Send tasks' work to the remote, committed or not."`
	Takeover takeoverCmd `cmd:"" group:"machines" help:"Take a task from a machine that is gone, as it was last published."`

	MCP     mcpCmd     `cmd:"" group:"hosts" name:"mcp" help:"Serve the tools over MCP on standard input and output."`
	Hook    hookCmd    `cmd:"" group:"hosts" help:"Answer one hook of a coding agent."`
	Install installCmd `cmd:"" group:"hosts" help:"Add Longhaul to a coding agent."`
	Update  updateCmd  `cmd:"" group:"hosts" help:"Install the latest release, and refresh what install made."`

	Watch   watchCmd   `cmd:"" help:"Send a webhook when an agent's session stalls."`
	Version versionCmd `cmd:"" help:"Print the version."`
}

// An exitStatus ends a command that has already said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

const failure exitStatus = 1

// Main runs the command line and returns its exit status. That is never 2,
// which coding agents take from a hook as an order to block.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean stop, and a second gets its usual effect.
	context.AfterFunc(ctx, stop)

	err := run(ctx, args, &console{stdin: stdin, stdout: stdout, stderr: stderr})
	if status, silent := errors.AsType[exitStatus](err); silent {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(stderr, "longhaul:", text.Printable(text.Redact(err.Error())))
		return int(failure)
	}
	return 0
}

func run(ctx context.Context, args []string, out *console) error {
	var line commandLine
	helped := false
	parser, err := kong.New(&line,
		kong.Name("longhaul"),
		kong.Description("Carry an agent's work through steps, checks and gates, in git."),
		kong.Writers(out.stdout, out.stderr),
		kong.Exit(func(int) { helped = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.ExplicitGroups([]kong.Group{
			{Key: "model", Title: "As a model sees it:"}, {Key: "tasks", Title: "Tasks:"}, {Key: "watching", Title: "Watching:"},
			{Key: "decisions", Title: "A person's decisions:"},
			{Key: "machines", Title: "Several machines:"}, {Key: "hosts", Title: "Hosts:"},
		}),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	if err != nil {
		return err
	}
	if len(args) == 0 || args[0] == "help" {
		args = slices.Concat(args[min(1, len(args)):], []string{"--help"})
	}
	command, err := parser.Parse(args)
	if helped {
		return nil
	}
	if err != nil {
		for _, tool := range []string{"verify", "advance"} {
			if strings.HasPrefix(err.Error(), "unexpected argument "+tool) {
				return fmt.Errorf("%s is a tool of the model's: run longhaul call sag_task_%[1]s", tool)
			}
		}
		return fmt.Errorf("%w (see longhaul --help)", err)
	}
	a := &app{settings: line.settings, console: out}
	err = command.Run(a)
	if a.outbox != nil {
		deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), deliveryTimeout)
		defer cancel()
		a.outbox.Close(deadline)
	}
	for _, db := range a.databases {
		_ = db.Close() // every statement has had its answer
	}
	return err
}

// An app is what every command runs with.
type app struct {
	settings
	*console
	outbox    *bridge.Outbox // nil until it is needed
	databases []*sql.DB
}
