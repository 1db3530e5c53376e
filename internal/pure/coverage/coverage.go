// Package coverage finds the coverage figure in the output of test tools.
package coverage

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
)

// A Reading is the figure that one command reported.
type Reading struct {
	Percent float64
	// LowestOf is the number of Go packages that Percent is the lowest of, or
	// zero if the output had a figure for the whole.
	LowestOf int
}

const number = `(\d+(?:\.\d+)?)`

var (
	colour = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`)
	// totals match the lines that speak for a whole run.
	totals = []*regexp.Regexp{
		// cargo llvm-cov: regions, functions, then lines.
		regexp.MustCompile(`^TOTAL(?:\s+\d+\s+\d+\s+(?:[\d.]+%|-)){2}\s+\d+\s+\d+\s+` + number + `%`),
		// pytest-cov and coverage.py.
		regexp.MustCompile(`^TOTAL\b[^%]*?` + number + `\s?%`),
		regexp.MustCompile(`Total coverage: ` + number + `%`),
		// go tool cover -func.
		regexp.MustCompile(`^total:\s+\(statements\)\s+` + number + `%`),
		// Jest and Vitest: the table, and text-summary. Both give statements.
		regexp.MustCompile(`^All files\s*\|\s*` + number + `\s*\|`),
		regexp.MustCompile(`^Statements\s*:\s*` + number + `%`),
		// cargo tarpaulin.
		regexp.MustCompile(`(?:^|\s)` + number + `% coverage, \d+/\d+ lines covered`),
	}
	goPackage = regexp.MustCompile(`(?:^|\s)coverage: ` + number + `%`)
	goSummary = regexp.MustCompile(`^(?:ok|FAIL)\s+\S+\s|^\S+\s+coverage: `)
)

// maxLine is longer than any line that holds a total.
const maxLine = 1024

// A Scanner is an [io.Writer] that reads a stream of any length in bounded
// memory. It is not safe for concurrent use.
type Scanner struct {
	line     []byte // the unfinished last line
	total    *float64
	lowest   *float64
	packages int
}

// Write never fails.
func (s *Scanner) Write(p []byte) (int, error) {
	written := len(p)
	first := bytes.IndexByte(p, '\n')
	if first < 0 {
		s.hold(p)
		return written, nil
	}
	s.hold(p[:first])
	s.scan(s.line)
	last := bytes.LastIndexByte(p, '\n')
	if whole := p[first:last]; mayHoldFigure(whole) {
		for line := range bytes.SplitSeq(whole, []byte("\n")) {
			s.scan(line[:min(len(line), maxLine)])
		}
	}
	s.line = s.line[:0]
	s.hold(p[last+1:])
	return written, nil
}

func (s *Scanner) hold(p []byte) {
	s.line = append(s.line, p[:min(len(p), maxLine-len(s.line))]...)
}

// mayHoldFigure spares most output the regular expressions.
func mayHoldFigure(p []byte) bool {
	has := func(word string) bool { return bytes.Contains(p, []byte(word)) }
	return has("All files") || has("%") && (has("TOTAL") || has("coverage") || has("tatements"))
}

func (s *Scanner) scan(line []byte) {
	if !mayHoldFigure(line) {
		return
	}
	line = bytes.TrimSpace(colour.ReplaceAll(line, nil))
	for _, total := range totals {
		if percent, ok := find(total, line); ok {
			// pytest-cov follows its rounded TOTAL with the exact figure.
			refines := s.total != nil && bytes.Contains(line, []byte("Total coverage")) && math.Abs(percent-*s.total) < 1
			if s.total == nil || percent < *s.total || refines {
				s.total = &percent
			}
			return
		}
	}
	if percent, ok := find(goPackage, line); ok {
		// With -v a package reports twice; only its summary line names it.
		if goSummary.Match(line) {
			s.packages++
		}
		if s.lowest == nil || percent < *s.lowest {
			s.lowest = &percent
		}
	}
}

func find(re *regexp.Regexp, line []byte) (float64, bool) {
	match := re.FindSubmatch(line)
	if match == nil {
		return 0, false
	}
	percent, err := strconv.ParseFloat(string(match[1]), 64)
	return percent, err == nil && percent <= 100
}

// Reading ends the stream and returns its lowest total, or else the lowest
// figure of any Go package.
func (s *Scanner) Reading() (Reading, bool) {
	s.scan(s.line)
	s.line = nil
	switch {
	case s.total != nil:
		return Reading{Percent: *s.total}, true
	case s.lowest == nil:
		return Reading{}, false
	}
	return Reading{Percent: *s.lowest, LowestOf: max(1, s.packages)}, true
}
