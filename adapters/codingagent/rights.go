package codingagent

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// Rights are the flags and variables that say what an agent may do in one call.
type rights struct {
	args, env []string
	// file, if set, is a temporary file that args name. It is removed after the call.
	file string
}

// A restriction returns the rights for a read-only call, given the agent's environment. They must hold even if the
// user's own settings let the agent edit files and run commands.
type restriction func(environ []string) (rights, error)

// codexReadOnly keeps Codex's shell, since that is how it reads. Neither an approval nor one of the user's rules can
// then take a command out of the sandbox.
func codexReadOnly([]string) (rights, error) {
	return rights{args: []string{"--sandbox", "read-only", "--ignore-rules", "--config", `approval_policy="never"`}}, nil
}

// claudeReadOnly takes away every other tool, because a permission mode alone would still run what the user has allowed.
func claudeReadOnly([]string) (rights, error) {
	return rights{args: []string{"--permission-mode", "dontAsk", "--tools=Read,Grep,Glob", "--strict-mcp-config"}}, nil
}

// geminiPolicy also denies plan mode, because without interaction a model that leaves plan mode may do anything.
const geminiPolicy = `[[rule]]
toolName = ["write_file", "replace", "run_shell_command", "enter_plan_mode", "exit_plan_mode", "mcp_*"]
decision = "deny"
priority = 999
`

// geminiReadOnly uses an administrator's policy, which outranks the user's own.
func geminiReadOnly([]string) (rights, error) {
	f, err := os.CreateTemp("", "longhaul-read-only-*.toml")
	if err != nil {
		return rights{}, err
	}
	_, err = f.WriteString(geminiPolicy)
	err = errors.Join(err, f.Close())
	if err != nil {
		return rights{}, errors.Join(err, os.Remove(f.Name()))
	}
	return rights{args: []string{"--approval-mode", "default", "--admin-policy", f.Name()}, file: f.Name()}, nil
}

// openCodeReader denies edits, commands, subagents, and the tools of MCP servers, whose names hold an underscore.
const openCodeReader = `{"mode":"primary","permission":{"edit":"deny","bash":"deny","task":"deny","*_*":"deny"}}`

// openCodeReadOnly adds an agent to OpenCode's settings, because an agent's own permissions outrank all others.
func openCodeReadOnly(environ []string) (rights, error) {
	const variable, name = "OPENCODE_CONFIG_CONTENT", "longhaul-read-only"
	config, agents := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	var err error
	if users := strings.TrimSpace(lookup(environ, variable)); users != "" {
		err = json.Unmarshal([]byte(users), &config)
	}
	if err == nil && config["agent"] != nil {
		err = json.Unmarshal(config["agent"], &agents)
	}
	if err != nil || config == nil || agents == nil {
		return rights{}, fmt.Errorf("%s must be a JSON object without comments, so that a setting can be added to it", variable)
	}
	agents[name] = json.RawMessage(openCodeReader)
	config["agent"], _ = json.Marshal(agents) // every part is valid JSON
	content, _ := json.Marshal(config)
	return rights{args: []string{"--agent", name}, env: []string{variable + "=" + string(content)}}, nil
}

// lookup returns the last value of a variable, which is the one that a program gets.
func lookup(environ []string, name string) string {
	for _, entry := range slices.Backward(environ) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}
