package gitrepo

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

	"github.com/longhaul/longhaul/task"
)

// A switcher changes the files of a work tree from one tree to another. Git
// writes them in place, so a kill or a full disk leaves some half written. A
// note, which lasts while git writes, lets the switcher take that back.
type switcher struct {
	cli
	note string
}

// Each purpose has its own note, because each is under another lock.
const (
	forMerge   = "longhaul-merging.json"
	forUnpack  = "longhaul-unpacking.json"
	forSync    = "longhaul-syncing.json"
	forLanding = "longhaul-landing.json"
)

func (c cli) switcher(purpose string) switcher { return switcher{c, filepath.Join(c.gitDir, purpose)} }

// A fileSwitch goes between two commits or trees, while the commit Head, if any, is checked out.
type fileSwitch struct {
	Head string `json:"head"`
	From string `json:"from"`
	To   string `json:"to"`
	// Keep names files that were there before, with the content that arrives.
	Keep []string `json:"keep,omitempty"`
}

// run makes the switch, unless it would replace anything but byProducts and the
// files of s.From as they are there.
func (w switcher) run(ctx context.Context, s fileSwitch, byProducts []task.File) error {
	if err := w.checkFits(ctx, s.To); err != nil {
		return err
	}
	changes, err := w.Diff(ctx, s.From, s.To)
	if err != nil {
		return err
	}
	s.Keep, err = w.clearCollisions(ctx, changes, byProducts)
	if err != nil {
		return err
	}
	return w.withIndexOf(ctx, s.From, func(git program, _ string) error {
		if err := w.write(ctx, git, s); err != nil {
			return err
		}
		return os.Remove(w.note)
	})
}

// write changes the files and git's index, which must be up to date. It leaves the note for its caller to remove.
func (w switcher) write(ctx context.Context, git program, s fileSwitch) error {
	if err := updateIndex(ctx, git, s.Keep, "--add"); err != nil {
		return err
	}
	if _, err := git.run(ctx, "read-tree", "--dry-run", "-m", "-u", "--no-recurse-submodules", s.From, s.To); err != nil {
		return task.Errorf(task.ErrConflict, "a file in %s is in the way (%w); move it, and try again", w.dir, err)
	}
	if err := writeJSON(w.note, s); err != nil {
		return err
	}
	if _, err := git.run(ctx, "read-tree", "-m", "-u", "--no-recurse-submodules", s.From, s.To); err != nil {
		_ = w.undo(context.WithoutCancel(ctx)) // if this fails too, the note stays for the next call
		return fmt.Errorf("the files in %s cannot be written, as on a full disk: %w; try again once they can", w.dir, err)
	}
	return w.respellAdded(ctx, s.From, s.To)
}

// undo takes back a switch that did not finish. It leaves what someone has
// edited or committed since.
func (w switcher) undo(ctx context.Context) error {
	return w.recover(ctx, func(fileSwitch, task.Head) error { return nil })
}

// recover is undo that also calls repair, if there was such a switch, before it forgets that.
func (w switcher) recover(ctx context.Context, repair func(fileSwitch, task.Head) error) error {
	data, err := os.ReadFile(w.note)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var s fileSwitch
	if err := cmp.Or(err, json.Unmarshal(data, &s), checkIDs(s.From, s.To)); err != nil {
		return fmt.Errorf("%s cannot be read: %w; remove it", w.note, err)
	}
	head, err := w.Head(ctx)
	if err != nil && !errors.Is(err, task.ErrNotFound) {
		return err
	}
	if head.Commit == s.Head {
		if err := w.rollBack(ctx, s); err != nil {
			return fmt.Errorf("half-written files in %s cannot be put back: %w; try again, or mend them by hand and remove %s", w.dir, err, w.note)
		}
	}
	if err := repair(s, head); err != nil {
		return err
	}
	return os.Remove(w.note)
}

func (w switcher) rollBack(ctx context.Context, s fileSwitch) error {
	changes, err := w.Diff(ctx, s.From, s.To)
	if err != nil {
		return err
	}
	var old []string
	for _, change := range changes {
		if slices.Contains(s.Keep, change.Path) || isSubmodule(change.File) || w.notADirectoryAbove(change.Path) != "" {
			continue
		}
		left, err := w.leftByGit(ctx, change, s)
		if err != nil {
			return err
		}
		if left {
			_ = os.Remove(filepath.Join(w.dir, change.Path)) // it may be missing
		}
		if change.Kind != task.Added {
			old = append(old, change.Path)
		}
	}
	// Only now is it known which are missing, since removing card.js may also have removed Card.js.
	old = slices.DeleteFunc(old, func(name string) bool { return exists(filepath.Join(w.dir, name)) })
	if len(old) == 0 {
		return nil
	}
	err = w.withPrivateIndex(func(git program, _ string) error {
		if _, err := git.run(ctx, "read-tree", s.From); err != nil {
			return err
		}
		_, err := git.withStdin(strings.Join(old, "\x00")+"\x00").run(ctx, "checkout-index", "-z", "--stdin")
		return err
	})
	if err != nil {
		return err
	}
	return w.respellAdded(ctx, s.To, s.From)
}

// leftByGit reports whether a file is missing, or holds the start of its old or its new content.
func (w switcher) leftByGit(ctx context.Context, change task.Change, s fileSwitch) (bool, error) {
	path := filepath.Join(w.dir, change.Path)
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
	holding := map[task.ChangeKind][]string{task.Added: {s.To}, task.Modified: {s.To, s.From}, task.Deleted: {s.From}}
	for _, tree := range holding[change.Kind] {
		var whole bytes.Buffer
		if err := w.git.stream(ctx, &whole, "cat-file", "--filters", tree+":"+change.Path); err != nil || bytes.HasPrefix(whole.Bytes(), found) {
			return err == nil, err
		}
	}
	return false, nil
}
