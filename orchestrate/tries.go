package orchestrate

import (
	"fmt"
	"regexp"
)

// sameFailureLimit ends the attempts early: a fourth would not go differently.
const sameFailureLimit = 3

// tries counts the failures of one job or subtask in a run.
type tries struct {
	failures int
	// last is the latest failure, which has come repeats times in a row.
	last    string
	repeats int
}

// incidental matches what differs between two runs of one failure: times and addresses.
var incidental = regexp.MustCompile(`\d+(\.\d+)? ?[nµm]?s\b|0x[0-9a-f]+|\d\d:\d\d:\d\d(\.\d+)?`)

// failed counts a failure. It returns why to give up, or "" to try again.
func (t *tries) failed(why string, attempts int) string {
	if incidental.ReplaceAllString(why, "") != incidental.ReplaceAllString(t.last, "") {
		t.repeats = 0
	}
	t.failures, t.repeats, t.last = t.failures+1, t.repeats+1, why
	switch {
	case t.repeats >= sameFailureLimit:
		return fmt.Sprintf("hit the same failure %d times in a row: %s", t.repeats, why)
	case t.failures >= attempts:
		return fmt.Sprintf("failed on attempt %d of %d: %s", t.failures, attempts, why)
	}
	return ""
}

func (t *tries) advice() string {
	if t.repeats < 2 {
		return ""
	}
	return "That is the same failure as the time before. Do not repeat the approach: find out why it made no difference."
}
