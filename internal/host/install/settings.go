package install

import (
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

type event struct{ name, matcher string }

type hookGroup struct {
	Matcher string `json:"matcher,omitempty"`
	Hooks   []hook `json:"hooks"`
}

type hook struct {
	Type    string `json:"type"`
	Command string `json:"command"`
	Timeout int    `json:"timeout"`
}

// findHook returns the group and the place in it of our hook, from whichever binary and pool.
func (t Target) findHook(groups node, host string) (group, place int, found bool) {
	for group := range groups.len() {
		hooks := groups.at(group).get("hooks")
		for place := range hooks.len() {
			program, rest, _ := strings.Cut(decode[string](hooks.at(place).get("command")), " --root ")
			if strings.HasSuffix(rest, " hook "+host) && (strings.Contains(program, "longhaul") || program == text.ShellLine(t.Bin)) {
				return group, place, true
			}
		}
	}
	return 0, 0, false
}

// hooks keeps one hook of ours under each event, and everyone else's as they are.
func (t Target) hooks(host string, timeout int, events []event) edit {
	return t.editJSON(func(root node) error {
		for _, e := range events {
			if t.Remove {
				t.removeHook(root, host, e)
			} else if err := t.addHook(root, host, e, timeout); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t Target) addHook(root node, host string, e event, timeout int) error {
	events, err := root.ensure("hooks", "{}")
	if err != nil {
		return err
	}
	groups, err := events.ensure(e.name, "[]")
	if err != nil {
		return err
	}
	command := text.ShellLine(t.Bin, "--root", t.Root, "hook", host)
	group, place, found := t.findHook(groups, host)
	if !found {
		groups.add("", literal(hookGroup{e.matcher, []hook{{"command", command, timeout}}}))
		return nil
	}
	hooks := groups.at(group).get("hooks")
	hooks.at(place).set("command", literal(command)) // other keys, such as timeout, are the user's
	if hooks.len() == 1 && e.matcher != "" {
		groups.at(group).set("matcher", literal(e.matcher))
	}
	return nil
}

func (t Target) removeHook(root node, host string, e event) {
	events := root.get("hooks")
	groups := events.get(e.name)
	for group, place, found := t.findHook(groups, host); found; group, place, found = t.findHook(groups, host) {
		if hooks := groups.at(group).get("hooks"); hooks.len() > 1 {
			hooks.remove(place)
			continue
		}
		groups.remove(group)
		if groups.len() == 0 {
			events.removeIfEmpty(e.name)
			root.removeIfEmpty("hooks")
			return
		}
	}
}

// server keeps our entry among the MCP servers. Its other keys, such as env, are the user's.
func (t Target) server() edit {
	const list, name = "mcpServers", "longhaul"
	return t.editJSON(func(root node) error {
		if t.Remove {
			if servers := root.get(list); servers.index(name) >= 0 {
				servers.remove(servers.index(name))
				root.removeIfEmpty(list)
			}
			return nil
		}
		servers, err := root.ensure(list, "{}")
		if err != nil {
			return err
		}
		ours, err := servers.ensure(name, "{}")
		if err == nil {
			ours.set("command", literal(t.Bin))
			ours.set("args", literal(t.mcpArgs()))
		}
		return err
	})
}
