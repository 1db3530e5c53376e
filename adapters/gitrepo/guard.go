package gitrepo

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// Git protects tracked and untracked files from a checkout or a merge, but
// replaces ignored ones without a word. So everything that has git write into a
// work tree first looks here for what is in the way.

// collisions is what lies where changes are about to be written, and is not
// among the files that they change.
type collisions struct {
	// irreplaceable would be lost for good.
	irreplaceable []string
	// byProducts may be removed.
	byProducts []string
	// identical already have the content that arrives.
	identical []string
}

// clearCollisions readies the work tree for changes, by removing the by-products that
// they replace. If anything else would be lost it removes nothing, and refuses.
// It returns the files that need not be written.
func (c cli) clearCollisions(ctx context.Context, changes []task.Change, byProducts []task.File) (identical []string, err error) {
	found, err := c.collisions(ctx, changes, byProducts)
	if err != nil {
		return nil, err
	}
	if len(found.irreplaceable) > 0 {
		return nil, task.Errorf(task.ErrConflict,
			"this would replace %s in %s, which git does not track and could not restore, so nothing was changed; keep the incoming work off that path, or ask the user to move what is there, and try again",
			text.List(found.irreplaceable, 5), c.dir)
	}
	for _, name := range found.byProducts {
		if err := os.Remove(filepath.Join(c.dir, name)); err != nil {
			return nil, err
		}
	}
	return found.identical, nil
}

func (c cli) collisions(ctx context.Context, changes []task.Change, byProducts []task.File) (found collisions, err error) {
	key := func(name string) string { return name }
	if c.ignoresCase() { // or renaming Readme to README would collide with itself
		key = filename.Fold
	}
	var occupied, samePath []string
	tracked := map[string]bool{}
	for _, change := range changes {
		switch {
		case change.Kind == task.Added:
		case filename.IsLitter(change.Path) && exists(filepath.Join(c.dir, change.Path)) && c.notADirectoryAbove(change.Path) == "":
			occupied = append(occupied, change.Path) // the Finder may have rewritten it, and git would refuse to replace it
		default:
			tracked[key(change.Path)] = true
		}
	}
	arriving := map[task.File]bool{}
	for _, change := range changes {
		if change.Kind == task.Deleted {
			continue
		}
		names, err := c.occupants(change.File)
		if err != nil {
			return found, err
		}
		names = slices.DeleteFunc(names, func(name string) bool { return tracked[key(name)] })
		if slices.Contains(names, change.Path) {
			samePath, arriving[change.File] = append(samePath, change.Path), true
		}
		occupied = append(occupied, names...)
	}
	present, err := c.identify(ctx, samePath)
	if err != nil {
		return found, err
	}
	expendable := map[string]bool{}
	for _, file := range byProducts {
		expendable[file.Path] = true
	}
	for _, name := range union(occupied, nil) {
		switch {
		case expendable[name] || filename.IsLitter(name):
			found.byProducts = append(found.byProducts, name)
		case arriving[present[name]]:
			found.identical = append(found.identical, name)
		default:
			found.irreplaceable = append(found.irreplaceable, name)
		}
	}
	return found, nil
}

// occupants names what must go before a file can be written: a file or link at
// its path or in the place of a directory above it, or all that is in a
// directory at its path.
func (l layout) occupants(file task.File) (names []string, err error) {
	if above := l.notADirectoryAbove(file.Path); above != "" {
		return []string{above}, nil
	}
	info, err := os.Lstat(filepath.Join(l.dir, file.Path))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.IsDir():
		return []string{file.Path}, nil
	case isSubmodule(file):
		return nil, nil // git is told to leave a submodule as it is
	}
	return l.leaves(file.Path)
}

// notADirectoryAbove returns the file or link that stands where a directory
// above name should be, or "" if there is none.
func (l layout) notADirectoryAbove(name string) string {
	for i, r := range name {
		if r != '/' {
			continue
		}
		info, err := os.Lstat(filepath.Join(l.dir, name[:i]))
		if err != nil {
			return ""
		}
		if !info.IsDir() {
			return name[:i]
		}
	}
	return ""
}

// leaves names the files, links and empty directories in and below dir.
func (l layout) leaves(dir string) (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(l.dir, dir))
	if err != nil || len(entries) == 0 {
		return []string{dir}, err
	}
	for _, entry := range entries {
		below := []string{dir + "/" + entry.Name()}
		if entry.IsDir() {
			below, err = l.leaves(below[0])
			if err != nil {
				return nil, err
			}
		}
		names = append(names, below...)
	}
	return names, nil
}

// identify returns files and links as git would record them, by path. It stores nothing.
func (c cli) identify(ctx context.Context, names []string) (files map[string]task.File, err error) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		info, err := os.Lstat(filepath.Join(c.dir, name))
		return err != nil || info.Mode().Type()&^fs.ModeSymlink != 0
	})
	if len(names) == 0 {
		return nil, nil
	}
	files = map[string]task.File{}
	err = c.withPrivateIndex(func(git program, _ string) error {
		if err := updateIndex(ctx, git, names, "--add", "--info-only"); err != nil {
			return err
		}
		entries, err := listIndex(ctx, git)
		for _, entry := range entries {
			files[entry.Path] = entry.File
		}
		return err
	})
	return files, err
}
