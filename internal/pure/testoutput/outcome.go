package testoutput

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/lazy"
)

var (
	// buildError matches a line which says that code could not be compiled or loaded.
	buildError = lazy.Regexp(strings.Join([]string{
		`^FAIL\s+\S+ \[(build|setup) failed\]$|\.go:\d+:\d+: undefined: `,                              // go
		`^_* ?ERROR collecting |\d+ errors? during collection|^ImportError while loading `,             // pytest
		`^(ImportError|ModuleNotFoundError): |^ERROR: \S+ \(unittest\.loader\._FailedTest`,             // unittest
		`^● Test suite failed to run|^FAIL .* \[ \S.* \]$|^Exception during run: `,                     // Jest, Vitest and Mocha
		`Error( \[\w+\])?: Cannot find (module|package) |SyntaxError: (The requested module|Named ex)`, // node
		`\berror TS\d+: `, // tsc
		`^error: could not compile |` + unbuiltDocTest, // cargo
		`\.java:\d+: error: |^\[ERROR\] COMPILATION `,  // javac, Gradle and Maven
	}, "|"))
	// testFailure matches a line which says that a test ran and failed, unless fileFailure matches it too.
	testFailure = lazy.Regexp(strings.Join([]string{
		`--- FAIL: |^FAIL\s+\S+\s+[\d.]+s`,                                           // go
		`^[= ]*[1-9]\d* failed\b|^FAILED \S+::`,                                      // pytest
		`^(FAIL|ERROR): \S+ \(`,                                                      // unittest
		`^Tests:?\s+[1-9]\d* failed|^[1-9]\d* failing$`,                              // Jest, Vitest and Mocha
		`^not ok \d+ |^✖ .* \([\d.]+ms\)$`,                                           // node --test
		`^FAIL \[ *[\d.]+s\]`,                                                        // nextest
		`Tests run: \d+, +Failures: ([1-9]|0, Errors: [1-9])|completed, \d+ failed$`, // JUnit, Maven and Gradle
	}, "|"))
	// fileFailure matches the test that unittest or node --test makes up for a file that it could not load.
	fileFailure = lazy.Regexp(`\(unittest\.loader\._FailedTest|^(not ok \d+ -|✖) (/.*|\S+)\.[cm]?[jt]sx?( \([\d.]+ms\))?$`)
	// passedTest matches the line for a test that passed. The one group that takes part is its name.
	passedTest = lazy.Regexp(strings.Join([]string{
		`^test (.+) \.\.\. ok$`, // cargo
		`^(?:TRY \d+ )?(?:PASS|LEAK) \[ *[\d.]+s\] +(?:\([^)]*\) +)?(.+)$`, // nextest
		`^--- PASS: ([^\s/]+) \(`,   // go, without subtests, whose names often differ between runs
		`^(\S+::.+) PASSED\b`,       // pytest
		`^\w+ \((\S+)\) \.\.\. ok$`, // unittest
	}, "|"))
	cargoFailures = lazy.Regexp(`^test result: FAILED\. \d+ passed; (\d{1,9}) failed`)
	docTestLine   = lazy.Regexp(` \(line \d+\)`)
)

const unbuiltDocTest = "Couldn't compile the test"

var outcomeWords = []string{
	"FAIL", "fail", "ERROR", "Error", "error", "undefined", "Exception", "Failures", "not ok", "✖", "... ", "PASS", "LEAK", unbuiltDocTest,
}

// maxNameBytes bounds the names of passed tests that are kept for one stream.
const maxNameBytes = 8 << 20

// An outcome follows one stream, to learn why a run failed and which tests passed.
type outcome struct {
	unbuilt, failed bool
	passed          []string
	nameBytes       int
	// unbuiltDocTests counts those since cargo's last total, which includes them among its failures.
	unbuiltDocTests int
}

// mayHoldOutcome is a cheap test that lets most output skip the regular expressions.
func mayHoldOutcome(p []byte) bool {
	return slices.ContainsFunc(outcomeWords, func(word string) bool { return bytes.Contains(p, []byte(word)) })
}

// scan takes a trimmed line.
func (o *outcome) scan(line string) {
	if match := passedTest().FindStringSubmatch(line); match != nil {
		name := docTestLine().ReplaceAllString(strings.Join(match[1:], ""), "")
		o.nameBytes += len(name)
		if o.nameBytes <= maxNameBytes {
			o.passed = append(o.passed, name)
		}
		return
	}
	o.unbuiltDocTests += strings.Count(line, unbuiltDocTest)
	if match := cargoFailures().FindStringSubmatch(line); match != nil {
		failures, _ := strconv.Atoi(match[1]) // it is a few digits
		o.failed = o.failed || failures > o.unbuiltDocTests
		o.unbuiltDocTests = 0
	}
	if !o.failed {
		o.failed = testFailure().MatchString(line) && !fileFailure().MatchString(line)
		o.unbuilt = o.unbuilt || buildError().MatchString(line)
	}
}

// FailedToBuild ends the streams of one command, and reports whether they say that code could not be compiled or
// loaded, while no test ran and failed.
func FailedToBuild(streams ...*Scanner) bool {
	unbuilt := false
	for _, s := range streams {
		s.Reading()
		if s.outcome.failed {
			return false
		}
		unbuilt = unbuilt || s.outcome.unbuilt
	}
	return unbuilt
}

// PassedTests ends the streams of one command, and returns the sorted names of the tests that they say passed.
// A name has no line number. If several tests share one, the second ends in " #2", and so on. If there were too many
// names to keep, it returns none, because a part of the list could not be compared with another run.
func PassedTests(streams ...*Scanner) []string {
	var names []string
	seen := map[string]int{}
	for _, s := range streams {
		s.Reading()
		if s.outcome.nameBytes > maxNameBytes {
			return nil
		}
		for _, name := range s.outcome.passed {
			seen[name]++
			if seen[name] > 1 {
				name = fmt.Sprintf("%s #%d", name, seen[name])
			}
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
