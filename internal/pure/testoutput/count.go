package testoutput

import (
	"bytes"
	"slices"
	"strconv"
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

// A testCount follows one stream. Three runners include tests that did not run in their totals, so each needs its
// own state.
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

// mayChange is a cheap test that lets most output skip the regular expressions.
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

var (
	// goEvent has no anchor, because a test's own output need not end in a newline.
	goEvent     = lazy.Regexp(`(=== RUN|--- PASS:|--- SKIP:) +(\S+)`)
	goPassed    = lazy.Regexp(`^ok\s+\S+\s+(\(cached\)|[\d.]+s)`)
	goBenchmark = lazy.Regexp(`^Benchmark\S*\s+\d+\s`)
)

// goTest follows go test, which says "ok" and passes a parent test even if every subtest was skipped.
type goTest struct {
	// packages holds those that have not ended. Only go test -json mixes them, and in other output the one key is "".
	packages map[string]*goPackageRun
	tracked  int
}

type goPackageRun struct {
	// running maps each test that has no result yet to whether it has subtests.
	running         map[string]bool
	passed, skipped bool
}

func (g *goTest) scan(line, pkg string) verdict {
	switch {
	case strings.HasSuffix(line, "[no tests to run]"), strings.HasPrefix(line, "testing: warning: no tests to run"):
		// Any test that passed was only entered to look for a subtest that matches.
		g.finish(pkg)
		return ranNone
	case goPassed().MatchString(line):
		return ranIf(g.finish(pkg) != ranNone)
	case goBenchmark().MatchString(line):
		return ranSome
	}
	if event := goEvent().FindStringSubmatch(line); event != nil {
		g.record(pkg, event[1], event[2])
	}
	if g.tracked+len(g.packages) > maxTracked {
		return ranSome
	}
	return unknown
}

func (g *goTest) record(pkg, event, name string) {
	if g.packages == nil {
		g.packages = map[string]*goPackageRun{}
	}
	if g.packages[pkg] == nil {
		g.packages[pkg] = &goPackageRun{running: map[string]bool{}}
	}
	run := g.packages[pkg]
	g.tracked -= len(run.running)
	if event == "=== RUN" {
		for i := range len(name) {
			if name[i] != '/' {
				continue
			}
			if _, isParent := run.running[name[:i]]; isParent {
				run.running[name[:i]] = true
			}
		}
		run.running[name] = false
	} else {
		run.passed = run.passed || event == "--- PASS:" && !run.running[name]
		run.skipped = run.skipped || event == "--- SKIP:"
		delete(run.running, name)
	}
	g.tracked += len(run.running)
}

// finish forgets a package, and says what its tests did.
func (g *goTest) finish(pkg string) verdict {
	run := g.packages[pkg]
	if run == nil {
		return unknown
	}
	delete(g.packages, pkg)
	g.tracked -= len(run.running)
	return run.verdict()
}

// verdict says whether any of the package's tests ran. A test whose result was not seen counts as having run.
func (r *goPackageRun) verdict() verdict { return ranIf(r.passed || !r.skipped || len(r.running) > 0) }

// end returns the verdict for packages that had no summary line, as in the output of a compiled test binary.
func (g *goTest) end() (all verdict) {
	for _, run := range g.packages {
		all = max(all, run.verdict())
	}
	return all
}

var (
	nodeTotal = lazy.Regexp(`^(?:#|ℹ) pass (\d+)$`)
	// nodeResult matches a test that did not fail, in TAP or in node's own form. It captures the name, and any mark that it did not run.
	nodeResult = lazy.Regexp(`^(?:ok \d+ -|✔) (.*?)(?: \([\d.]+ms\))?( # (?:SKIP|TODO).*)?$`)
	tapPlan    = lazy.Regexp(`^1\.\.\d+$`)
)

// nodeTest follows node --test, whose total of passes includes a parent test even if every subtest was skipped.
type nodeTest struct {
	// parents holds the tests that node's own form has opened. In TAP a plan comes just before a parent's result.
	parents   map[string]bool
	afterPlan bool

	parentPassed, leafPassed bool
}

func (n *nodeTest) scan(line string) verdict {
	if match := nodeTotal().FindStringSubmatch(line); match != nil {
		ran := match[1] != "0" && (n.leafPassed || !n.parentPassed)
		*n = nodeTest{}
		return ranIf(ran)
	}
	if name, opens := strings.CutPrefix(line, "▶ "); opens && len(n.parents) < maxTracked {
		if n.parents == nil {
			n.parents = map[string]bool{}
		}
		n.parents[name] = true
	}
	n.afterPlan = n.afterPlan || tapPlan().MatchString(line)
	if match := nodeResult().FindStringSubmatch(line); match != nil {
		isParent, passed := n.afterPlan || n.parents[match[1]], match[2] == ""
		n.parentPassed = n.parentPassed || passed && isParent
		n.leafPassed = n.leafPassed || passed && !isParent
		n.afterPlan = false
		delete(n.parents, match[1])
	}
	return unknown
}

var (
	unittestTotal   = lazy.Regexp(`^Ran (\d+) tests? in `)
	unittestOutcome = lazy.Regexp(`^(?:OK|FAILED|NO TESTS RAN)(?:$| \((?:skipped=(\d+)\)$)?)`)
	// unittestPass matches the dot, or with -v the word, for a test that passed.
	unittestPass = lazy.Regexp(`^s*\.|(^|\.\.\. )ok$`)
)

// unittest follows the output of Python's unittest. Its total includes skipped tests, but not a class or module
// that was skipped as a whole. So equal numbers of skips and tests mean that none ran only if no pass was shown.
type unittest struct {
	total  int
	passed bool
}

func (u *unittest) scan(line string) verdict {
	if match := unittestTotal().FindStringSubmatch(line); match != nil {
		earlier := u.end()
		u.total, _ = strconv.Atoi(match[1]) // a number that is too large gives the largest
		if u.total == 0 {
			return max(earlier, ranNone)
		}
		return earlier
	}
	if match := unittestOutcome().FindStringSubmatch(line); match != nil && u.total > 0 {
		skipped, _ := strconv.Atoi(match[1]) // it is empty unless skips are all that there is to report
		ran := u.passed || skipped < u.total
		*u = unittest{}
		return ranIf(ran)
	}
	u.passed = u.passed || unittestPass().MatchString(line)
	return unknown
}

// end judges a total that no outcome has followed.
func (u *unittest) end() verdict {
	if u.total > 0 {
		return ranSome
	}
	return unknown
}
