package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/alecthomas/kong"
	"golang.org/x/term"

	"github.com/longhaul/longhaul/adapters/signatures"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// keyPlaceholder stands for the path of the person's key in the commands that are printed for them.
const keyPlaceholder = "YOUR_SSH_KEY"

// signers returns the signers in the file given with --signers, or nil without that flag.
func (s settings) signers() ([]string, error) {
	if s.Signers == "" {
		return nil, nil
	}
	f, err := os.Open(kong.ExpandPath(s.Signers))
	if err != nil {
		return nil, fmt.Errorf("--signers: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, 1<<20)) // more than the parser takes
	if err != nil {
		return nil, fmt.Errorf("--signers: %w", err)
	}
	list, err := signatures.ParseSigners(data)
	if err != nil {
		return nil, fmt.Errorf("--signers: %s: %w", s.Signers, err)
	}
	return list, nil
}

// terminalInput returns standard input if a person is typing there.
func (c *console) terminalInput() (*os.File, bool) {
	f, isFile := c.stdin.(*os.File)
	return f, isFile && term.IsTerminal(int(f.Fd()))
}

// openKey returns the signer for a key file, or nil if file is empty.
func (c *console) openKey(ctx context.Context, file string) (task.Signer, error) {
	if file == "" {
		return nil, nil
	}
	opts := &signatures.KeyOptions{}
	if in, ok := c.terminalInput(); ok {
		opts.Passphrase = func() ([]byte, error) {
			fmt.Fprintf(c.stderr, "Passphrase for %s: ", text.Line(file))
			defer fmt.Fprintln(c.stderr)
			return term.ReadPassword(int(in.Fd()))
		}
	}
	signer, err := signatures.OpenKey(ctx, kong.ExpandPath(file), opts)
	if err != nil {
		return nil, fmt.Errorf("--key: %w", err)
	}
	return signer, nil
}

// keyFlags are those of a command that can sign.
type keyFlags struct {
	Key string `placeholder:"FILE" help:"Sign with this SSH key. For a .pub file, ssh-agent signs."`
	Yes bool   `help:"Sign without asking. Only a terminal is ever asked."`
}

// signer returns nil if there is no key.
func (k keyFlags) signer(ctx context.Context, c *console) (task.Signer, error) {
	key, err := c.openKey(ctx, k.Key)
	if key == nil {
		return nil, err
	}
	return showingSigner{c, key, k.Yes}, nil
}

// A showingSigner prints what it is about to sign, and on a terminal asks first.
type showingSigner struct {
	*console
	key       task.Signer
	confirmed bool
}

func (s showingSigner) Sign(ctx context.Context, signing task.Signing) (string, error) {
	s.printf("To sign: %s.", signing.Meaning)
	var rows [][]string
	for _, edit := range signing.Edits {
		rows = append(rows, []string{edit})
	}
	for _, change := range signing.Changes {
		rows = append(rows, []string{change.Path, change.Describe()})
	}
	s.table("  ", rows)
	if signing.Tree != "" {
		s.printf("  In full:   git diff %s %s", short(signing.Base), short(signing.Tree))
	}
	for _, command := range signing.Commands {
		s.printf("  Check:     %s", command)
	}
	s.printf("  Statement: %s", signing.Statement)
	if _, onTerminal := s.terminalInput(); onTerminal && !s.confirmed {
		if err := s.confirm(ctx); err != nil {
			return "", err
		}
	}
	return s.key.Sign(ctx, signing)
}

func (s showingSigner) confirm(ctx context.Context) error {
	fmt.Fprint(s.stderr, "Sign this? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.stdin).ReadString('\n') // the end of input is a no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("you did not confirm")
		}
		return nil
	}
}

// howToSign extends an error about a missing signature with the command that signs.
func (s settings) howToSign(err error, args ...string) error {
	if !errors.Is(err, task.ErrUnsigned) {
		return err
	}
	return fmt.Errorf("%w; in your own terminal, run: %s", err, s.commandLine(append(args, "--key", keyPlaceholder)...))
}
