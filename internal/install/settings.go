package install

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/longhaul/longhaul/internal/text"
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

type mcpServer struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

// settings is a JSON file that may have comments. Edits leave the rest of it as it is, to the byte.
type settings struct {
	hujson.Value
	err error
}

func (t Target) editSettings(edit func(*settings)) func([]byte) ([]byte, error) {
	return func(file []byte) ([]byte, error) {
		if len(bytes.TrimSpace(file)) == 0 {
			if t.Remove {
				return file, nil
			}
			file = []byte("{\n}\n")
		}
		var s settings
		if s.Value, s.err = hujson.Parse(file); s.err == nil {
			edit(&s)
		}
		return s.Pack(), s.err
	}
}

// get reads the value at a JSON pointer, and reports whether there is one.
func get[T any](s *settings, pointer string) (value T, found bool) {
	v := s.Find(pointer)
	if v == nil {
		return value, false
	}
	plain := v.Clone()
	plain.Standardize()
	_ = json.Unmarshal(plain.Pack(), &value) // what has another shape is not ours, and the patch refuses it
	return value, true
}

func (s *settings) patch(op, pointer, value string) {
	if s.err == nil {
		indent := "\n" + strings.Repeat("  ", strings.Count(pointer, "/"))
		s.err = s.Patch(fmt.Appendf(nil, `[{"op": %q, "path": %q,%s"value": %s}]`, op, pointer, indent, value))
	}
}

// ensure adds an empty object or array where there is none.
func (s *settings) ensure(pointer, empty string) {
	if s.Find(pointer) == nil {
		s.patch("add", pointer, empty)
	}
}

func (s *settings) removeIfEmpty(pointer string) {
	if v := s.Find(pointer); v != nil && slices.Contains([]string{"{}", "[]"}, strings.Join(strings.Fields(hujson.Value{Value: v.Value}.String()), "")) {
		s.patch("remove", pointer, "null")
	}
}

// hooks keeps one hook of ours under each event, and everyone else's as they are.
func (t Target) hooks(host string, timeout int, events []event) func([]byte) ([]byte, error) {
	ours := func(g hookGroup) bool {
		return len(g.Hooks) == 1 && strings.Contains(g.Hooks[0].Command, " --root ") && strings.HasSuffix(g.Hooks[0].Command, " hook "+host) &&
			(strings.Contains(g.Hooks[0].Command, "longhaul") || strings.Contains(g.Hooks[0].Command, t.Bin))
	}
	return t.editSettings(func(s *settings) {
		for _, e := range events {
			want := hookGroup{e.matcher, []hook{{"command", text.ShellLine(t.Bin, "--root", t.Root, "hook", host), timeout}}}
			list := "/hooks/" + e.name
			groups, _ := get[[]hookGroup](s, list)
			switch i := slices.IndexFunc(groups, ours); {
			case t.Remove && i >= 0:
				s.patch("remove", fmt.Sprint(list, "/", i), "null")
				s.removeIfEmpty(list)
				s.removeIfEmpty("/hooks")
			case t.Remove:
			case i < 0:
				s.ensure("/hooks", "{}")
				s.ensure(list, "[]")
				s.patch("add", list+"/-", literal(want))
			case !reflect.DeepEqual(groups[i], want):
				s.patch("replace", fmt.Sprint(list, "/", i), literal(want))
			}
		}
	})
}

func (t Target) server(want mcpServer) func([]byte) ([]byte, error) {
	const pointer = "/mcpServers/longhaul"
	return t.editSettings(func(s *settings) {
		switch have, found := get[mcpServer](s, pointer); {
		case t.Remove && found:
			s.patch("remove", pointer, "null")
			s.removeIfEmpty("/mcpServers")
		case t.Remove || reflect.DeepEqual(have, want):
		case found: // other keys, such as env, are the user's
			s.patch("add", pointer+"/command", literal(want.Command))
			s.patch("add", pointer+"/args", literal(want.Args))
		default:
			s.ensure("/mcpServers", "{}")
			s.patch("add", pointer, literal(want))
		}
	})
}
