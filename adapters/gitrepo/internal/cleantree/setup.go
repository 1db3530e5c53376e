package cleantree

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
)

// These limit the spare copies of what setup made. They cover a seeded database or generated code, but not a second
// copy of all the dependencies.
const (
	maxSpareFiles = 500
	maxSpareBytes = 64 << 20
)

func (t *Tree) spares() string { return filepath.Join(t.slot, "spare") }

// SetUp calls run, and keeps the files that it creates for as long as key stays the same.
func (t *Tree) SetUp(ctx context.Context, key string, run func() error) error {
	if t.parts == nil {
		return errNoCheckout
	}
	content := fileIDs(t.parts)
	t.record.Kept = slices.DeleteFunc(t.record.Kept, func(name string) bool { return content[name] != "" })
	earlier := set{}.add(t.record.Kept...).add(t.record.KeptDirs...)
	files, dirs, err := t.listOutsideGit()
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Concat(files, dirs), func(name string) bool { return earlier[name] })
	if key != t.record.Key || len(t.notIntact(t.record.Kept)) > 0 {
		if err := t.discardKept(); err != nil {
			return err
		}
	}
	// The record forgets the earlier files first, so that nothing is kept of a setup that fails or is killed.
	t.record.Key, t.record.Kept, t.record.KeptDirs, t.isSetUp = key, nil, nil, false
	if err := t.save(ctx, 0); err != nil {
		return err
	}
	if err := run(); err != nil {
		return err
	}
	return t.keepAllBut(ctx, set{}.add(others...))
}

func (t *Tree) listOutsideGit() (files, emptyDirs []string, err error) {
	gitDirs := set{}
	for _, p := range t.parts {
		gitDirs.add(path.Join(p.folder, ".git"))
	}
	return list(t.dir, "", gitDirs)
}

// discardKept deletes what setup made, with the directories that this leaves empty.
func (t *Tree) discardKept() error {
	layout := git.Layout{Dir: t.dir}
	for _, name := range slices.Concat(t.record.Kept, t.record.KeptDirs) {
		if layout.NotADirectoryAbove(name) != "" {
			continue
		}
		// A directory that has come to hold other files stays.
		if err := os.Remove(t.path(name)); errors.Is(err, fs.ErrPermission) {
			return err
		}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if os.Remove(t.path(dir)) != nil {
				break
			}
		}
	}
	return nil
}

func (t *Tree) keepAllBut(ctx context.Context, others set) error {
	files, dirs, err := t.listOutsideGit()
	if err != nil {
		return err
	}
	isOther := func(name string) bool { return others[name] }
	files, dirs = slices.DeleteFunc(files, isOther), slices.DeleteFunc(dirs, isOther)
	if err := t.copySpares(files); err != nil {
		return err
	}
	t.record.Kept, t.record.KeptDirs, t.isSetUp = files, dirs, true
	return t.save(ctx, t.vouchFor(t.record.Intact, files))
}

// copySpares copies as many of the named files as the limits allow. Those nearest the root come first, since tests
// are more likely to write to them than to a file deep within a dependency.
func (t *Tree) copySpares(names []string) error {
	if err := removeAll(t.spares()); err != nil {
		return err
	}
	names = slices.SortedStableFunc(slices.Values(names), func(a, b string) int {
		return cmp.Compare(strings.Count(a, "/"), strings.Count(b, "/"))
	})
	room := int64(maxSpareBytes)
	for _, name := range names[:min(len(names), maxSpareFiles)] {
		info, err := os.Lstat(t.path(name))
		if err != nil || info.Size() > room {
			continue
		}
		room -= info.Size()
		spare := filepath.Join(t.spares(), name)
		if copyWithTime(t.path(name), spare) != nil { // a file that cannot be copied goes without a spare
			if err := os.RemoveAll(spare); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyWithTime keeps the modification time, so that a build tool does not take an old output for a fresh one.
func copyWithTime(from, to string) error {
	info, err := os.Lstat(from)
	if err == nil {
		err = git.CopyFile(from, to)
	}
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	return os.Chtimes(to, time.Time{}, info.ModTime())
}

// sortKept returns the files that setup made and that may stay, given the names that the content needs. The damaged
// ones are those that a run has changed and that have no spare.
//
// After such damage everything is dropped, because an installer does not repair a package that it believes to be
// complete. If this holder has run its setup already, that waits for the next one.
func (t *Tree) sortKept(content set) (intact, damaged []string) {
	changed, displaced := set{}.add(t.notIntact(t.record.Kept)...), false
	for _, name := range t.record.Kept {
		switch {
		case content[name]:
			displaced = true
		case !changed[name]:
			intact = append(intact, name)
		case !git.Exists(filepath.Join(t.spares(), name)):
			damaged = append(damaged, name)
		}
	}
	if (displaced || len(damaged) > 0) && !t.isSetUp {
		t.record.Kept, t.record.KeptDirs = nil, nil
		return nil, nil
	}
	return intact, damaged
}

// restoreKept puts back the missing directories that setup made, and the missing files that have a spare, unless the
// content is in their way. It returns the files that it has put back.
func (t *Tree) restoreKept() (restored []string, err error) {
	isFree := func(name string) bool {
		return !git.Exists(t.path(name)) && git.Layout{Dir: t.dir}.NotADirectoryAbove(name) == ""
	}
	for _, name := range t.record.KeptDirs {
		if isFree(name) {
			if err := os.MkdirAll(t.path(name), 0o755); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range t.notIntact(t.record.Kept) {
		if spare := filepath.Join(t.spares(), name); isFree(name) && git.Exists(spare) {
			if err := copyWithTime(spare, t.path(name)); err != nil {
				return nil, err
			}
			restored = append(restored, name)
		}
	}
	return restored, nil
}
