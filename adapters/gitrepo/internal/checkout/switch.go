package checkout

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// A Switcher changes the files of a checkout from one tree to another. Git writes them in place, so a kill or a full
// disk leaves some half written. While git writes, the Switcher keeps a note from which it can put them back.
type Switcher struct {
	Checkout
	note string
}

// These name the notes of switches. Each purpose has its own note, because each is guarded by a different lock.
const (
	ForMerge   = "longhaul-merging.json"
	ForUnpack  = "longhaul-unpacking.json"
	ForSync    = "longhaul-syncing.json"
	forLanding = "longhaul-landing.json"
)

// Switcher returns a Switcher that keeps the note for the given purpose, such as [ForMerge].
func (c Checkout) Switcher(purpose string) Switcher {
	return Switcher{c, filepath.Join(c.GitDir, purpose)}
}

// A Switch is a change of files from one commit or tree to another. Head is the commit that is checked out meanwhile,
// if any.
type Switch struct {
	Head string `json:"head"`
	From string `json:"from"`
	To   string `json:"to"`
	// Keep names the untracked files that already had their new content, which an undo must not delete.
	Keep []string `json:"keep,omitempty"`
}

// Run makes the switch, and leaves the real index alone. It refuses if that would replace anything but byProducts and
// unchanged files of s.From.
func (sw Switcher) Run(ctx context.Context, s Switch, byProducts []repo.File) error {
	s, err := sw.clearWay(ctx, s, byProducts)
	if err != nil {
		return err
	}
	return sw.WithIndexOf(ctx, s.From, func(prog git.Program, _ string) error {
		if err := sw.Write(ctx, prog, s); err != nil {
			return err
		}
		return sw.Finish()
	})
}

// Write changes the files and prog's index, which must be up to date. It leaves the note, so the caller must call
// [Switcher.Finish].
func (sw Switcher) Write(ctx context.Context, prog git.Program, s Switch) error {
	if err := git.UpdateIndex(ctx, prog, s.Keep, "--add"); err != nil {
		return err
	}
	if _, err := prog.Run(ctx, "read-tree", "--dry-run", "-m", "-u", "--no-recurse-submodules", s.From, s.To); err != nil {
		return task.Errorf(task.ErrConflict, "a file in %s is in the way (%w); move it, and try again", sw.Dir, err)
	}
	if err := git.WriteJSON(ctx, sw.note, s); err != nil {
		return err
	}
	if _, err := prog.Run(ctx, "read-tree", "-m", "-u", "--no-recurse-submodules", s.From, s.To); err != nil {
		_ = sw.Undo(context.WithoutCancel(ctx)) // if this fails too, the note stays for the next call
		return fmt.Errorf("the files in %s cannot be written, as on a full disk: %w; try again once they can", sw.Dir, err)
	}
	return sw.respellAdded(ctx, s.From, s.To)
}

// Undo puts back the files of a switch that did not finish. It leaves whatever someone has edited or committed since.
func (sw Switcher) Undo(ctx context.Context) error {
	return sw.Recover(ctx, func(Switch, repo.Head) error { return nil })
}

// Recover is like [Switcher.Undo]. If there was such a switch, it also calls repair before it removes the note.
func (sw Switcher) Recover(ctx context.Context, repair func(Switch, repo.Head) error) error {
	data, err := os.ReadFile(sw.note)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var s Switch
	if err := cmp.Or(err, json.Unmarshal(data, &s), git.CheckIDs(s.From, s.To)); err != nil {
		return fmt.Errorf("%s cannot be read: %w; remove it", sw.note, err)
	}
	head, err := sw.Head(ctx)
	if err != nil && !errors.Is(err, task.ErrNotFound) {
		return err
	}
	if head.Commit == s.Head {
		if err := sw.rollBack(ctx, s); err != nil {
			return fmt.Errorf("half-written files in %s cannot be put back: %w; try again, or mend them by hand and remove %s",
				sw.Dir, err, sw.note)
		}
	}
	if err := repair(s, head); err != nil {
		return err
	}
	return sw.Finish()
}

// rollBack removes the files that git was writing, and restores their old content.
func (sw Switcher) rollBack(ctx context.Context, s Switch) error {
	changes, err := sw.Diff(ctx, s.From, s.To)
	if err != nil {
		return err
	}
	var old []string
	for _, change := range changes {
		if slices.Contains(s.Keep, change.Path) || git.IsSubmodule(change.File) || sw.NotADirectoryAbove(change.Path) != "" {
			continue
		}
		left, err := sw.leftByGit(ctx, change, s)
		if err != nil {
			return err
		}
		if left {
			_ = os.Remove(filepath.Join(sw.Dir, change.Path)) // it may be missing
		}
		if change.Kind != repo.Added {
			old = append(old, change.Path)
		}
	}
	// Only now is it known which are missing, since removing card.js may also have removed Card.js.
	old = slices.DeleteFunc(old, func(name string) bool { return git.Exists(filepath.Join(sw.Dir, name)) })
	if len(old) == 0 {
		return nil
	}
	err = sw.WithPrivateIndex(func(prog git.Program, _ string) error {
		if _, err := prog.Run(ctx, "read-tree", s.From); err != nil {
			return err
		}
		_, err := prog.WithStdin(strings.Join(old, "\x00")+"\x00").Run(ctx, "checkout-index", "-z", "--stdin")
		return err
	})
	if err != nil {
		return err
	}
	return sw.respellAdded(ctx, s.To, s.From)
}

// leftByGit reports whether a file looks as git would leave it when cut off: it is missing, or holds the start of its
// old or new content.
func (sw Switcher) leftByGit(ctx context.Context, change repo.Change, s Switch) (bool, error) {
	path := filepath.Join(sw.Dir, change.Path)
	target, err := os.Readlink(path)
	found := []byte(target)
	if err != nil {
		if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
			return errors.Is(err, fs.ErrNotExist), nil
		}
		found, err = os.ReadFile(path)
	}
	if err != nil {
		return false, err
	}
	holding := map[repo.ChangeKind][]string{repo.Added: {s.To}, repo.Modified: {s.To, s.From}, repo.Deleted: {s.From}}
	for _, tree := range holding[change.Kind] {
		var whole bytes.Buffer
		if err := sw.Git.Stream(ctx, &whole, "cat-file", "--filters", tree+":"+change.Path); err != nil {
			return false, err
		}
		if bytes.HasPrefix(whole.Bytes(), found) {
			return true, nil
		}
	}
	return false, nil
}

// Begin checks and notes a switch, for a caller that has more to do than [Switcher.Run] does. It returns the switch to
// give to [Switcher.Write].
func (sw Switcher) Begin(ctx context.Context, s Switch, byProducts []repo.File) (Switch, error) {
	s, err := sw.clearWay(ctx, s, byProducts)
	if err != nil {
		return s, err
	}
	return s, git.WriteJSON(ctx, sw.note, s)
}

// Finish removes the note of a switch that has ended.
func (sw Switcher) Finish() error { return os.Remove(sw.note) }
