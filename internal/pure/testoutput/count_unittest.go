package testoutput

import (
	"strconv"

	"github.com/longhaul/longhaul/internal/pure/lazy"
)

var (
	unittestTotal   = lazy.Regexp(`^Ran (\d+) tests? in `)
	unittestOutcome = lazy.Regexp(`^(?:OK|FAILED|NO TESTS RAN)(?:$| \((?:skipped=(\d+)\)$)?)`)
	// unittestPass matches the dot, or with -v the word, for a test that passed.
	unittestPass = lazy.Regexp(`^s*\.|(^|\.\.\. )ok$`)
)

// unittest follows Python's unittest. Its total includes skipped tests, but not a class or module that was
// skipped as a whole. So as many skips as tests mean that none ran only if no pass was shown.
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
