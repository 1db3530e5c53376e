package orchestrate

import (
	"fmt"
	"regexp"
)

// sameFailureLimit ends the attempts early: a fourth would not go differently.
const sameFailureLimit = 3

// A failureLog counts the failures of one job or subtask in a run.
type failureLog struct {
	count int
	// last is the latest failure, which has come repeats times in a row.
	last    string
	repeats int
}

// incidental matches what differs between two runs of one failure: times and addresses.
var incidental = regexp.MustCompile(`\d+(\.\d+)? ?[nµm]?s\b|0x[0-9a-f]+|\d\d:\d\d:\d\d(\.\d+)?`)

// failed counts a failure. It returns why to give up, or "" to try again.
func (l *failureLog) failed(why string, attempts int) string {
	if incidental.ReplaceAllString(why, "") != incidental.ReplaceAllString(l.last, "") {
		l.repeats = 0
	}
	l.count, l.repeats, l.last = l.count+1, l.repeats+1, why
	switch {
	case l.repeats >= sameFailureLimit:
		return fmt.Sprintf("hit the same failure %d times in a row: %s", l.repeats, why)
	case l.count >= attempts:
		return fmt.Sprintf("failed on attempt %d of %d: %s", l.count, attempts, why)
	}
	return ""
}

func (l *failureLog) advice() string {
	if l.repeats < 2 {
		return ""
	}
	return "That is the same failure as the time before. Do not repeat the approach: find out why it made no difference."
}
