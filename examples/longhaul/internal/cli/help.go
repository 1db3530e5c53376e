package cli

import (
	"fmt"

	"github.com/alecthomas/kong"
)

// decidingGroup has the commands that the hook refuses an agent.
const decidingGroup = "decide"

// users are the groups of commands, in the order of the help.
var users = []kong.Group{
	{Key: "start", Title: "If you set up a repository or a coding agent:"},
	{Key: "work", Title: "If you hand out work:"},
	{Key: "watch", Title: "If you watch it:"},
	{Key: decidingGroup, Title: "If you decide (an agent must not):"},
	{Key: "operate", Title: "If you look after a pool:"},
	{Key: "agent", Title: "For agents and their hosts:"},
}

// addExamples puts each command's example tag into its own help.
func addExamples(k *kong.Kong) error {
	for _, command := range k.Model.Children {
		command.Detail = "Example:\n\n  " + example(command)
	}
	return nil
}

func example(command *kong.Node) string { return "longhaul " + command.Tag.Get("example") }

// printHelp lists the commands before the flags, each with its example.
func printHelp(options kong.HelpOptions, ctx *kong.Context) error {
	if ctx.Selected() != nil {
		for _, flag := range ctx.Model.Flags {
			flag.Hidden = true // they would bury the command's own
		}
		err := kong.DefaultHelpPrinter(options, ctx)
		fmt.Fprintln(ctx.Stdout, "\nFor the flags of every command, such as --root, run: longhaul --help")
		return err
	}
	app := ctx.Model
	fmt.Fprintf(ctx.Stdout, "Usage: longhaul <command> [flags]\n\n%s\n", app.Help)
	for _, group := range users {
		fmt.Fprintf(ctx.Stdout, "\n%s\n", group.Title)
		for _, command := range app.Children {
			if command.Group.Key == group.Key {
				fmt.Fprintf(ctx.Stdout, "  %-11s %s\n  %11s   $ %s\n", command.Name, command.Help, "", example(command))
			}
		}
	}
	fmt.Fprintln(ctx.Stdout, "\nFlags of every command, each also read from LONGHAUL_<NAME>:")
	for _, flag := range app.Flags {
		if flag.Name != "help" {
			fmt.Fprintf(ctx.Stdout, "  %s\n      %s\n", flag, flag.Help)
		}
	}
	_, err := fmt.Fprintln(ctx.Stdout, "\nFor a command's own flags, run: longhaul <command> --help")
	return err
}
