package tasktest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/longhaul/longhaul/internal/pure/expect"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
)

// A Signer is a [task.Signer] that needs no key. Its value is a person's name, which is also that person's line in
// the list of signers that a [Verifier] takes.
type Signer string

// Sign implements [task.Signer].
func (name Signer) Sign(_ context.Context, s task.Signing) (string, error) {
	return fmt.Sprintf("%.8x by %s", sha256.Sum256([]byte(s.Statement)), name), nil
}

// A Verifier is an [evidence.Verifier] for what a [Signer] signs.
type Verifier struct{}

// Verify implements [evidence.Verifier].
func (Verifier) Verify(ctx context.Context, signers []string, s evidence.Signature) (string, error) {
	_, name, _ := strings.Cut(s.Value, " by ")
	if want, _ := Signer(name).Sign(ctx, task.Signing{Statement: s.Statement}); s.Value != want {
		return "", errors.New("it does not match its statement")
	}
	if !slices.Contains(signers, name) {
		return "", fmt.Errorf("%s is not among the signers", name)
	}
	return name, nil
}

// TestSignatures checks the contracts of [task.Signer] and [evidence.Verifier]. newKey
// returns a new signer for a person, and that person's line in a list of signers.
func TestSignatures(t *testing.T, verifier evidence.Verifier, newKey func(t *testing.T, name string) (signer task.Signer, line string)) {
	signer, listed := newKey(t, "owner")
	_, other := newKey(t, "other")
	const statement = "task=t verdict=approve\n"
	value, err := signer.Sign(t.Context(), task.Signing{Statement: statement})
	expect.NoError(t, err)
	expect.Equal(t, value != "" && !strings.ContainsAny(value, "\r\n"), true, "a signature is one line")

	name, err := verifier.Verify(t.Context(), []string{other, listed}, evidence.Signature{Statement: statement, Value: value})
	expect.NoError(t, err)
	expect.Equal(t, name, "owner", "a signature is known by its signer's name")

	refuses := func(signers []string, statement, value, what string) {
		_, err := verifier.Verify(t.Context(), signers, evidence.Signature{Statement: statement, Value: value})
		expect.Equal(t, err != nil, true, what+" is refused")
	}
	refuses([]string{other}, statement, value, "a key that is not listed")
	refuses(nil, statement, value, "any key, if none is listed,")
	refuses([]string{listed}, "task=u verdict=approve\n", value, "a signature over another statement")
	refuses([]string{listed}, statement, value[1:], "a damaged signature")
	refuses([]string{listed}, statement, "", "no signature")
}
