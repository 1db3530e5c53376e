package testoutput

import (
	"strings"

	"github.com/longhaul/longhaul/internal/pure/lazy"
)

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

// verdict counts a test whose result was not seen as run.
func (r *goPackageRun) verdict() verdict { return ranIf(r.passed || !r.skipped || len(r.running) > 0) }

// end judges output with no line for its package, as a compiled test binary prints.
func (g *goTest) end() (all verdict) {
	for _, run := range g.packages {
		all = max(all, run.verdict())
	}
	return all
}
