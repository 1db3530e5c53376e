package install

import (
	"path/filepath"
	"strings"

	"github.com/longhaul/longhaul/internal/format/sagfile"
)

// toolTimeout, in seconds, is a little over the default limit of a check.
const toolTimeout = "660"

// serverArgs keep a result to some 6,000 tokens, which the hosts pass on whole.
func (t Target) serverArgs() []string { return []string{"--root", t.Root, "mcp", "--max-result=24000"} }

// mcpArgs are for a host whose hooks bring the context.
func (t Target) mcpArgs() []string { return append(t.serverArgs(), "--no-context") }

// literal returns a value in the form that JSON, YAML and TOML share.
func literal[T any](v T) string {
	encoded, _ := sagfile.Marshal(v) // plain values always encode
	return string(encoded)
}

func (t Target) claudeHooks() edit {
	return t.hooks("claude", 10, []event{
		{"SessionStart", ""}, {"UserPromptSubmit", ""}, {"PostToolUse", "Edit|Write|MultiEdit|NotebookEdit|TodoWrite|TaskCreate|TaskUpdate"},
	})
}

func (s *Steps) claude(t Target, dir, home string) {
	s.edit(filepath.Join(dir, "settings.json"), t.claudeHooks())
	s.edit(filepath.Join(home, ".claude.json"), t.server())
	s.Advice = "Start Claude Code again to load it.\n"
}

func (s *Steps) codex(t Target, dir string) {
	s.edit(filepath.Join(dir, "hooks.json"), t.hooks("codex", 10, []event{
		{"SessionStart", ""}, {"UserPromptSubmit", ""}, {"PostToolUse", "apply_patch|update_plan"}, {"PostCompact", ""},
	}))
	s.edit(filepath.Join(dir, "config.toml"), inTOML(t.block(strings.Join([]string{
		"[mcp_servers.longhaul]", "command = " + literal(t.Bin), "args = " + literal(t.mcpArgs()), "tool_timeout_sec = " + toolTimeout,
	}, "\n"), findServer)))
	s.Advice = "Start Codex again, and trust the hooks with /hooks: it skips them until then.\n"
}

func (s *Steps) gemini(t Target, dir string) {
	s.edit(filepath.Join(dir, "settings.json"),
		t.hooks("gemini", 10_000, []event{{"BeforeAgent", ""}, {"AfterTool", "write_file|replace|write_todos"}}),
		t.server())
	s.Advice = "Start Gemini CLI again to load it.\n"
}
