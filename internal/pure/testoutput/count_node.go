package testoutput

import (
	"strings"

	"github.com/longhaul/longhaul/internal/pure/lazy"
)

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
