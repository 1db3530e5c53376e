package signatures_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hiddeco/sshsig"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/longhaul/longhaul/adapters/signatures"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/tasktest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const statement = "task=t verdict=approve\n"

// verify signs, and verifies at the start of 2030.
func verify(t *testing.T, signer task.Signer, signers ...string) (string, error) {
	value, err := signer.Sign(t.Context(), task.Signing{Statement: statement})
	require.NoError(t, err)
	return signatures.Verifier{Clock: &tasktest.Clock{}}.Verify(t.Context(), signers, evidence.Signature{Statement: statement, Value: value})
}

func line(name string, key ssh.PublicKey) string {
	return name + " " + strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func TestContract(t *testing.T) {
	tasktest.TestSignatures(t, signatures.Verifier{}, func(t *testing.T, name string) (task.Signer, string) {
		key := testenv.NewKey(t)
		signer, err := signatures.OpenKey(t.Context(), key.File, nil)
		require.NoError(t, err)
		return signer, name + " " + key.Public
	})
}

func TestOptionsOfASigner(t *testing.T) {
	key := testenv.NewKey(t)
	for start, refusal := range map[string]string{
		`owner,alias`:                     "",
		`"owner"`:                         "",
		"owner\tnamespaces=\"git,long*\"": "",
		`owner valid-after="20291230",valid-before="203001010001Z"`: "",
		`owner namespaces="git"`:                                    "only for other uses",
		`owner namespaces="*,!longhaul"`:                            "only for other uses",
		`owner valid-before="20291231235959Z"`:                      "expired",
		`owner VALID-AFTER="20300103"`:                              "not valid until",
		`owner cert-authority`:                                      "not among the signers",
	} {
		name, err := verify(t, signatures.NewSigner(key), start+" "+key.Public+" a comment")
		if refusal != "" {
			require.ErrorContains(t, err, refusal, start)
			continue
		}
		require.NoError(t, err, start)
		assert.Equal(t, "owner", name)
	}
	name, err := verify(t, signatures.NewSigner(key), `old valid-before="20200101" `+key.Public, "renewed "+key.Public)
	require.NoError(t, err)
	assert.Equal(t, "renewed", name)
}

func TestCertificates(t *testing.T) {
	authority, user := testenv.NewKey(t), testenv.NewKey(t)
	issue := func(principal string, kind uint32, until int) task.Signer {
		cert := &ssh.Certificate{
			Key: user.PublicKey(), CertType: kind, ValidPrincipals: []string{principal},
			ValidBefore: uint64(time.Date(until, 1, 1, 0, 0, 0, 0, time.UTC).Unix()),
		}
		require.NoError(t, cert.SignCert(rand.Reader, authority))
		signer, err := ssh.NewCertSigner(cert, user)
		require.NoError(t, err)
		return signatures.NewSigner(signer)
	}
	trusted := "*@example.com cert-authority " + authority.Public
	name, err := verify(t, issue("owner@example.com", ssh.UserCert, 2031), trusted)
	require.NoError(t, err)
	assert.Equal(t, "owner@example.com", name)
	for refusal, signer := range map[string]task.Signer{
		"expired":             issue("owner@example.com", ssh.UserCert, 2029),
		"not for a user":      issue("owner@example.org", ssh.UserCert, 2031),
		"for a user among *@": issue("owner@example.com", ssh.HostCert, 2031),
	} {
		_, err := verify(t, signer, trusted)
		require.ErrorContains(t, err, refusal)
	}
	_, err = verify(t, issue("owner@example.com", ssh.UserCert, 2031), "owner@example.com "+authority.Public)
	require.ErrorContains(t, err, "not among the signers")
}

// A securityKey signs as a FIDO token does, with the given flags.
type securityKey struct {
	testenv.Key
	flags byte
}

func (k securityKey) PublicKey() ssh.PublicKey {
	key, _ := ssh.ParsePublicKey(ssh.Marshal(struct{ Type, Key, Application string }{
		ssh.KeyAlgoSKED25519, string(k.Private[ed25519.SeedSize:]), "ssh:",
	}))
	return key
}

func (k securityKey) Sign(_ io.Reader, data []byte) (*ssh.Signature, error) {
	application, message, fields := sha256.Sum256([]byte("ssh:")), sha256.Sum256(data), []byte{k.flags, 0, 0, 0, 1}
	return &ssh.Signature{
		Format: ssh.KeyAlgoSKED25519, Blob: ed25519.Sign(k.Private, slices.Concat(application[:], fields, message[:])), Rest: fields,
	}, nil
}

func TestASecurityKeyMustBeTouched(t *testing.T) {
	touched := securityKey{testenv.NewKey(t), 1}
	_, err := verify(t, signatures.NewSigner(touched), line("owner", touched.PublicKey()))
	require.NoError(t, err)
	_, err = verify(t, signatures.NewSigner(securityKey{touched.Key, 0}), line("owner", touched.PublicKey()))
	require.ErrorContains(t, err, "user presence")
}

func TestASignatureForACommitDoesNotCount(t *testing.T) {
	key := testenv.NewKey(t)
	signature, err := sshsig.Sign(strings.NewReader(statement), key, sshsig.HashSHA512, "git")
	require.NoError(t, err)
	_, err = signatures.Verifier{}.Verify(t.Context(), []string{"owner " + key.Public},
		evidence.Signature{Statement: statement, Value: base64.StdEncoding.EncodeToString(signature.Marshal())})
	require.ErrorContains(t, err, "namespace")
}

// socketPath is short enough for any system.
func socketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "agent") //nolint:usetesting // its path holds the test's name
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

func serveAgent(t *testing.T) (agent.Agent, string) {
	keyring := agent.NewKeyring()
	listener, err := net.Listen("unix", socketPath(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = agent.ServeAgent(keyring, conn) // it ends with the connection
		}
	}()
	return keyring, listener.Addr().String()
}

func TestOpenKey(t *testing.T) {
	key, dir := testenv.NewKey(t), testenv.NewDir(t)
	keyring, socket := serveAgent(t)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(key.Private, "", []byte("open"))
	require.NoError(t, err)
	dir.Write("locked", string(pem.EncodeToMemory(block)))
	dir.Write("notes", "no key")
	open := func(file, passphrase string) error {
		opts := &signatures.KeyOptions{Agent: socket}
		if passphrase != "" {
			opts.Passphrase = func() ([]byte, error) { return []byte(passphrase), nil }
		}
		signer, err := signatures.OpenKey(t.Context(), file, opts)
		if err == nil {
			_, err = verify(t, signer, "owner "+key.Public)
		}
		return err
	}
	require.ErrorContains(t, open(dir.Join("absent"), ""), "cannot be read")
	require.ErrorContains(t, open(dir.Join("notes"), ""), "is not an SSH key")
	require.ErrorContains(t, open(key.File+".pub", ""), "does not hold that key")
	require.ErrorContains(t, open(dir.Join("locked"), ""), "ssh-add")
	require.ErrorContains(t, open(dir.Join("locked"), "wrong"), "cannot be unlocked")
	require.NoError(t, open(dir.Join("locked"), "open"))

	require.NoError(t, keyring.Add(agent.AddedKey{PrivateKey: key.Private}))
	require.NoError(t, open(key.File+".pub", ""))
	require.NoError(t, open(dir.Join("locked"), ""))
}

func TestWithOpenSSH(t *testing.T) {
	testenv.NeedsPrograms(t, "ssh-keygen", "ssh-agent", "ssh-add")
	dir, socket := testenv.NewDir(t), socketPath(t)
	server := exec.Command("ssh-agent", "-D", "-a", socket)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	testenv.Dir{T: t, Path: filepath.Dir(socket)}.Await("s")
	run := func(program string, args ...string) {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Stdin, cmd.Env = dir.Path, strings.NewReader(statement), append(os.Environ(), "SSH_AUTH_SOCK="+socket)
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		run("ssh-keygen", "-q", "-t", kind, "-N", "", "-f", kind)
		run("ssh-add", kind)
		dir.Write("signers", "owner "+dir.Read(kind+".pub"))
		for _, file := range []string{kind, kind + ".pub"} {
			signer, err := signatures.OpenKey(t.Context(), dir.Join(file), &signatures.KeyOptions{Agent: socket})
			require.NoError(t, err)
			value, err := signer.Sign(t.Context(), task.Signing{Statement: statement})
			require.NoError(t, err)
			dir.Write("ours.sig", "-----BEGIN SSH SIGNATURE-----\n"+value+"\n-----END SSH SIGNATURE-----\n")
			run("ssh-keygen", "-Y", "verify", "-n", "longhaul", "-f", "signers", "-I", "owner", "-s", "ours.sig")
			_, err = verify(t, signer, dir.Read("signers"))
			require.NoError(t, err)
		}
	}
}

func TestParseSigners(t *testing.T) {
	key := testenv.NewKey(t).Public
	signers, err := signatures.ParseSigners([]byte("\ufeff# The team\r\n\r\n  owner " + key + "\r\n"))
	require.NoError(t, err)
	assert.Equal(t, []string{"owner " + key}, signers)
	for source, want := range map[string]string{
		"# nobody\n":                          "names no signer",
		key + " owner@laptop":                 "a name followed by a public key",
		"owner " + key + "\nother ssh-rsa\n":  "line 2",
		"owner no-touch-required " + key:      `the option "no-touch-required"`,
		`owner valid-before="soon" ` + key:    "YYYYMMDD",
		strings.Repeat("#", 256<<10) + "\n\n": "over the limit",
	} {
		_, err := signatures.ParseSigners([]byte(source))
		require.ErrorIs(t, err, task.ErrInvalid, want)
		require.ErrorContains(t, err, want)
	}
}

// FuzzSigners holds that no list admits a key which it does not contain.
func FuzzSigners(f *testing.F) {
	stranger := testenv.NewKey(f)
	value, err := signatures.NewSigner(stranger).Sign(f.Context(), task.Signing{Statement: statement})
	require.NoError(f, err)
	key := testenv.NewKey(f).Public
	f.Add("owner "+key, "")
	f.Add(`"a b",* cert-authority,namespaces="*",valid-after="20200101Z" `+key+" c\n#\n", value[:40])
	f.Fuzz(func(t *testing.T, list, damaged string) {
		signers, err := signatures.ParseSigners([]byte(list))
		if err != nil {
			require.ErrorIs(t, err, task.ErrInvalid)
			return
		}
		for _, v := range []string{value, damaged} {
			_, err = signatures.Verifier{}.Verify(t.Context(), signers, evidence.Signature{Statement: statement, Value: v})
			require.Error(t, err)
			assert.NotContains(t, err.Error(), "has a mistake", "what was parsed can be used")
		}
	})
}
