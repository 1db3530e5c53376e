package signatures

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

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
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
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

func parseEntry(line string) (e entry, err error) {
	line, end := strings.TrimSpace(line), " \t"
	if strings.HasPrefix(line, `"`) {
		line, end = line[1:], `"`
	}
	at := max(0, strings.IndexAny(line, end))
	var options []string
	e.key, _, options, _, err = ssh.ParseAuthorizedKey([]byte(strings.TrimPrefix(line[at:], `"`)))
	if at == 0 || err != nil || strings.ContainsAny(line, "\r\n") {
		return e, errors.New("it is not a name followed by a public key; " + usage)
	}
	e.principals, e.namespaces = line[:at], "*"
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		switch value = strings.Trim(value, `"`); strings.ToLower(name) {
		case "cert-authority":
			e.isAuthority = true
		case "namespaces":
			e.namespaces = value
		case "valid-after":
			e.after, err = parseTime(value)
		case "valid-before":
			e.before, err = parseTime(value)
		default:
			err = errors.New("it is not one of cert-authority, namespaces, valid-after and valid-before; put a name with spaces in double quotes")
		}
		if err != nil {
			return e, fmt.Errorf("the option %q: %w", text.Head(name, 40), err)
		}
	}
	return e, nil
}

func parseTime(value string) (time.Time, error) {
	zone := time.Local
	if digits, isUTC := strings.CutSuffix(strings.ToUpper(value), "Z"); isUTC {
		value, zone = digits, time.UTC
	}
	const layout = "20060102150405"
	if slices.Contains([]int{8, 12, 14}, len(value)) {
		if t, err := time.ParseInLocation(layout[:len(value)], value, zone); err == nil && t.Unix() > 0 {
			return t, nil
		}
	}
	return time.Time{}, errors.New(`give a date as "YYYYMMDD" or "YYYYMMDDHHMM", with a Z at the end for UTC`)
}

// vouchesFor reports whether the entry is about key, whatever its options allow.
func (e entry) vouchesFor(key ssh.PublicKey) bool {
	if cert, ok := key.(*ssh.Certificate); ok && e.isAuthority {
		key = cert.SignatureKey
	} else if e.isAuthority {
		return false
	}
	return bytes.Equal(key.Marshal(), e.key.Marshal())
}

// admit returns the name under which a key that the entry vouches for may sign now.
func (e entry) admit(key ssh.PublicKey, now time.Time) (string, error) {
	name, _, _ := strings.Cut(e.principals, ",")
	switch {
	case !matches(e.namespaces, namespace):
		return "", fmt.Errorf("the key of %s is listed only for other uses; add %s to its namespaces", name, namespace)
	case now.Before(e.after):
		return "", fmt.Errorf("the key of %s is not valid until %s", name, e.after.Format(time.DateTime))
	case !e.before.IsZero() && now.After(e.before):
		return "", fmt.Errorf("the key of %s expired at %s", name, e.before.Format(time.DateTime))
	}
	cert, ok := key.(*ssh.Certificate)
	if !ok {
		return name, nil
	}
	i := slices.IndexFunc(cert.ValidPrincipals, func(principal string) bool { return matches(e.principals, principal) })
	if i < 0 || cert.CertType != ssh.UserCert {
		return "", fmt.Errorf("the certificate is not for a user among %s", e.principals)
	}
	checker := ssh.CertChecker{Clock: func() time.Time { return now }}
	return cert.ValidPrincipals[i], checker.CheckCert(cert.ValidPrincipals[i], cert)
}

// matches applies a list of patterns as OpenSSH does: one must match, and none that starts with "!".
func matches(patterns, name string) (found bool) {
	for pattern := range strings.SplitSeq(patterns, ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if ok, _ := path.Match(pattern, name); ok && negated { // a malformed pattern matches nothing
			return false
		} else if ok {
			found = true
		}
	}
	return found
}
