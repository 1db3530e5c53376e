package install

import (
	"slices"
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

// findHook returns the index of the group that has Longhaul's hook, and the hook's index in that group. It
// also finds a hook that was installed for another binary or pool.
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

// hooks returns an edit that adds or removes Longhaul's hook for each event. Other hooks stay as they are.
func (t Target) hooks(host string, timeout int, events ...event) edit {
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

// A member is a key with its value as JSON.
type member struct{ name, value string }

// server returns an edit that adds or removes Longhaul's entry in a list of MCP servers. An install keeps
// any other keys of the entry, such as env.
func (t Target) server(list string, members ...member) edit {
	return t.editJSON(func(root node) error {
		if t.Remove {
			root.removePath(list, "longhaul")
			return nil
		}
		ours, err := root.ensurePath(list, "longhaul")
		for _, m := range members {
			if err == nil && (m.name != "timeout" || ours.index(m.name) < 0) { // a timeout is the user's to change
				ours.set(m.name, m.value)
			}
		}
		return err
	})
}

// setting returns an edit that sets or removes the value at a path of keys.
func (t Target) setting(value string, path ...string) edit {
	return t.editJSON(func(root node) error {
		if t.Remove {
			root.removePath(path...)
			return nil
		}
		parent, err := root.ensurePath(path[:len(path)-1]...)
		if err == nil {
			parent.set(path[len(path)-1], value)
		}
		return err
	})
}

// listed returns an edit that adds or removes an item in the list at object.key.
func (t Target) listed(item, object, key string) edit {
	return t.editJSON(func(root node) error {
		list := root.get(object).get(key)
		at := slices.Index(decode[[]string](list), item)
		switch {
		case t.Remove && at >= 0:
			list.remove(at)
			root.get(object).removeIfEmpty(key)
			root.removeIfEmpty(object)
		case !t.Remove && at < 0:
			parent, err := root.ensure(object, "{}")
			if err == nil {
				list, err = parent.ensure(key, "[]")
			}
			if err != nil {
				return err
			}
			list.add("", literal(item))
		}
		return nil
	})
}

// spelledOut turns OpenCode's short form of a permission, such as "ask", into the one that takes patterns.
func (t Target) spelledOut(path ...string) edit {
	return t.editJSON(func(parent node) error {
		for _, name := range path[:len(path)-1] {
			parent = parent.get(name)
		}
		if short := decode[string](parent.get(path[len(path)-1])); short != "" && !t.Remove {
			parent.set(path[len(path)-1], `{"*":`+literal(short)+`}`)
		}
		return nil
	})
}
