package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
)

type logLine struct {
	At         time.Time `json:"ts"`
	Session    string    `json:"session"`
	Reset      bool      `json:"reset,omitempty"`
	Task       string    `json:"task"`
	WaitedMS   int64     `json:"waited_ms"`
	DurationMS int64     `json:"duration_ms"`
	Chars      int       `json:"output_chars"`
	Outcome    string    `json:"outcome"`
	Usage      *Usage    `json:"usage,omitempty"`
}

func (b *Bridge) log(x *exchange, err error) {
	if b.opts.Log == nil {
		return
	}
	now := time.Now()
	if x.started.IsZero() {
		x.started = now
	}
	line, _ := json.Marshal(logLine{ // plain values always encode
		At: x.queued.UTC(), Session: x.req.Session, Reset: x.req.Reset, Task: text.Head(x.secrets.Mask(x.req.Task), 200),
		WaitedMS: x.started.Sub(x.queued).Milliseconds(), DurationMS: now.Sub(x.started).Milliseconds(),
		Chars: x.output.Count(), Outcome: outcome(err), Usage: x.usage,
	})
	b.logMu.Lock()
	defer b.logMu.Unlock()
	_, _ = b.opts.Log.Write(append(line, '\n')) // a failure to log never fails a call
}

func outcome(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, ErrTimeout):
		return "timeout"
	case errors.Is(err, ErrQueueFull):
		return "refused"
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return "cancelled"
	}
	return "error"
}
