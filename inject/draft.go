package inject

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A draft is what is due in one block.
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

// due returns what a session has not seen. A transient block has all but the
// rules that are not selected.
func (p *page) due(seen Seen, transient bool) draft {
	d := draft{head: p.head, blockers: p.blockers, tooLong: seen.lines[tooLongKey]}
	current := 0
	for _, l := range p.lines {
		h, told := seen.lines[l.key]
		if told {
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
		h, told := seen.rules[r.key]
		if told {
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

// removedNotes has a line for each note that a session was told, and that has gone since.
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

// fit returns the block, and the part of the draft that went into it.
func (d draft) fit(budget int) (string, draft) {
	announced := d.tooLong
	d.tooLong = ""
	if block := d.String(); len(block) <= budget {
		return block, d
	}
	sent := draft{head: d.head}
	whole := budget - omissionRoom - len(d.head)
	room, lines, rules := whole, 0, 0
	var hopeless []string
	take := func(size int, count *int, hash string) bool {
		if size <= room {
			room -= size
			return true
		}
		*count++
		if size > whole && hash != "" {
			hopeless = append(hopeless, hash)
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
	// What can never fit is owned up to once, not on every turn.
	if len(hopeless) == lines+rules {
		sent.tooLong = hash(strconv.Itoa(budget) + strings.Join(hopeless, ""))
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
