package testoutput

import (
	"bytes"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/lazy"
)

var (
	// noTests matches a line which says that a run, or a part of it, had no test or skipped them all.
	noTests = lazy.Regexp(strings.Join([]string{
		`^\?\s+\S+\s+\[no test files\]$|^\S+\s+coverage: 0\.0% of`,                              // go
		`^[= ]*(no tests ran|(\d+ (skipped|deselected|warnings?),? )+in \d)|^s+ +\[100%\]$`,     // pytest
		`^No tests found|^No test files found|^Tests:?\s+(no tests|0 total|\d+ (skipped|todo))`, // Jest and Vitest
		`^test result: ok\. 0 passed`, // cargo
		`^0 passing\b`,                // Mocha
	}, "|"))
	// someTests matches a line which says that a test passed or failed, or could not be built.
	someTests = lazy.Regexp(strings.Join([]string{
		`\b[1-9]\d* (x?passed|x?failed|passing|failing)\b`,
		`^FAIL\s+\S+\s+([\d.]+s|\[)|^--- FAIL`, // go
		`^s*[.xXFE][.sxXFE]* +\[ *\d+%\]$`,     // pytest, which with -qq prints no totals
		`^(#|ℹ) fail [1-9]`,                    // node --test
	}, "|"))
	// notATotal matches a line whose numbers count no tests: the title of a skipped test, or the files that passed.
	notATotal = lazy.Regexp(`^(○|✎|↓|﹣|-|# Subtest:) |# SKIP|^Test (Suites:|Files)\s+(\d+ skipped, )?\d+ passed`)
)

// A verdict is what output says about whether tests ran. Of two verdicts, the greater one holds.
type verdict int

const (
	unknown verdict = iota
	ranNone
	ranSome
)

func ranIf(some bool) verdict {
	if some {
		return ranSome
	}
	return ranNone
}

// maxTracked bounds the names of unfinished tests that are kept. A run with more is taken to have run one.
const maxTracked = 20000

// A testCount follows one stream. Three runners have totals that count a test which did not run, and so need a state of their own.
type testCount struct {
	verdict  verdict
	gotest   goTest
	unittest unittest
	node     nodeTest
}

var countWords = []string{
	"ok", "test", "Test", "pass", "fail", "PASS", "FAIL", "SKIP", "=== RUN", "Benchmark", "OK", "skipped", "deselected", "coverage: ",
	"%]", "1..", "✔", "▶", "\n.", "\ns",
}

// mayChange saves most output the regular expressions.
func (c *testCount) mayChange(p []byte) bool {
	if c.verdict == ranSome || len(p) == 0 {
		return false
	}
	return p[0] == '.' || p[0] == 's' || slices.ContainsFunc(countWords, func(word string) bool { return bytes.Contains(p, []byte(word)) })
}

// scan takes a trimmed line, and the package that go test -json gave with it, if any.
func (c *testCount) scan(line, goPackage string) {
	c.verdict = max(c.verdict, c.gotest.scan(line, goPackage), c.unittest.scan(line), c.node.scan(line))
	switch {
	case someTests().MatchString(line) && !notATotal().MatchString(line):
		c.verdict = ranSome
	case noTests().MatchString(line):
		c.verdict = max(c.verdict, ranNone)
	}
}

// RanNoTests ends the streams of one command, and reports whether they say that it ran no test,
// because it found none or skipped them all. It is false for a command that is no test runner known here.
func RanNoTests(streams ...*Scanner) bool {
	all := unknown
	for _, s := range streams {
		s.Reading()
		all = max(all, s.count.verdict, s.count.gotest.end(), s.count.unittest.end())
	}
	return all == ranNone
}
