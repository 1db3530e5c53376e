package install

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// These comments are for people. A host may drop or move them when it saves the
// file, so our entry is found by its name.
const (
	blockStart = "# Added by longhaul install. Edits to this entry will be replaced."
	blockEnd   = "# End of what longhaul install added."
)

var ourComment = regexp.MustCompile(`(?:` + regexp.QuoteMeta(blockStart) + `|` + regexp.QuoteMeta(blockEnd) + `)[ \t]*\r?\n?`)

// A span is some whole lines of a file, as byte offsets.
type span struct{ from, to int }

// An installed describes where Longhaul's entry is in a TOML or YAML file.
type installed struct {
	// written holds the lines that install writes.
	written []span
	// inPlace is set if a new entry can be written where the first of those lines is.
	inPlace bool
	// additions holds the lines that the user or the host has added to the entry. An install keeps them. An
	// uninstall removes them too, because a host may fail to start with only part of an entry.
	additions []span
	// clash, if set, is a line that keeps an entry from being written.
	clash []byte
}

// block returns an edit that writes or removes Longhaul's entry in a TOML or YAML file. find locates the existing entry.
func (t Target) block(lines string, find func(file []byte) (installed, error)) edit {
	return func(file []byte) ([]byte, error) {
		old, err := find(file)
		if err != nil {
			return nil, err
		}
		outdated := slices.Clone(old.written)
		for _, at := range ourComment.FindAllIndex(file, -1) {
			outdated = append(outdated, span{at[0], at[1]})
		}
		if t.Remove {
			return without(file, slices.Concat(outdated, old.additions), span{0, len(file)}), nil
		}
		if old.clash != nil {
			return nil, fmt.Errorf("the line %#q is in the way of Longhaul's entry; change or remove it", bytes.TrimSpace(old.clash))
		}
		at := len(file)
		if old.inPlace {
			at = old.written[0].from
		}
		ours := strings.ReplaceAll(blockStart+"\n"+lines+"\n"+blockEnd+"\n", "\n", lineEnding(file))
		return slices.Concat(endLine(without(file, outdated, span{0, at})), []byte(ours), without(file, outdated, span{at, len(file)})), nil
	}
}

// without returns a part of a file, less the spans in gone.
func without(file []byte, gone []span, part span) (rest []byte) {
	for _, s := range slices.SortedFunc(slices.Values(gone), func(a, b span) int { return cmp.Compare(a.from, b.from) }) {
		if s.from < part.to && s.to > part.from {
			rest = append(rest, file[part.from:max(part.from, s.from)]...)
			part.from = min(s.to, part.to)
		}
	}
	return append(rest, file[part.from:part.to]...)
}

// trimmed returns s without the blank lines and comments at its end, which
// belong to what follows.
func (s span) trimmed(file []byte) span {
	for {
		content := bytes.TrimRight(file[s.from:s.to], "\r\n")
		last := bytes.LastIndexAny(content, "\r\n") + 1
		line := bytes.TrimSpace(content[last:])
		if last == 0 || len(line) > 0 && line[0] != '#' {
			end := s.from + len(content)
			return span{s.from, end + len(firstLineBreak.Find(file[end:s.to]))}
		}
		s.to = s.from + last
	}
}

var firstLineBreak = regexp.MustCompile(`^\r?\n?`)

func lineEnding(file []byte) string {
	if bytes.Contains(file, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

func endLine(file []byte) []byte {
	if len(file) == 0 || bytes.ContainsAny(file[len(file)-1:], "\r\n") {
		return file
	}
	return slices.Concat(file, []byte(lineEnding(file)))
}
