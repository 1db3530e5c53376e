package inject

import (
	"encoding/json"
	"hash/fnv"
	"maps"
	"strconv"
)

// Seen is what one session has been told. The zero Seen has been told nothing.
// It is a small value that can be copied, and saved as JSON.
type Seen struct {
	task string
	// lines and rules map a line's key and a rule's id to a hash of what was
	// sent. A rule's hash is empty while it is due to be repeated.
	lines map[string]string
	rules map[string]string
	// selection is the situation for which rules were last chosen.
	selection string
}

type savedSeen struct {
	Task      string            `json:"task,omitempty"`
	Lines     map[string]string `json:"lines,omitempty"`
	Rules     map[string]string `json:"rules,omitempty"`
	Selection string            `json:"selection,omitempty"`
}

// MarshalJSON implements [json.Marshaler].
func (s Seen) MarshalJSON() ([]byte, error) {
	return json.Marshal(savedSeen{s.task, s.lines, s.rules, s.selection})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Seen) UnmarshalJSON(data []byte) error {
	var saved savedSeen
	err := json.Unmarshal(data, &saved)
	*s = Seen{saved.Task, saved.Lines, saved.Rules, saved.Selection}
	return err
}

func hash(s string) string {
	h := fnv.New64a()
	_, _ = h.Write([]byte(s)) // it never fails
	return strconv.FormatUint(h.Sum64(), 36)
}

// after returns what the session has seen once it has been sent this much of p.
func (s Seen) after(p *page, sent draft) Seen {
	if sent.onlyBlockers() && s.selection == p.selection && !s.holdsOutdated(p) {
		return s
	}
	next := Seen{task: s.task, selection: p.selection, lines: map[string]string{}, rules: map[string]string{}}
	// A line that has gone is forgotten, so that it is sent if it comes back.
	for key, h := range s.lines {
		if p.has(key) {
			next.lines[key] = h
		}
	}
	for _, l := range sent.lines {
		if p.has(l.key) { // and not word of its removal
			next.lines[l.key] = l.hash
		}
	}
	maps.Copy(next.rules, s.rules)
	for _, r := range p.rules {
		if _, told := next.rules[r.key]; told && r.weight >= selected && s.selection != p.selection {
			next.rules[r.key] = ""
		}
	}
	for _, r := range sent.rules {
		next.rules[r.key] = r.hash
	}
	for _, id := range sent.revoked {
		delete(next.rules, id)
	}
	if sent.tooLong != "" {
		next.lines[tooLongKey] = sent.tooLong
	}
	return next
}

func (s Seen) holdsOutdated(p *page) bool {
	for key := range s.lines {
		if !p.has(key) {
			return true
		}
	}
	return false
}
