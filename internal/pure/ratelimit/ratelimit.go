// Package ratelimit recognises the ways in which agents say that their provider wants them to wait.
package ratelimit

import (
	"strconv"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/lazy"
)

// limited matches only a limit that was reached, so that a failure of work which is about rate limits is not
// mistaken for one.
var limited = lazy.Regexp(`(?i)` + strings.Join([]string{
	`\b(?:status|code|error|http|rejected)\W{0,4}429\b`, `(?:^|\): )429\b`, `too many requests`, `resource.?exhausted`,
	`\brate.limited\b`, `rate_limit_error`, `insufficient_quota`, `credit balance is too low`, `overloaded_error`,
	`out of (?:quota|credits|extra usage)`,
	`\b(?:(?:rate|usage|hourly|daily|weekly|monthly|session|\d-hour).?limit|quota)s?\W(?:\w+ ){0,2}` +
		`(?:reached|exceeded|exhausted|spent|used up)`,
	`\b(?:hit|reached|exceeded|exceed|exhausted) (?:your|the)\b.{0,40}?\b(?:(?:rate|usage|weekly|session) limit|quota|capacity)`,
	`hit your limit`,
}, "|"))

var (
	after = lazy.Regexp(`(?i)(?:retry|again|resets?|wait|available)\W{0,4}(?:in|after|for|delay)?\W{0,4}` +
		`((?:\d+(?:\.\d+)?\s*[a-z]*(?:,? (?:and )?)?)+)`)
	quantity = lazy.Regexp(`(?i)(\d+(?:\.\d+)?)\s*(?:(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|` +
		`h|hrs?|hours?|d|days?)(?:[^a-z]|$))`)
	header = lazy.Regexp(`(?i)retry-after\W{1,4}(\d+)\b`)
	epoch  = lazy.Regexp(`(?i)(?:reached\||resets_?at\W{1,3})(\d{10})\b`)
	named  = lazy.Regexp(`(?i)(?:again|resets?|after|until)(?: at| on)? ` +
		`(?:([a-z]{3})[a-z]* (\d{1,2})(?:st|nd|rd|th)?(?:, \d{4})?(?:,| at)? )?` +
		`(\d{1,2})(:\d\d)? ?([ap]m)?(?: \(([\w/+-]+)\))?`)
	stated = lazy.Regexp(`(?i)(?:again|resets?|after|until|retry)\D{0,12}(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d))`)
)

// longest is the longest wait that a message is believed about. No provider's quota period is longer than a month.
const longest = 31 * 24 * time.Hour

// Find reports whether a failure's message is about a rate limit or a spent quota. until is when that ends, or
// zero if the message does not say. A time of day without a zone is read in the zone of now.
func Find(message string, now time.Time) (until time.Time, found bool) {
	if !limited().MatchString(strings.ReplaceAll(strings.ToLower(message), "disk quota", "")) {
		return time.Time{}, false
	}
	for _, read := range []func(string, time.Time) time.Time{absolute, relative, timeOfDay} {
		if until := read(message, now); until.After(now) && until.Sub(now) <= longest {
			return until, true
		}
	}
	return time.Time{}, true
}

func absolute(message string, _ time.Time) (at time.Time) {
	if m := epoch().FindStringSubmatch(message); m != nil {
		return time.Unix(int64(number(m[1])), 0)
	}
	if m := stated().FindStringSubmatch(message); m != nil {
		at, _ = time.Parse(time.RFC3339, m[1]) // one that is no date names no time
	}
	return at
}

func number(digits string) float64 {
	n, _ := strconv.ParseFloat(digits, 64) // too many digits give infinity, which is too long a wait
	return n
}

func relative(message string, now time.Time) time.Time {
	var seconds float64
	for _, phrase := range after().FindAllStringSubmatch(message, -1) {
		var sum float64
		// A space between 1h and 30m lets each match by itself.
		for _, m := range quantity().FindAllStringSubmatch(unitThenDigit().ReplaceAllString(phrase[1], "$1 $2"), -1) {
			unit := strings.ToLower(m[2])
			if unit == "ms" || strings.HasPrefix(unit, "milli") {
				sum += number(m[1]) / 1000
			} else {
				sum += number(m[1]) * map[byte]float64{'s': 1, 'm': 60, 'h': 3600, 'd': 86400}[unit[0]]
			}
		}
		if sum > 0 {
			seconds = sum // if the agent retried by itself, its last message counts
		}
	}
	if m := header().FindStringSubmatch(message); m != nil && seconds == 0 {
		seconds = number(m[1])
	}
	return now.Add(time.Duration(min(seconds, 2*longest.Seconds()) * float64(time.Second)))
}

var unitThenDigit = lazy.Regexp(`([a-zA-Z])(\d)`)

func timeOfDay(message string, now time.Time) time.Time {
	for _, m := range named().FindAllStringSubmatch(message, -1) {
		month, day, hour, minute, half, zone := m[1], m[2], int(number(m[3])), m[4], strings.ToLower(m[5]), m[6]
		if minute+half == "" {
			continue
		}
		if half != "" {
			hour = hour%12 + map[string]int{"pm": 12}[half]
		}
		if location, err := time.LoadLocation(zone); err == nil && zone != "" {
			now = now.In(location)
		}
		date, years, days := now, 0, 1
		if given, err := time.Parse("Jan 2", month+" "+day); err == nil {
			date, years, days = given, 1, 0
		}
		at := time.Date(now.Year(), date.Month(), date.Day(), hour, int(number(strings.TrimPrefix(minute, ":"))), 0, 0, now.Location())
		// The minute is rounded down, so a time that has only just passed is not tomorrow's.
		if at.Before(now.Add(-time.Hour)) {
			at = at.AddDate(years, 0, days)
		}
		return at
	}
	return time.Time{}
}
