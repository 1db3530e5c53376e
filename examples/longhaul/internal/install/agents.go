package install

import (
	_ "embed"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo"
	"github.com/longhaul/longhaul/internal/format/sagfile"
)

// toolTimeout is the host's timeout for a tool call, in seconds, and is a little over the default timeout
// of a check. callLimit makes the server answer before then, while the checks keep running.
const (
	toolTimeout = "660"
	callLimit   = "--call-limit=630s"
)

// serverArgs returns the arguments of the MCP server. They limit a result to about 6,000 tokens, which the
// hosts pass on without cutting it.
func (t Target) serverArgs(more ...string) []string {
	return slices.Concat([]string{"--root", t.Root, "mcp", "--max-result=24000"}, more, t.Flags)
}

// noContext is for a host whose hooks bring the context.
const noContext = "--no-context"

// literal returns a value in the form that JSON, YAML and TOML share.
func literal[T any](v T) string {
	encoded, _ := sagfile.Marshal(v) // plain values always encode
	return string(encoded)
}

func (t Target) worktrees() string { return gitrepo.WorkTreeRoot(t.Root) }

// granting applies edit if this install is unattended. It undoes the edit if only the previous install was.
func (t Target) granting(edit func(Target) edit) edit {
	if !t.Unattended && !t.Before.Unattended && !t.Remove {
		return func(file []byte) ([]byte, error) { return file, nil }
	}
	t.Remove = t.Remove || !t.Unattended
	return edit(t)
}

// advise sets the advice to what has been granted, followed by todo, which the person must still do.
// keepsGoing is set for a host that has a stop hook.
func (s *Steps) advise(t Target, keepsGoing bool, todo string) {
	s.Advice = "The model may edit the tasks' work trees in " + t.worktrees() + ", and gets no right to write their records.\n"
	if t.Unattended {
		s.Advice += "Unattended: it may call Longhaul's tools without asking. " +
			"Those run a task's checks and setup, which are commands that the model can choose, " +
			"outside the host's own sandbox. Gates still wait for a person.\n"
	}
	if t.Unattended && keepsGoing {
		s.Advice += "A stop hook gives it another round while its step is open and it makes progress.\n"
	} else if t.Unattended {
		s.Advice += "This host cannot have a stop hook; to keep it at a task, use longhaul run.\n"
	}
	s.Advice += todo + "\n"
}

// ourTools matches the names that the hosts give to the tools of our server.
const ourTools = "mcp_+longhaul_.*"

func (s *Steps) claude(t Target, dir, home string) {
	s.edit(filepath.Join(dir, "settings.json"),
		t.hooks("claude", 10, event{"SessionStart", ""}, event{"UserPromptSubmit", ""}, event{"PreToolUse", "Bash"},
			event{"PostToolUse", "^(Edit|Write|MultiEdit|NotebookEdit|TodoWrite|TaskCreate|TaskUpdate|" + ourTools + ")$"}),
		t.listed(t.worktrees(), "permissions", "additionalDirectories"),
		t.granting(func(t Target) edit { return t.hooks("claude", 10, event{"Stop", ""}) }),
		t.granting(func(t Target) edit { return t.listed("mcp__longhaul", "permissions", "allow") }))
	s.edit(filepath.Join(home, ".claude.json"),
		t.server("mcpServers", member{"command", literal(t.Bin)}, member{"args", literal(t.serverArgs(noContext))}))
	s.advise(t, true, "Start Claude Code again to load it.")
}

func (s *Steps) gemini(t Target, dir string) {
	s.edit(filepath.Join(dir, "settings.json"),
		t.hooks("gemini", 10_000, event{"BeforeAgent", ""}, event{"BeforeTool", "run_shell_command"},
			event{"AfterTool", "write_file|replace|write_todos|" + ourTools}),
		t.server("mcpServers", member{"command", literal(t.Bin)}, member{"args", literal(t.serverArgs(noContext, callLimit))},
			member{"timeout", toolTimeout + "000"}),
		t.listed(t.worktrees(), "context", "includeDirectories"),
		t.granting(func(t Target) edit { return t.hooks("gemini", 10_000, event{"AfterAgent", ""}) }),
		t.granting(func(t Target) edit { return t.setting("true", "mcpServers", "longhaul", "trust") }))
	s.advise(t, true, "Start Gemini CLI again to load it.")
}

//go:embed opencode_plugin.js
var openCodePlugin string

func (s *Steps) openCode(t Target, dir string) {
	file := filepath.Join(dir, "opencode.jsonc")
	if _, err := os.Stat(file); err != nil {
		file = strings.TrimSuffix(file, "c")
	}
	s.edit(file,
		t.server("mcp", member{"type", `"local"`}, member{"command", literal(slices.Insert(t.serverArgs(), 0, t.Bin))}),
		t.spelledOut("permission"), t.spelledOut("permission", "external_directory"),
		t.setting(`"allow"`, "permission", "external_directory", filepath.ToSlash(t.worktrees())+"/**"),
		t.granting(func(t Target) edit { return t.setting(`"allow"`, "permission", "longhaul_*") }))
	hookCommand := literal([]string{t.Bin, "--root", t.Root, "hook", "opencode"})
	s.own(t, filepath.Join(dir, "plugins", "longhaul.js"), []byte(strings.Replace(openCodePlugin, "COMMAND", hookCommand, 1)))
	s.advise(t, false, "Start OpenCode again to load it.")
}
