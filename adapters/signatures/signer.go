package signatures

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// NewSigner returns a Signer that signs with key without asking for confirmation.
func NewSigner(key ssh.Signer) task.Signer { return keySigner{key} }

type keySigner struct{ key ssh.Signer }

func (k keySigner) Sign(_ context.Context, s task.Signing) (string, error) {
	signature, err := sshsig.Sign(strings.NewReader(s.Statement), k.key, sshsig.HashSHA512, namespace)
	if err != nil {
		return "", err
	}
	return base64.StdEncoding.EncodeToString(signature.Marshal()), nil
}

// KeyOptions holds the optional settings of [OpenKey].
type KeyOptions struct {
	// Agent is the socket of an ssh-agent. Empty means SSH_AUTH_SOCK.
	Agent string
	// Passphrase, if set, is called for an encrypted key that the agent does not hold.
	Passphrase func() ([]byte, error)
}

// OpenKey returns a Signer for the key in a file. A public key, a certificate and a security
// key sign through ssh-agent. So does an encrypted key, if the agent holds it. opts may be nil.
func OpenKey(ctx context.Context, file string, opts *KeyOptions) (task.Signer, error) {
	opts = cmp.Or(opts, &KeyOptions{})
	data, err := readKey(file)
	if err != nil {
		return nil, task.Errorf(task.ErrInvalid, "the key cannot be read: %w", err)
	}
	key, err := ssh.ParsePrivateKey(data)
	if err == nil {
		return NewSigner(key), nil
	}
	held := agentKey{socket: cmp.Or(opts.Agent, os.Getenv("SSH_AUTH_SOCK")), key: publicKeyOf(file, data)}
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	if isLocked && locked.PublicKey != nil {
		held.key = locked.PublicKey
	}
	if held.key == nil && !isLocked {
		return nil, task.Errorf(task.ErrInvalid, "%s is not an SSH key; "+
			"give a file such as ~/.ssh/id_ed25519, or its .pub file to use ssh-agent", file)
	}
	err = held.use(ctx, func(ssh.Signer) error { return nil })
	switch {
	case err == nil:
		return held, nil
	case !isLocked || opts.Passphrase == nil:
		return nil, task.Errorf(task.ErrInvalid, "%s signs through ssh-agent, but %w; add the key with ssh-add -c", file, err)
	}
	passphrase, err := opts.Passphrase()
	if err == nil {
		key, err = ssh.ParsePrivateKeyWithPassphrase(data, passphrase)
	}
	if err != nil {
		return nil, task.Errorf(task.ErrInvalid, "%s cannot be unlocked: %w; try again, or add it to ssh-agent with ssh-add -c", file, err)
	}
	return NewSigner(key), nil
}

// maxKey is far above the size of any key.
const maxKey = 1 << 20

func readKey(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxKey))
	return text.Decode(data), err
}

// publicKeyOf returns the public key in a file or beside it, or nil.
func publicKeyOf(file string, data []byte) ssh.PublicKey {
	beside, _ := readKey(file + ".pub") // most have none
	key, _, _, _, _ := ssh.ParseAuthorizedKey(slices.Concat(data, []byte("\n"), beside))
	return key
}

// An agentKey connects to the agent for each signature, so there is nothing to close.
type agentKey struct {
	socket string
	key    ssh.PublicKey
}

func (a agentKey) Sign(ctx context.Context, s task.Signing) (signature string, err error) {
	err = a.use(ctx, func(key ssh.Signer) error {
		signature, err = NewSigner(key).Sign(ctx, s)
		if err != nil {
			return fmt.Errorf("ssh-agent did not sign, perhaps for want of a confirmation or a touch: %w", err)
		}
		return nil
	})
	return signature, err
}

func (a agentKey) use(ctx context.Context, fn func(ssh.Signer) error) error {
	if a.socket == "" {
		return errors.New("SSH_AUTH_SOCK is not set")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", a.socket)
	if err != nil {
		return fmt.Errorf("the agent cannot be reached: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	keys, err := agent.NewClient(conn).Signers()
	if err != nil {
		return fmt.Errorf("the agent does not list its keys: %w", err)
	}
	for _, key := range keys {
		if a.key != nil && bytes.Equal(key.PublicKey().Marshal(), a.key.Marshal()) {
			return fn(key)
		}
	}
	return errors.New("the agent does not hold that key")
}
