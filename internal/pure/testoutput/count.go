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
		`\[no tests to run\]$|^\?\s+\S+\s+\[no test files\]$|^testing: warning: no tests to run|^\S+\s+coverage: 0\.0% of`, // go
		`^Ran 0 tests in `, // unittest
		`^[= ]*(no tests ran|(\d+ (skipped|deselected|warnings?),? )+in \d)`,            // pytest
		`^No tests found|^No test files found|^Tests:?\s+(no tests|\d+ (skipped|todo))`, // Jest and Vitest
		`^(#|ℹ) pass 0$`,              // node --test
		`^test result: ok\. 0 passed`, // cargo
		`^0 passing\b`,                // Mocha
	}, "|"))
	// someTests matches a line which says that a test passed or failed, or could not be built.
	someTests = lazy.Regexp(`^(ok|FAIL)\s+\S+\s+(\(cached\)|[\d.]+s|\[)|^--- (PASS|FAIL)|^Ran [1-9]|\b[1-9]\d* (passed|failed|passing|failing)\b|^(#|ℹ) (pass|fail) [1-9]`)
)

// mayCountTests saves most output the regular expressions.
func (s *Scanner) mayCountTests(p []byte) bool {
	return !s.sawTests && slices.ContainsFunc([]string{"ok ", "test", "Test", "pass", "fail", "PASS", "FAIL", "skipped", "deselected", "coverage: "},
		func(word string) bool { return bytes.Contains(p, []byte(word)) })
}

func (s *Scanner) scanCount(line []byte) {
	switch {
	case someTests().Match(line) && !bytes.HasSuffix(line, []byte("[no tests to run]")):
		s.sawTests = true
	case noTests().Match(line):
		s.sawNoTests = true
	}
}

// RanNoTests ends the streams of one command, and reports whether they say that
// it ran no test. It is false for a command that is no test runner known here.
func RanNoTests(streams ...*Scanner) (none bool) {
	for _, s := range streams {
		s.Reading()
		if s.sawTests {
			return false
		}
		none = none || s.sawNoTests
	}
	return none
}
