package install

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const codexApproval = "default_tools_approval_mode"

func (s *Steps) codex(t Target, dir string) {
	s.edit(filepath.Join(dir, "hooks.json"),
		t.hooks("codex", 10, event{"SessionStart", ""}, event{"UserPromptSubmit", ""}, event{"PreToolUse", "Bash"},
			event{"PostToolUse", "apply_patch|update_plan|" + ourTools}, event{"PostCompact", ""}),
		t.granting(func(t Target) edit { return t.hooks("codex", 10, event{"Stop", ""}) }))
	s.edit(filepath.Join(dir, "config.toml"), inTOML(t.listedInTOML(t.worktrees(), "sandbox_workspace_write", "writable_roots")),
		inTOML(t.codexServer))
	s.advise(t, true, "Checks get the variables that env_vars names in config.toml, which now has those of this shell.\n"+
		"Start Codex again, and trust the hooks with /hooks: it skips them until then.")
}

func (t Target) codexServer(file []byte) ([]byte, error) {
	var old struct {
		Servers struct {
			Ours struct {
				EnvVars []string `toml:"env_vars"`
			} `toml:"longhaul"`
		} `toml:"mcp_servers"`
	}
	keys := []string{"command", "args", "tool_timeout_sec"}
	lines := []string{
		"[mcp_servers.longhaul]", "command = " + literal(t.Bin), "args = " + literal(t.serverArgs(noContext, callLimit)),
		"tool_timeout_sec = " + toolTimeout,
	}
	if toml.Unmarshal(file, &old) == nil { // a list that holds anything but names is left as the user wrote it
		keys, lines = append(keys, "env_vars"), append(lines, "env_vars = "+literal(variablesToPass(old.Servers.Ours.EnvVars)))
	}
	if t.Unattended || t.Before.Unattended {
		keys = append(keys, codexApproval)
	}
	if t.Unattended {
		lines = append(lines, codexApproval+` = "approve"`)
	}
	return t.block(strings.Join(lines, "\n"), func(file []byte) (installed, error) { return findServer(file, keys) })(file)
}

// usualVariables are worth passing even if this shell lacks them.
const usualVariables = `LONGHAUL_CHILD LONGHAUL_TASK LONGHAUL_PROFILE LONGHAUL_STORE LONGHAUL_MACHINE LONGHAUL_REMOTE LONGHAUL_ALLOW_WORKDIR
	CI SSH_AUTH_SOCK XDG_CACHE_HOME XDG_CONFIG_HOME HTTP_PROXY HTTPS_PROXY NO_PROXY SSL_CERT_FILE DATABASE_URL
	GOROOT GOPATH GOFLAGS GOCACHE GOMODCACHE GOPROXY GOPRIVATE GOTOOLCHAIN CGO_ENABLED CC CXX JAVA_HOME
	NODE_ENV NODE_OPTIONS NODE_PATH VIRTUAL_ENV PYTHONPATH CONDA_PREFIX CARGO_HOME RUSTUP_HOME RUSTFLAGS`

var (
	variableName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
	// ofOneShell matches the variables that describe one shell, and would be wrong in another process.
	ofOneShell = regexp.MustCompile(`^(PWD|OLDPWD|SHLVL|CODEX_.*)$`)
)

// variablesToPass returns the names for env_vars. Codex gives a server only a few variables besides those
// that are named there.
func variablesToPass(named []string) []string {
	names := slices.Concat(named, strings.Fields(usualVariables))
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); variableName.MatchString(name) && !ofOneShell.MatchString(name) {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
