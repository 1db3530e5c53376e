// Package patchsum digests a unified diff in a way that survives a clean rebase.
//
// The digest is a sum. It adds a hash for each pair of adjacent lines that the change makes, and subtracts one for each
// pair that it breaks. Git merges two edits only if a line lies between them, so a clean rebase keeps those pairs, wherever
// the lines end up and however the diff aligns them. Added and removed paths, modes and binary content count too. The path of
// a file that is only edited does not, since the base may rename it.
//
// The digest detects accidental changes. It is no defence against someone who sets out to match it.
package patchsum

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Of returns the digest of a patch, which must have at least one line of context. That of an empty patch is zero.
func Of(patch string) uint64 { return parse(patch).total }

// Within reports whether sum is the digest of the whole patch, or of up to four of its files or edits. A change loses
// such a part when it is rebased onto a base that has made some of the same edits.
func Within(sum uint64, patch string) bool {
	p := parse(patch)
	parts := slices.Compact(slices.Sorted(slices.Values(append(p.parts, 0, p.total))))
	const maxToPair = 1000
	halves := map[uint64]bool{}
	for i, part := range parts {
		halves[part] = true
		if len(parts) <= maxToPair {
			for _, other := range parts[:i] {
				halves[part+other] = true
			}
		}
	}
	for half := range halves {
		if sum != 2*half && halves[sum-half] {
			return true
		}
	}
	return sum == 0
}

type parser struct {
	lines []string
	total uint64
	// parts holds the digest of each file, and of each run of changed lines.
	parts []uint64
}

var hunkHeader = regexp.MustCompile(`^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@`)

func parse(patch string) parser {
	p := parser{lines: slices.Collect(strings.Lines(patch))}
	var path, blobs string
	var beforeFile uint64
	for len(p.lines) > 0 {
		line := strings.TrimSuffix(p.next(), "\n")
		var rest string
		is := func(lead string) (found bool) {
			rest, found = strings.CutPrefix(line, lead)
			return found
		}
		switch {
		case is("diff --git "):
			p.parts, beforeFile = append(p.parts, p.total-beforeFile), p.total
			// The path is used only if both names are the same.
			_, path, _ = strings.Cut(unquote(strings.TrimPrefix(rest[len(rest)/2:], " ")), "/")
		case is("new file mode "):
			p.total += hash("path", path) + hash("mode", rest)
		case is("deleted file mode "):
			p.total -= hash("path", path) + hash("mode", rest)
		case is("rename to "):
			p.total += hash("path", unquote(rest))
		case is("rename from "):
			p.total -= hash("path", unquote(rest))
		case is("new mode "):
			p.total += hash("mode", rest)
		case is("old mode "):
			p.total -= hash("mode", rest)
		case is("index "):
			blobs = rest
		case is("Binary files "):
			before, after, _ := strings.Cut(blobs, "..")
			// Use only the first digits, because how far git shortens an id depends on the size of the repository.
			p.total += hash("blob", fmt.Sprintf("%.7s", after)) - hash("blob", fmt.Sprintf("%.7s", before))
		case hunkHeader.MatchString(line):
			counts := hunkHeader.FindStringSubmatch(line)
			p.readHunk(lineCount(counts[1]), lineCount(counts[2]))
		}
	}
	p.parts = append(p.parts, p.total-beforeFile)
	return p
}

// next returns a line with its ending, unless git says that the file has none there.
func (p *parser) next() string {
	line := p.lines[0]
	p.lines = p.lines[1:]
	if len(p.lines) > 0 && strings.HasPrefix(p.lines[0], `\`) {
		p.lines = p.lines[1:]
		return strings.TrimSuffix(line, "\n")
	}
	return line
}

// readHunk adds one hunk to the digest. It uses the empty string for the line before the hunk and for the line after
// it.
func (p *parser) readHunk(oldLines, newLines int) {
	var lastOld, lastNew string
	var edit uint64
	unchanged := func(content string) {
		if lastOld != lastNew {
			edit += hash(lastNew, content) - hash(lastOld, content)
		}
		if edit != 0 {
			p.parts, p.total = append(p.parts, edit), p.total+edit
		}
		lastOld, lastNew, edit = content, content, 0
	}
	for (oldLines > 0 || newLines > 0) && len(p.lines) > 0 {
		switch line := p.next(); {
		case strings.HasPrefix(line, "-"):
			edit -= hash(lastOld, line[1:])
			lastOld = line[1:]
			oldLines--
		case strings.HasPrefix(line, "+"):
			edit += hash(lastNew, line[1:])
			lastNew = line[1:]
			newLines--
		default:
			unchanged(strings.TrimPrefix(line, " "))
			oldLines--
			newLines--
		}
	}
	unchanged("")
}

// lineCount reads a number in a hunk's header, which leaves out a 1.
func lineCount(digits string) int {
	n, err := strconv.Atoi(digits)
	if err != nil {
		return 1
	}
	return n
}

func unquote(name string) string {
	unquoted, err := strconv.Unquote(name)
	if err != nil || name[0] != '"' {
		return name
	}
	return unquoted
}

func hash(first, second string) uint64 {
	sum := sha256.Sum256([]byte(first + "\x00" + second))
	return binary.BigEndian.Uint64(sum[:])
}
