// Package install adds Longhaul to the configuration of coding agents, and removes it again. It changes
// nothing else in their files. Start with [Plan], and then apply each [Change].
package install

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/adapters/plugin"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/durable"
	"github.com/longhaul/longhaul/internal/system/fspath"
)

// Hosts returns the names of the hosts that [Plan] accepts.
func Hosts() []string { return []string{"hermes", "claude", "codex", "gemini", "opencode", "dsh"} }

// A Target describes the Longhaul binary and pool that a host should use.
type Target struct {
	Bin, Root string
	// Flags holds the global flags to give to every command that can run a check or record a decision.
	Flags []string
	Tools []plugin.Tool
	// Remove asks for an uninstall.
	Remove bool
	Choices
	// Before holds the choices of the last install. A permission is withdrawn only if that install granted it,
	// so one that the user granted stays.
	Before Choices
}

// Choices are the options of an install, which an update repeats.
type Choices struct {
	// Unattended pre-approves the tools, and adds a hook that keeps the model at its step.
	Unattended bool
	// Watch runs the stall monitor for as long as the host runs.
	Watch bool
}

// A Change is one file's new content. Nil removes the file, or the empty directory.
type Change struct {
	Path    string
	Content []byte
}

func (c Change) String() string {
	if c.Content == nil {
		return "remove " + c.Path
	}
	return "write " + c.Path
}

// Apply replaces the file atomically. The file keeps its mode, and a symbolic link to it stays a link.
func (c Change) Apply(ctx context.Context) error {
	if c.Content == nil {
		if err := os.Remove(c.Path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	path := fspath.Resolve(c.Path)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".longhaul-")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if old, statErr := os.Stat(path); statErr == nil {
		err = temp.Chmod(old.Mode().Perm())
	}
	if err := errors.Join(err, durable.Finish(ctx, temp, c.Content)); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// Steps holds everything that an install or an uninstall has to do.
type Steps struct {
	Changes  []Change
	Warnings []string
	// Advice is what the person must still do, in whole lines.
	Advice string

	err error
}

// Plan works out every change before any is made, so that one unreadable file stops them all.
func Plan(host string, t Target) (Steps, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return Steps{}, err
	}
	dir := func(variable, usual string) string { return cmp.Or(os.Getenv(variable), filepath.Join(home, usual)) }
	var s Steps
	switch host {
	case "hermes":
		s.hermes(t)
	case "claude":
		s.claude(t, dir("CLAUDE_CONFIG_DIR", ".claude"), dir("CLAUDE_CONFIG_DIR", ""))
	case "codex":
		s.codex(t, dir("CODEX_HOME", ".codex"))
	case "gemini":
		s.gemini(t, filepath.Join(home, ".gemini"))
	case "opencode":
		s.openCode(t, filepath.Join(dir("XDG_CONFIG_HOME", ".config"), "opencode"))
	case "dsh":
		s.dsh(t, dir("DSH_HOME", ".dsh"))
	default:
		s.err = fmt.Errorf("there is no host %q", host)
	}
	if t.Watch && host != "dsh" {
		s.err = errors.New("--watch is for dsh, whose sessions the stall monitor reads")
	}
	return s, s.err
}

// An edit returns a file's new content. A file that does not exist is nil.
type edit func([]byte) ([]byte, error)

// edit plans to pass a file through edits.
func (s *Steps) edit(path string, edits ...edit) {
	old, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		old, err = nil, nil
	}
	if text.IsUTF16(old) {
		err = errors.New("it is in UTF-16; save it as UTF-8")
	}
	const bom = "\uFEFF"
	content, hadBOM := bytes.CutPrefix(bytes.Clone(old), []byte(bom))
	for _, edit := range edits {
		if err == nil {
			content, err = edit(content)
		}
	}
	if hadBOM {
		content = append([]byte(bom), content...)
	}
	if info, statErr := os.Lstat(path); content == nil && statErr == nil && !info.Mode().IsRegular() {
		content = []byte{} // removing a link would leave our entry in the file that it leads to
	}
	if err != nil {
		s.err = errors.Join(s.err, fmt.Errorf("%s: %w; nothing was changed", path, err))
	} else if !bytes.Equal(old, content) {
		s.Changes = append(s.Changes, Change{path, content})
	}
}

// own plans to write or remove a file that belongs entirely to Longhaul.
func (s *Steps) own(t Target, path string, content []byte) {
	switch old, err := os.ReadFile(path); {
	case t.Remove && !errors.Is(err, fs.ErrNotExist):
		s.Changes = append(s.Changes, Change{Path: path})
	case !t.Remove && !bytes.Equal(old, content):
		s.Changes = append(s.Changes, Change{path, content})
	}
}
