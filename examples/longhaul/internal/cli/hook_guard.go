package cli

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"mvdan.cc/sh/v3/syntax"
)

// guard refuses a shell command that would make a person's decision. It only prevents accidents: a script,
// an alias or a copy of the binary gets past it.
func (c hookCmd) guard(a *app, in hookInput) error {
	script := string(in.Input.Command)
	if !slices.Contains([]string{"bash", "pwsh", "run_shell_command", "terminal"}, strings.ToLower(in.Tool)) {
		return nil
	}
	if decision := decisionIn(script, 0); decision != "" {
		return c.refuseTool(a, in.Event, "longhaul "+decision+" is the user's to run, so this command was not run. "+
			"Stop, tell the user what waits for them, and ask them to decide. Do not look for another way to record it.")
	}
	return nil
}

const (
	maxGuardedScript = 1 << 20
	maxNestedShells  = 4
)

// decisionIn returns the first deciding command that a script would run, or "".
func decisionIn(script string, depth int) (found string) {
	if depth > maxNestedShells || len(script) > maxGuardedScript || !mentionsUs(script) {
		return ""
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil { // it may be for another shell, whose simple commands look the same
		return decisionOf(strings.Fields(script), depth)
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && found == "" {
			words := make([]string, len(call.Args))
			for i, word := range call.Args {
				words[i] = unquote(word.Parts, script)
			}
			found = decisionOf(words, depth)
		}
		return found == ""
	})
	return found
}

// unquote returns a word without its quotes. An expansion stays as it was written.
func unquote(parts []syntax.WordPart, script string) string {
	var word strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.SglQuoted:
			word.WriteString(part.Value)
		case *syntax.DblQuoted:
			word.WriteString(unquote(part.Parts, script))
		default:
			word.WriteString(strings.ReplaceAll(script[part.Pos().Offset():part.End().Offset()], `\"`, `"`))
		}
	}
	return word.String()
}

func ourNames() []string { return []string{"longhaul", programName(os.Args[0])} }

func mentionsUs(script string) bool {
	return slices.ContainsFunc(ourNames(), func(name string) bool { return strings.Contains(script, name) })
}

func programName(word string) string {
	name, _, _ := strings.Cut(path.Base(strings.ReplaceAll(word, `\`, "/")), "@")
	return strings.TrimSuffix(name, ".exe")
}

// wrappers are the programs that run a command given in their arguments.
var wrappers = []string{"env", "sudo", "command", "exec", "nohup", "nice", "time", "timeout", "xargs", "setsid", "stdbuf", "go"}

func decisionOf(words []string, depth int) string {
	if len(words) == 0 {
		return ""
	}
	switch program := programName(words[0]); {
	case slices.Contains(ourNames(), program):
		return decisionWith(words[1:])
	case program == "eval":
		return decisionIn(strings.Join(words[1:], " "), depth+1)
	case slices.Contains([]string{"sh", "bash", "zsh", "dash"}, program):
		takesScript := func(w string) bool { return strings.HasPrefix(w, "-") && strings.HasSuffix(w, "c") }
		if i := slices.IndexFunc(words, takesScript); i >= 0 && i+1 < len(words) {
			return decisionIn(words[i+1], depth+1)
		}
	case slices.Contains(wrappers, program):
		runs := func(w string) bool { return slices.Contains(append(ourNames(), "sh", "bash"), programName(w)) }
		if i := slices.IndexFunc(words, runs); i > 0 {
			return decisionOf(words[i:], depth)
		}
	}
	return ""
}

// decisionWith returns the deciding command that longhaul would run with these arguments, or "".
func decisionWith(args []string) string {
	if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
		return ""
	}
	parser, err := kong.New(&commandLine{})
	if err != nil {
		return ""
	}
	traced, _ := kong.Trace(parser, args) // after a mistake, it still holds what was parsed before it
	command := traced.Selected()
	switch {
	case command == nil:
	case command.Name == "note" && traced.Command() == "note <id>" && !strings.Contains(strings.Join(args, " "), "--remove"):
	// Without a text or --remove, the command only lists the notes.
	case command.Tag.Group == decidingGroup, command.Name == "takeover":
		return command.Name
	case command.Name == "board" && !switchedOn(args, "--read-only"):
		return "board"
	case command.Name == "work" && switchedOn(args, "--land"):
		return "work --land"
	case command.Name == "call" && strings.Contains(strings.Join(args, " "), "sag_task_approve"):
		return "call sag_task_approve"
	}
	return ""
}

// switchedOn reports whether args turn a boolean flag on. The parser cannot be used for this, because it
// stops at a value that the shell has yet to expand, as in --tasks $n.
func switchedOn(args []string, flag string) (on bool) {
	for _, arg := range args {
		if name, value, _ := strings.Cut(arg, "="); name == flag {
			on = !slices.Contains([]string{"false", "no", "0"}, strings.ToLower(value))
		}
	}
	return on
}
