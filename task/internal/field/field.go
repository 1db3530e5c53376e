// Package field checks the values of a request. Each error starts with the key of the value that is wrong.
package field

import (
	"fmt"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// The limits, in bytes or entries. All are far above real use.
const (
	MaxName    = 1000
	MaxText    = 256 << 10
	maxCommand = 64 << 10
	maxListed  = 100 // commands, globs or choices of one step
)

// ID refuses an id that would not be safe as a file name or as part of a branch name.
func ID(key, id string) error {
	if !ident.Part(id) {
		return fmt.Errorf("%s: %q is not an id; use up to 64 letters, digits, -, _ and single dots, starting with a letter or digit",
			key, text.Head(id, 80))
	}
	return nil
}

// Text refuses a value of more than limit bytes.
func Text(key, value string, limit int) error {
	if len(value) > limit {
		return fmt.Errorf("%s: %d bytes is over the limit of %d; put long material in a file", key, len(value), limit)
	}
	return nil
}

// Required is [Text] for a value that must not be blank.
func Required(key, value string, limit int) error {
	if text.Blank(value) {
		return fmt.Errorf("%s: must not be empty", key)
	}
	return Text(key, value, limit)
}

// UniqueIDs maps ids to where they first appeared. It ignores letter case, as
// some file systems do.
type UniqueIDs map[string]string

// Add records an id, and refuses one that is there already.
func (u UniqueIDs) Add(key, id string) error {
	folded := strings.ToLower(id)
	if first, taken := u[folded]; taken {
		return fmt.Errorf("%s: %q is already used by %s; ids must be unique in the task", key, id, first)
	}
	u[folded] = key
	return nil
}

// Command refuses a shell command that is blank, too long or cannot be passed to a shell.
func Command(key, command string) error {
	if strings.ContainsRune(command, 0) {
		return fmt.Errorf("%s: a command cannot hold a NUL character", key)
	}
	return Required(key, command, maxCommand)
}

// Each refuses a list that is too long, and applies check to each of its values.
func Each(key string, values []string, check func(key, value string) error) error {
	if len(values) > maxListed {
		return fmt.Errorf("%s: %d entries is over the limit of %d", key, len(values), maxListed)
	}
	for i, value := range values {
		if err := check(fmt.Sprintf("%s[%d]", key, i), value); err != nil {
			return err
		}
	}
	return nil
}
