package inject

import (
	"cmp"
	"encoding/json"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A draft holds the lines that should go into one block, before they are fitted to its budget.
type draft struct {
	head     string
	blockers []string
	lines    []line
	rules    []line
	// revoked names rules that the session was told and that are now off.
	revoked []string
	// tooLong is a hash of what could not fit even in an otherwise empty block.
	tooLong string
}

const (
	tooLongKey = "too long"
	notePrefix = "note "
)

func (d draft) onlyBlockers() bool {
	return len(d.lines)+len(d.rules)+len(d.revoked) == 0 && d.tooLong == ""
}

// due returns the lines and rules that a session has not seen. A transient block gets every line, but only the
// selected rules.
func (p *page) due(seen Seen, transient bool) draft {
	d := draft{head: p.head, blockers: p.blockers, tooLong: seen.lines[tooLongKey]}
	current := 0
	for _, l := range p.lines {
		h, wasSent := seen.lines[l.key]
		if wasSent {
			current++
		}
		if h != l.hash {
			d.lines = append(d.lines, l)
		}
	}
	if current < len(seen.lines) && !p.finished {
		d.lines = append(d.lines, p.removedNotes(seen)...)
	}
	known := 0
	for _, r := range p.rules {
		h, wasSent := seen.rules[r.key]
		if wasSent {
			known++
		}
		if r.weight >= selected && seen.selection != p.selection || h != r.hash && !transient {
			d.rules = append(d.rules, r)
		}
	}
	if known < len(seen.rules) && !p.finished {
		for id := range seen.rules {
			if !slices.ContainsFunc(p.rules, func(r line) bool { return r.key == id }) {
				d.revoked = append(d.revoked, id)
			}
		}
		const perTurn = 20
		slices.Sort(d.revoked)
		d.revoked = d.revoked[:min(len(d.revoked), perTurn)]
	}
	return d
}

// removedNotes returns a line for each note that the session was sent and that has since been removed.
func (p *page) removedNotes(seen Seen) (lines []line) {
	for _, key := range slices.Sorted(maps.Keys(seen.lines)) {
		if id, wasNote := strings.CutPrefix(key, notePrefix); wasNote && !p.has(key) {
			lines = append(lines, line{key: key, text: "- Note " + id + " is removed", tier: noteTier})
		}
	}
	return lines
}

const (
	rulesPrefix   = "- Rules: "
	ruleSeparator = " | "
	// omissionRoom holds the longest line that omissions can return.
	omissionRoom = len("\n- Omitted for space: 999 lines, 9999 rules")
)

// fit returns the block in at most budget bytes, and the part of the draft that went into it.
func (d draft) fit(budget int) (string, draft) {
	announced := d.tooLong
	d.tooLong = ""
	if block := d.String(); len(block) <= budget {
		return block, d
	}
	sent := draft{head: d.head}
	whole := budget - omissionRoom - len(d.head)
	room, lines, rules := whole, 0, 0
	var neverFit []string
	take := func(size int, count *int, hash string) bool {
		if size <= room {
			room -= size
			return true
		}
		*count++
		if size > whole && hash != "" {
			neverFit = append(neverFit, hash)
		}
		return false
	}
	for _, b := range d.blockers {
		if take(1+len(b), &lines, "") {
			sent.blockers = append(sent.blockers, b)
		}
	}
	takeLines := func(of tier) {
		for _, l := range d.lines {
			if l.tier == of && take(1+len(l.text), &lines, l.hash) {
				sent.lines = append(sent.lines, l)
			}
		}
	}
	takeLines(stepTier)
	takeLines(noteTier)
	if len(d.revoked) > 0 && take(1+len(d.revokedLine()), &lines, "") {
		sent.revoked = d.revoked
	}
	for _, r := range slices.SortedStableFunc(slices.Values(d.rules), func(a, b line) int { return cmp.Compare(b.weight, a.weight) }) {
		size := len(ruleSeparator) + len(r.text)
		if len(sent.rules) == 0 {
			size = 1 + len(rulesPrefix) + len(r.text)
		}
		if take(size, &rules, r.hash) {
			sent.rules = append(sent.rules, r)
		}
	}
	takeLines(backgroundTier)

	block := sent.String()
	// Lines that can never fit are reported once, not on every turn.
	if len(neverFit) == lines+rules {
		sent.tooLong = hash(strconv.Itoa(budget) + strings.Join(neverFit, ""))
		if sent.tooLong == announced {
			return text.Head(block, budget), sent
		}
	}
	if counted := block + omissions(lines, rules); len(counted) <= budget {
		return counted, sent
	}
	return text.Head(block, budget), sent
}

func omissions(lines, rules int) string {
	var counts []string
	if lines > 0 {
		counts = append(counts, text.Count(lines, "line"))
	}
	if rules > 0 {
		counts = append(counts, text.Count(rules, "rule"))
	}
	return "\n- Omitted for space: " + strings.Join(counts, ", ")
}

func (d draft) revokedLine() string { return "- No longer in force: " + strings.Join(d.revoked, ", ") }

func (d draft) String() string {
	if len(d.blockers) == 0 && d.onlyBlockers() {
		return d.head
	}
	out := append([]string{d.head}, d.blockers...)
	add := func(of tier) {
		for _, l := range d.lines {
			if l.tier == of {
				out = append(out, l.text)
			}
		}
	}
	add(stepTier)
	add(noteTier)
	if len(d.revoked) > 0 {
		out = append(out, d.revokedLine())
	}
	if len(d.rules) > 0 {
		texts := make([]string, len(d.rules))
		for i, r := range d.rules {
			texts[i] = r.text
		}
		out = append(out, rulesPrefix+strings.Join(texts, ruleSeparator))
	}
	add(backgroundTier)
	return strings.Join(out, "\n")
}

// Seen is what one session has been sent. The zero Seen has been sent nothing. It is a small value that can be
// copied, and saved as JSON.
type Seen struct {
	task string
	// lines and rules map a line's key and a rule's id to a hash of what was
	// sent. A rule's hash is empty while it is due to be repeated.
	lines map[string]string
	rules map[string]string
	// selection identifies the situation for which rules were last selected.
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

// after returns the new Seen once the part of p that is in sent has gone to the session.
func (s Seen) after(p *page, sent draft) Seen {
	if sent.onlyBlockers() && s.selection == p.selection && !s.hasRemovedLines(p) {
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
		if p.has(l.key) { // a notice that a line was removed is not remembered
			next.lines[l.key] = l.hash
		}
	}
	maps.Copy(next.rules, s.rules)
	for _, r := range p.rules {
		if _, wasSent := next.rules[r.key]; wasSent && r.weight >= selected && s.selection != p.selection {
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

func (s Seen) hasRemovedLines(p *page) bool {
	for key := range s.lines {
		if !p.has(key) {
			return true
		}
	}
	return false
}
