package signatures

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/longhaul/longhaul/internal/pure/lazy"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// maxSigners is the most bytes that a list of signers may have.
const maxSigners = 256 << 10

// ParseSigners returns the entries of an allowed signers file of up to 256 KiB, without
// its comments. If there is none, or one has a mistake, the error matches [task.ErrInvalid].
func ParseSigners(data []byte) (signers []string, err error) {
	if len(data) > maxSigners {
		return nil, task.Errorf(task.ErrInvalid, "it is over the limit of %d KiB; for that many keys, list a cert-authority", maxSigners>>10)
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text.Decode(data))), "\n")
	for i, line := range lines {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if _, err := parseEntry(line); err != nil && len(lines) > 1 {
			return nil, task.Errorf(task.ErrInvalid, "line %d: %w", i+1, err)
		} else if err != nil {
			return nil, task.Errorf(task.ErrInvalid, "%w", err)
		}
		signers = append(signers, line)
	}
	if len(signers) == 0 {
		return nil, task.Errorf(task.ErrInvalid, "it names no signer; %s", usage)
	}
	return signers, nil
}

const usage = "write a name and then the content of a .pub file, as in \"owner@example.com ssh-ed25519 AAAA...\""

// An entry is one line of an allowed signers file.
type entry struct {
	// principals and namespaces are lists of patterns, with commas between them.
	principals, namespaces string
	key                    ssh.PublicKey
	isAuthority            bool
	after, before          time.Time
}

// quotedText ends at the first double quote that follows no backslash.
const quotedText = `(?:[^"\\]|\\+[^\\])*`

var (
	// linePattern splits a line where ssh-keygen does. The principals end at a space, or at the end of their first quoted part.
	linePattern = lazy.Regexp(`^(?:([^ \t"]*)"([^"]*)"|([^ \t"]+)[ \t])[ \t]*(.*)$`)
	// optionsPattern ends at the first space outside quotes.
	optionsPattern = lazy.Regexp(`^((?:[^ \t"]|"` + quotedText + `")+)[ \t]+(.*)$`)
	// optionPattern matches the first option. A value is always quoted.
	optionPattern = lazy.Regexp(`^,*([^,=]*)(="(` + quotedText + `)")?`)
)

var errNoKey = errors.New("it is not a name followed by a public key; " + usage)

func parseEntry(line string) (e entry, err error) {
	line = strings.TrimSpace(line)
	parts := linePattern().FindStringSubmatch(line)
	if parts == nil || strings.ContainsAny(line, "\r\n") {
		return e, errNoKey
	}
	e = entry{principals: parts[1] + parts[2] + parts[3], namespaces: "*", key: parseKey(parts[4])}
	if e.key != nil {
		return e, nil
	}
	parts = optionsPattern().FindStringSubmatch(parts[4])
	if parts == nil {
		return e, errNoKey
	}
	e.key = parseKey(parts[2])
	if e.key == nil {
		return e, errNoKey
	}
	err = e.setOptions(parts[1])
	return e, err
}

// parseKey parses a key type followed by a key of that type at the start of s. It returns nil if s starts
// with anything else.
func parseKey(s string) ssh.PublicKey {
	fields := strings.FieldsFunc(s, func(r rune) bool { return r == ' ' || r == '\t' })
	if len(fields) < 2 {
		return nil
	}
	blob, err := base64.StdEncoding.DecodeString(fields[1])
	if err != nil {
		return nil
	}
	kind := strings.NewReplacer(ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSA).Replace(fields[0])
	key, err := ssh.ParsePublicKey(blob)
	if err != nil || key.Type() != kind {
		return nil
	}
	return key
}

func (e *entry) setOptions(options string) error {
	seen := map[string]bool{}
	for more := true; more; {
		parts := optionPattern().FindStringSubmatch(options)
		name, hasValue, value := strings.ToLower(parts[1]), parts[2] != "", strings.ReplaceAll(parts[3], `\"`, `"`)
		options, more = strings.CutPrefix(options[len(parts[0]):], ",")
		var err error
		switch {
		case !more && options != "":
			err = errors.New(`put its value in double quotes, and a comma before the next option, as in namespaces="longhaul"`)
		case name == "cert-authority" && !hasValue:
			e.isAuthority = true
		case !hasValue || !slices.Contains([]string{"namespaces", "valid-after", "valid-before"}, name):
			err = errors.New(`it is not one of cert-authority, namespaces="...", valid-after="..." and valid-before="..."; ` +
				"put a name with spaces in double quotes")
		case seen[name]:
			err = errors.New("it is given twice; keep one")
		case name == "namespaces":
			e.namespaces = value
		case name == "valid-after":
			e.after, err = parseTime(value)
		default:
			e.before, err = parseTime(value)
		}
		if err != nil {
			return fmt.Errorf("the option %q: %w", text.Head(parts[1], 40), err)
		}
		seen[name] = true
	}
	if !e.before.IsZero() && !e.before.After(e.after) {
		return errors.New("valid-before must be later than valid-after")
	}
	return nil
}

// timePattern accepts the same ranges as ssh-keygen. A day or a second that is out of range rolls over
// into the next month or minute.
var timePattern = lazy.Regexp(`^(\d{4})(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?:([01]\d|2[0-3])([0-5]\d)([0-5]\d|6[01])?)?((?i)Z|UTC)?$`)

func parseTime(value string) (time.Time, error) {
	if parts := timePattern().FindStringSubmatch(value); parts != nil {
		zone := time.Local
		if parts[7] != "" {
			zone = time.UTC
		}
		number := func(i int) int {
			n, _ := strconv.Atoi(parts[i]) // a part that is left out is zero
			return n
		}
		if t := time.Date(number(1), time.Month(number(2)), number(3), number(4), number(5), number(6), 0, zone); t.Unix() > 0 {
			return t, nil
		}
	}
	return time.Time{}, errors.New(`give a date as "YYYYMMDD", "YYYYMMDDHHMM" or "YYYYMMDDHHMMSS", with Z or UTC at the end for UTC`)
}

// vouchesFor reports whether the entry lists key, or the authority that certified it. It ignores the entry's restrictions.
func (e entry) vouchesFor(key ssh.PublicKey) bool {
	if cert, ok := key.(*ssh.Certificate); ok && e.isAuthority {
		key = cert.SignatureKey
	} else if e.isAuthority {
		return false
	}
	return bytes.Equal(key.Marshal(), e.key.Marshal())
}

// admit checks the entry's restrictions for a key that it vouches for, and returns the name under which
// that key may sign now.
func (e entry) admit(key ssh.PublicKey, now time.Time) (string, error) {
	name := e.name()
	now = now.Truncate(time.Second)
	switch {
	case name == "":
		return "", fmt.Errorf("the key is listed for %q, which matches no name; a pattern that starts with ! only excludes", e.principals)
	case !matches(e.namespaces, namespace):
		return "", fmt.Errorf("the key of %s is listed only for other uses; add %s to its namespaces", name, namespace)
	case now.Before(e.after):
		return "", fmt.Errorf("the key of %s is not valid until %s", name, e.after.Format(time.DateTime))
	case !e.before.IsZero() && now.After(e.before):
		return "", fmt.Errorf("the key of %s expired at %s", name, e.before.Format(time.DateTime))
	}
	cert, ok := key.(*ssh.Certificate)
	if !ok || !e.isAuthority {
		return name, nil
	}
	i := slices.IndexFunc(cert.ValidPrincipals, func(principal string) bool { return matches(e.principals, principal) })
	if i < 0 || cert.CertType != ssh.UserCert {
		return "", fmt.Errorf("the certificate is not for a user among %s", e.principals)
	}
	checker := ssh.CertChecker{Clock: func() time.Time { return now }}
	checker.SupportedCriticalOptions = slices.Collect(maps.Keys(cert.CriticalOptions)) // they restrict logins, and not signatures
	return cert.ValidPrincipals[i], checker.CheckCert(cert.ValidPrincipals[i], cert)
}

// name returns the first of the principals that some name can match, or "" if the negated ones exclude them all.
func (e entry) name() string {
	for pattern := range strings.SplitSeq(e.principals, ",") {
		if pattern == "" || pattern[0] == '!' {
			continue
		}
		// Look for a name that matches the pattern and none of the negated ones, by trying short and long values for its stars.
		for _, filling := range []string{"", "*", "**", strings.Repeat("*", 64)} {
			if name := strings.ReplaceAll(pattern, "*", filling); name != "" && matches(e.principals, name) {
				return pattern
			}
		}
	}
	return ""
}

// matches applies a list of patterns as OpenSSH does: one must match, and none that starts with "!".
func matches(patterns, name string) (found bool) {
	for pattern := range strings.SplitSeq(patterns, ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if !matchesPattern(pattern, name) {
			continue
		}
		if negated {
			return false
		}
		found = true
	}
	return found
}

// matchesPattern matches name against one pattern, in which * stands for any bytes and ? for one byte. All
// other characters stand for themselves.
func matchesPattern(pattern, name string) bool {
	// After a mismatch, the last star takes one more byte.
	p, n, star, taken := 0, 0, -1, 0
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, taken = p, n
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == name[n]):
			p, n = p+1, n+1
		case star >= 0:
			taken++
			p, n = star+1, taken
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}
