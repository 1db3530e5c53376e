package checkout

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// clearWay refuses a switch that would lose a file, removes the by-products in its way, and returns it with Keep
// filled in.
func (c Checkout) clearWay(ctx context.Context, s Switch, byProducts []repo.File) (Switch, error) {
	if err := c.checkFits(ctx, s.To); err != nil {
		return s, err
	}
	changes, err := c.Diff(ctx, s.From, s.To)
	if err != nil {
		return s, err
	}
	s.Keep, err = c.clearCollisions(ctx, changes, byProducts)
	return s, err
}

// Collisions holds the files that lie where changes are about to be written, other than the tracked files that they
// change. Git protects untracked files from a checkout or a merge, but silently replaces ignored ones, so every write
// looks for these first.
type Collisions struct {
	// Irreplaceable would be lost for good.
	Irreplaceable []string
	// byProducts may be removed.
	byProducts []string
	// identical already have their new content.
	identical []string
}

// clearCollisions removes the by-products that changes would replace. If anything else would be lost, it removes
// nothing and refuses. It returns the files that already have their new content.
func (c Checkout) clearCollisions(ctx context.Context, changes []repo.Change, byProducts []repo.File) (identical []string, err error) {
	found, err := c.Collisions(ctx, changes, byProducts)
	if err != nil {
		return nil, err
	}
	if len(found.Irreplaceable) > 0 {
		return nil, task.Errorf(task.ErrConflict,
			"this would replace %s in %s, which git does not track and could not restore, so nothing was changed; "+
				"keep the incoming work off that path, or ask the user to move what is there, and try again",
			text.List(found.Irreplaceable, 5), c.Dir)
	}
	for _, name := range found.byProducts {
		if err := os.Remove(filepath.Join(c.Dir, name)); err != nil {
			return nil, err
		}
	}
	return found.identical, nil
}

// Collisions finds what lies in the way of changes, and changes nothing.
func (c Checkout) Collisions(ctx context.Context, changes []repo.Change, byProducts []repo.File) (found Collisions, err error) {
	key := func(name string) string { return name }
	if c.IgnoresCase() { // otherwise renaming Readme to README would collide with itself
		key = filename.Fold
	}
	var occupied, samePath []string
	tracked := map[string]bool{}
	for _, change := range changes {
		switch {
		case change.Kind == repo.Added:
		case filename.IsLitter(change.Path) && git.Exists(filepath.Join(c.Dir, change.Path)) && c.NotADirectoryAbove(change.Path) == "":
			occupied = append(occupied, change.Path) // the Finder may have rewritten it, and git would refuse to replace it
		default:
			tracked[key(change.Path)] = true
		}
	}
	arriving := map[repo.File]bool{}
	for _, change := range changes {
		if change.Kind == repo.Deleted {
			continue
		}
		names, err := occupants(c.Layout, change.File)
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
	for _, name := range git.Union(occupied, nil) {
		switch {
		case expendable[name] || filename.IsLitter(name):
			found.byProducts = append(found.byProducts, name)
		case arriving[present[name]]:
			found.identical = append(found.identical, name)
		default:
			found.Irreplaceable = append(found.Irreplaceable, name)
		}
	}
	return found, nil
}

// occupants names what must go before a file can be written: a file or link at its path or in the place of a directory
// above it, or everything in a directory at its path.
func occupants(l git.Layout, file repo.File) (names []string, err error) {
	if above := l.NotADirectoryAbove(file.Path); above != "" {
		return []string{above}, nil
	}
	info, err := os.Lstat(filepath.Join(l.Dir, file.Path))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.IsDir():
		return []string{file.Path}, nil
	case git.IsSubmodule(file):
		return nil, nil // git is told to leave a submodule as it is
	}
	return l.Leaves(file.Path)
}

// identify returns files and links as git would record them, by path. It stores nothing.
func (c Checkout) identify(ctx context.Context, names []string) (files map[string]repo.File, err error) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		info, err := os.Lstat(filepath.Join(c.Dir, name))
		return err != nil || info.Mode().Type()&^fs.ModeSymlink != 0
	})
	if len(names) == 0 {
		return nil, nil
	}
	files = map[string]repo.File{}
	err = c.WithPrivateIndex(func(prog git.Program, _ string) error {
		if err := git.UpdateIndex(ctx, prog, names, "--add", "--info-only"); err != nil {
			return err
		}
		entries, err := git.ListIndex(ctx, prog)
		for _, entry := range entries {
			files[entry.Path] = entry.File
		}
		return err
	})
	return files, err
}

// CheckSubmodulesFollow refuses a change that moves a submodule which is checked out at some other commit, since the
// next snapshot would move it back.
func (c Checkout) CheckSubmodulesFollow(ctx context.Context, from, to string) error {
	if !git.Exists(filepath.Join(c.Dir, ".gitmodules")) {
		return nil
	}
	changes, err := c.Diff(ctx, from, to)
	files := make([]repo.File, len(changes))
	for i, change := range changes {
		files[i] = change.File
	}
	for _, sub := range c.CheckedOut(git.SubmodulesAmong(files)) {
		if c.SubmoduleHead(ctx, sub.Path) != sub.Commit { // this also refuses one that cannot be read
			return task.Errorf(task.ErrConflict, "the work moves the submodule %s, and a merge writes nothing into one; "+
				"check out %.12s in %s, and try again",
				sub.Path, sub.Commit, filepath.Join(c.Dir, sub.Path))
		}
	}
	return err
}

// checkFits refuses a tree with paths that differ only in case, if the checkout's file system cannot tell them apart.
func (c Checkout) checkFits(ctx context.Context, tree string) error {
	if !c.IgnoresCase() {
		return nil
	}
	names, err := c.Paths(ctx, tree)
	if err != nil {
		return err
	}
	return git.CheckDistinct(c.Dir, names)
}

// respell renames what git has just written to the spelling that it has in git. On a disk that ignores case, a folder
// that holds an ignored file keeps its old name when git renames tests to Tests, and the next snapshot would undo the
// rename.
func respell(l git.Layout, names []string) error {
	disk, done := fspath.NewSpeller(l.Dir), map[string]bool{}
	for _, name := range names {
		parts, stored := strings.Split(name, "/"), strings.Split(disk.Spell(name), "/")
		for i := range parts {
			want := path.Join(parts[:i+1]...)
			if done[want] || filename.Compose(stored[i]) == filename.Compose(parts[i]) {
				continue
			}
			done[want] = true
			if err := os.Rename(filepath.Join(l.Dir, path.Dir(want), stored[i]), filepath.Join(l.Dir, want)); err != nil {
				return err
			}
		}
	}
	return nil
}

// respellAdded calls respell for the files that to has and from lacks.
func (c Checkout) respellAdded(ctx context.Context, from, to string) error {
	if !c.IgnoresCase() {
		return nil
	}
	var out strings.Builder
	if err := c.DiffTree(ctx, &out, from, to, "--name-only", "--no-renames", "--diff-filter=A", "-z"); err != nil {
		return err
	}
	return respell(c.Layout, git.Records(out.String()))
}
