package testenv

import (
	"crypto/ed25519"
	"encoding/pem"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
)

// A Key is a new SSH key.
type Key struct {
	ssh.Signer
	Private ed25519.PrivateKey
	// File holds the private key, and File+".pub" the public one, which is also in Public.
	File, Public string
}

// NewKey makes a key without ssh-keygen.
func NewKey(t testing.TB) Key {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	require.NoError(t, err)
	k := Key{signer, private, NewDir(t).Join("key"), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))}
	require.NoError(t, os.WriteFile(k.File, pem.EncodeToMemory(block), 0o600))
	require.NoError(t, os.WriteFile(k.File+".pub", []byte(k.Public+"\n"), 0o600))
	return k
}
