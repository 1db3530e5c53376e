package install

import (
	"bytes"
	"os"
	"path/filepath"
)

// hooksPackage runs Claude Code's hooks in DeepSeek Harness. Older releases come
// without it, and do not start if a patch names it.
const hooksPackage = "@deepseek-ai/dsh-hooks-claude-code"

// dsh plans the changes for DeepSeek Harness. It runs hooks in its sandbox, where they cannot store
// anything between calls. So tool results carry the context, and there is no stop hook, which could not
// remember whether it had already asked for another round.
func (s *Steps) dsh(t Target, dir string) {
	hooksFile := filepath.Join(dir, "longhaul-hooks.json")
	// Editing an empty file cannot fail.
	hooks, _ := t.hooks("dsh", 10, event{"SessionStart", ""}, event{"UserPromptSubmit", ""}, event{"PreToolUse", "bash|pwsh"})(nil)
	s.own(t, hooksFile, hooks)
	const insert = "- insert:"
	args := t.serverArgs(callLimit)
	if t.Watch {
		args = append(args, "--watch="+filepath.Join(dir, "sessions")) // the server is not given DSH_HOME
	}
	server := pluginEntry(serverPlugin, "@deepseek-ai/dsh-mcp-client",
		"serverName: longhaul, transport: stdio, command: "+literal(t.Bin)+", args: "+literal(args)+", toolCallTimeoutMs: "+toolTimeout+"000")
	hooksEntry := pluginEntry(hooksPlugin, hooksPackage, "configPath: "+literal(hooksFile))

	// The patch in the home directory applies to every profile, so it may name only packages that all profiles have.
	profiles := filepath.Join(dir, "profiles")
	everywhere := hasHooksPackage(profiles)
	if everywhere {
		server += hooksEntry
	}
	s.edit(filepath.Join(dir, patchFile), inYAMLList(t.block(insert+server, findPlugins)))
	somewhere := everywhere
	entries, _ := os.ReadDir(profiles) // there are none until it has run
	for _, entry := range entries {
		profile := filepath.Join(profiles, entry.Name())
		if info, err := os.Stat(profile); err != nil || !info.IsDir() || entry.Name() == "node_modules" {
			continue
		}
		wanted := !t.Remove && !everywhere && hasHooksPackage(profile)
		old, _ := os.ReadFile(filepath.Join(profile, patchFile)) // it may have none
		if wanted || bytes.Contains(old, []byte(hooksPlugin)) || t.Remove && bytes.Contains(old, []byte(serverPlugin)) {
			inProfile := Target{Remove: !wanted}
			s.edit(filepath.Join(profile, patchFile), inYAMLList(inProfile.block(insert+hooksEntry, findPlugins)))
		}
		somewhere = somewhere || wanted
	}
	s.Advice = "Its sandbox lets the model edit only the directory that it starts in. " +
		"Give tasks a workdir and no base, or start it in a task's work tree.\n"
	if t.Unattended {
		s.Advice += "Unattended: it asks nobody before it calls a tool, so there is nothing to grant, and it cannot have a stop hook.\n"
	}
	s.Advice += "Start DeepSeek Harness again to load it.\n"
	if !somewhere {
		s.Advice += "It has no " + hooksPackage + " in " + profiles + ", so it gets the task's context with tool results only.\n" +
			"For hooks too, add that package or move to a release that has it, start the harness once, and install again.\n"
	}
}

const patchFile = "cordis.patch.yml"

// pluginEntry returns an item for a patch's insert, with a line break ahead of it.
func pluginEntry(id, pkg, config string) string {
	return "\n    - id: " + id + "\n      name: '" + pkg + "'\n      config: {" + config + "}"
}

// hasHooksPackage reports whether the hooks package is installed in dir, which is either the directory of
// all profiles or that of one.
func hasHooksPackage(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "node_modules", hooksPackage, "package.json"))
	return err == nil
}
