// Package secret keeps the values of secret environment variables out of what
// programs print.
package secret

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/longhaul/longhaul/internal/pure/lazy"
)

// A Masker replaces each secret with the name of its variable, as in [$API_TOKEN].
type Masker struct {
	// byFirstByte holds the secrets that start with each byte, longest first.
	byFirstByte map[byte][]secret
	starts      [256]bool
}

type secret struct{ value, mask []byte }

// Values and lines shorter than these are not masked, because they would be found all over ordinary output.
const minLength, minLineLength = 6, 20

var (
	secretName = lazy.Regexp(`(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|` +
		`(API|ACCESS|PRIVATE|SECRET)_?KEYS?|CREDENTIALS?|AUTHORIZATION)\d*(_|$)`)
	// doubtfulName also fits settings such as SORT_KEY, so a value that is only words does not count.
	doubtfulName = lazy.Regexp(`(^|_)(KEYS?|PASS|PAT|AUTH|DSN|COOKIE|WEBHOOK)\d*(_|$)|_PWD$`)
	onlyWords    = lazy.Regexp(`^[A-Za-z][a-z]*([ _.-][A-Za-z][a-z]*)*$`)
	// aboutASecret marks a variable that says where a secret is or how it is used.
	aboutASecret = lazy.Regexp(`^GIT_CONFIG_KEY_|PUBLIC|_(FILE|PATH|DIR|SOCK|KEY_ID|NAME|USER|USERNAME|` +
		`TYPE|METHOD|MODE|PROVIDER|HOST|DOMAIN|ENDPOINT|PREFIX|ALGORITHM)$`)
	// ordinary matches numbers, placeholders and paths, which are nobody's secret.
	ordinary = lazy.Regexp(`^(\d{1,9}|(?i:enabled|disabled|default|example|changeme|password|postgres|secret|testing|localhost)|` +
		`(~|/(Users|[a-z]+))(/[\w.-]+)+)$`)
	// embedded finds a URL's password, a token in the place of its user, a setting in a connection string, or a header's credentials.
	embedded = lazy.Regexp(`://[^/\s:@]*:([^/\s]+)@|://([\w-]{20,})[:@]|` +
		`(?i:\b(?:password|pwd|accountkey|sharedaccesskey)=)([^\s&;]+)|\b(?:Bearer|Basic) (\S{16,})`)
)

// FromEnv returns the Masker for an environment of "NAME=value" entries. A value
// is secret if its name says so, and so is the password in any URL.
func FromEnv(environ []string) *Masker {
	m := &Masker{byFirstByte: map[byte][]secret{}}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		for _, s := range secretsIn(strings.ToUpper(name), strings.TrimSpace(value)) {
			if len(s) < minLength || ordinary().MatchString(s) {
				continue
			}
			for _, spelling := range spellings(s) {
				m.starts[spelling[0]] = true
				m.byFirstByte[spelling[0]] = append(m.byFirstByte[spelling[0]], secret{[]byte(spelling), []byte("[$" + name + "]")})
			}
		}
	}
	for _, secrets := range m.byFirstByte {
		slices.SortStableFunc(secrets, func(a, b secret) int { return cmp.Compare(len(b.value), len(a.value)) })
	}
	return m
}

func secretsIn(name, value string) (secrets []string) {
	if len(value) < minLength {
		return nil
	}
	if strings.ContainsAny(value, "@= ") {
		for _, match := range embedded().FindAllStringSubmatch(value, -1) {
			s := cmp.Or(match[1:]...)
			// A password that is also the user's or the database's name is a placeholder.
			if strings.Count(value, s) == 1 {
				secrets = append(secrets, s, percentDecoded(s))
			}
		}
	}
	named := secretName().MatchString(name) || doubtfulName().MatchString(name) && !onlyWords().MatchString(value)
	if !named || aboutASecret().MatchString(name) {
		return secrets
	}
	// A program may print a key of several lines with an indent, or in part.
	for line := range strings.Lines(value) {
		if line := strings.TrimSpace(line); line != value && len(line) >= minLineLength {
			secrets = append(secrets, line)
		}
	}
	return append(secrets, value)
}

// spellings returns a value as it is, and as it is written in JSON and in a URL.
func spellings(value string) []string {
	quoted, _ := json.Marshal(value) // a string always encodes
	return slices.Compact([]string{value, string(quoted[1 : len(quoted)-1]), percentEncoded(value)})
}

// The domain uses this package and may import nothing under net, so these two stand in for net/url.
var (
	percentEscape = lazy.Regexp(`%[[:xdigit:]]{2}`)
	reservedInURL = lazy.Regexp(`[^\w.~ -]`)
)

func percentDecoded(s string) string {
	return percentEscape().ReplaceAllStringFunc(s, func(escape string) string {
		decoded, _ := hex.DecodeString(escape[1:]) // the pattern admits only hex digits
		return string(decoded)
	})
}

func percentEncoded(s string) string {
	encoded := reservedInURL().ReplaceAllStringFunc(s, func(char string) string {
		return strings.ReplaceAll(fmt.Sprintf(" % X", char), " ", "%")
	})
	return strings.ReplaceAll(encoded, " ", "+")
}

// Mask returns s without secrets.
func (m *Masker) Mask(s string) string {
	masked, _ := m.mask([]byte(s), true)
	return string(masked)
}

// MaskError returns an error that wraps err, and whose message has no secrets. It returns err itself if that has none.
func (m *Masker) MaskError(err error) error {
	if err == nil {
		return nil
	}
	if message := m.Mask(err.Error()); message != err.Error() {
		return &maskedError{message, err}
	}
	return err
}

type maskedError struct {
	message string
	cause   error
}

func (e *maskedError) Error() string { return e.message }
func (e *maskedError) Unwrap() error { return e.cause }

// mask returns data without secrets. Unless that is the last of a stream, an
// end that could be the start of a secret is held back.
func (m *Masker) mask(data []byte, last bool) (masked, held []byte) {
	done := 0
	for i := 0; i < len(data); i++ {
		if !m.starts[data[i]] {
			continue
		}
		for _, s := range m.byFirstByte[data[i]] {
			if bytes.HasPrefix(data[i:], s.value) {
				masked = append(append(masked, data[done:i]...), s.mask...)
				done = i + len(s.value)
				i = done - 1
				break
			}
			if !last && bytes.HasPrefix(s.value, data[i:]) {
				return append(masked, data[done:i]...), data[i:]
			}
		}
	}
	if done == 0 {
		return data, nil
	}
	return append(masked, data[done:]...), nil
}

// Writer returns a writer that masks what it passes to w, however the writes
// are split. Closing it passes on the rest, and does not close w. It is safe for concurrent use.
func (m *Masker) Writer(w io.Writer) io.WriteCloser { return &writer{masker: m, to: w} }

type writer struct {
	masker *Masker
	to     io.Writer
	mu     sync.Mutex
	held   []byte
}

func (w *writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	data := p
	if len(w.held) > 0 {
		data = slices.Concat(w.held, p)
	}
	masked, held := w.masker.mask(data, false)
	err := w.pass(masked)
	w.held = bytes.Clone(held)
	return len(p), err
}

func (w *writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	masked, _ := w.masker.mask(w.held, true)
	w.held = nil
	return w.pass(masked)
}

func (w *writer) pass(masked []byte) (err error) {
	if len(masked) > 0 {
		_, err = w.to.Write(masked)
	}
	return err
}

// A Value identifies one spelling of one secret. It reveals only the name of the variable.
type Value struct {
	Name   string
	digest [sha256.Size]byte
}

// Find returns the secrets that data contains, in order of name. The first or last
// line of a PEM block does not count by itself, since every key has the same.
func (m *Masker) Find(data []byte) (found []Value) {
	for _, secrets := range m.byFirstByte {
		for _, s := range secrets {
			if bytes.Contains(data, s.value) && !pemBoundary().Match(s.value) {
				found = append(found, Value{string(bytes.Trim(s.mask, "[$]")), sha256.Sum256(s.value)})
			}
		}
	}
	slices.SortFunc(found, func(a, b Value) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

var pemBoundary = lazy.Regexp(`^-----(BEGIN|END)[A-Z +]+-----$`)
