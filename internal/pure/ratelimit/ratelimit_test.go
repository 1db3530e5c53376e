package ratelimit

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var now = time.Date(2030, time.December, 30, 14, 0, 0, 0, time.UTC)

// waits maps a message to how long it asks to wait, or 0 if it does not say.
var waits = map[string]time.Duration{
	"sh failed (exit status 1): 429: rate limit reached, retry after 9 seconds":    9 * time.Second,
	"exceeded retry limit, last status: 429 Too Many Requests":                     0,
	"Rate limit reached for a model. Please try again in 1m30.5s.":                 90*time.Second + 500*time.Millisecond,
	"Rate limit exceeded; try again in 250ms":                                      250 * time.Millisecond,
	"You've hit your usage limit. Try again in 2 days 3 hours 4 minutes.":          51*time.Hour + 4*time.Minute,
	"You've hit your usage limit. Try again at 3:45 PM.":                           105 * time.Minute,
	"You've hit your usage limit, or try again at Jan 2nd, 2031 2:00 PM.":          72 * time.Hour,
	"You've hit your limit · resets 9am (UTC)":                                     19 * time.Hour,
	"5-hour limit reached ∙ resets 2pm":                                            0,
	"Usage limit reached|1924873200":                                               time.Hour,
	"You have exhausted your capacity. Your quota will reset after 1h2m3s.":        time.Hour + 2*time.Minute + 3*time.Second,
	`{"status":"RESOURCE_EXHAUSTED","retryDelay":"34s"}`:                           34 * time.Second,
	"HTTP 429, Retry-After: 120":                                                   2 * time.Minute,
	"Quota exceeded until 2030-12-30T15:30:00+01:00":                               30 * time.Minute,
	"You exceeded your current quota, please check your plan":                      0,
	"[API Error: You have exhausted your daily quota on this model.]":              0,
	"API Error: Request rejected (429)":                                            0,
	"This request would exceed your account's rate limit. Please try again later.": 0,
	"Credit balance is too low":                                                    0,
	"rate limit reached, retry after 99999999999999999999 days":                    0,
}

func TestALimitIsFoundWithItsEnd(t *testing.T) {
	for message, want := range waits {
		until, found := Find(message, now)
		assert.True(t, found, message)
		if want == 0 {
			assert.Zero(t, until, message)
		} else {
			assert.Equal(t, want, until.Sub(now), message)
		}
	}
}

func TestOtherFailuresAreNoLimit(t *testing.T) {
	for _, message := range []string{
		"I added the rate limiter, and the build failed", "main.go:429: undefined: quota", "panic at line 429", "401: invalid key",
		"--- FAIL: TestRateLimit", "the context limit was reached", "write /tmp/x: disk quota exceeded", "retry after 9 seconds",
	} {
		_, found := Find(message, now)
		assert.False(t, found, message)
	}
}

func FuzzFind(f *testing.F) {
	for message := range waits {
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		until, _ := Find(message, now)
		assert.True(t, until.IsZero() || until.After(now) && until.Sub(now) <= longest)
	})
}
