package git

import (
	"fmt"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// TransferTimeout limits a fetch or a push.
const TransferTimeout = 2 * time.Minute

// TransferError describes a failed fetch or push, with any password in a URL masked.
func TransferError(verb, url, output string, err error) error {
	return fmt.Errorf("git %s %s: %s (%w)", verb, text.Redact(url), text.Line(text.Redact(output)), err)
}

// Unavailable wraps err so that it matches [task.ErrUnavailable].
func Unavailable(err error) error {
	return task.Errorf(task.ErrFailed, "the remote is %w: %w", task.ErrUnavailable, err)
}
