package gitrepo

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
)

// Where the file system ignores case, as a Mac's does, git does not notice that Card.js was renamed to card.js, and
// writes README.md over readme.md. Checks see the disk, so we commit the disk's names and refuse what it cannot hold.

func (l layout) ignoresCase() bool { return fspath.IgnoresCase(filepath.Join(l.dir, ".git")) }

// checkDistinct refuses paths that cannot all exist in dir, which ignores case.
func checkDistinct(dir string, names []string) error {
	first, second, found := filename.Clash(names)
	if !found {
		return nil
	}
	return task.Errorf(task.ErrConflict, "the file system of %s ignores case, so it cannot hold both %s and %s; "+
		"drop one of them with git rm --cached and commit that, or work on a volume that is case-sensitive", dir, first, second)
}

// checkFits refuses a tree that the work tree's file system cannot hold.
func (c cli) checkFits(ctx context.Context, tree string) error {
	if !c.ignoresCase() {
		return nil
	}
	names, err := c.paths(ctx, tree)
	if err != nil {
		return err
	}
	return checkDistinct(c.dir, names)
}

// spellings relates the tracked files to their names on the disk. It is empty where the file system heeds case.
type spellings struct {
	// renamed has the new path of each file that was renamed only in case.
	renamed map[string]string
	// taken has the paths under which a tracked file could be mistaken for a new one.
	taken map[string]bool
}

// spellingsOf looks at the disk, which must ignore case.
func (l layout) spellingsOf(tracked []string) (spellings, error) {
	s := spellings{renamed: map[string]string{}, taken: map[string]bool{}}
	dirs := map[string]bool{}
	for _, name := range tracked {
		for dir := parentOf(name); !dirs[dir]; dir = parentOf(dir) {
			dirs[dir] = true
		}
	}
	disk := fspath.NewSpeller(l.dir)
	for _, name := range tracked {
		stored := disk.Spell(name)
		if stored == name {
			continue
		}
		parts, storedParts := strings.Split(name, "/"), strings.Split(stored, "/")
		for i, part := range storedParts {
			composed := filename.Compose(part)
			switch {
			case composed == filename.Compose(parts[i]): // a Mac may encode accents anew by itself
			case i < len(parts)-1 && dirs[path.Join(storedParts[:i+1]...)]: // both Docs and docs are tracked, and share a folder
			case exists(filepath.Join(l.dir, path.Join(parts[:i]...), composed)):
				parts[i] = composed
			default:
				parts[i] = part
			}
		}
		now := path.Join(parts...)
		s.taken[stored], s.taken[now] = true, true
		if now != name {
			s.renamed[name] = now
		}
	}
	return s, checkDistinct(l.dir, tracked)
}

// respell renames what git has just written to the spelling that it has in git. A folder that holds an ignored
// file keeps its old name when git renames tests to Tests, and the next snapshot would take the rename back.
func (l layout) respell(names []string) error {
	disk, done := fspath.NewSpeller(l.dir), map[string]bool{}
	for _, name := range names {
		parts, stored := strings.Split(name, "/"), strings.Split(disk.Spell(name), "/")
		for i := range parts {
			want := path.Join(parts[:i+1]...)
			if done[want] || filename.Compose(stored[i]) == filename.Compose(parts[i]) {
				continue
			}
			done[want] = true
			if err := os.Rename(filepath.Join(l.dir, path.Dir(want), stored[i]), filepath.Join(l.dir, want)); err != nil {
				return err
			}
		}
	}
	return nil
}

// respellAdded is respell for the files that one tree has and another lacks.
func (c cli) respellAdded(ctx context.Context, from, to string) error {
	if !c.ignoresCase() {
		return nil
	}
	var out strings.Builder
	if err := c.diffTree(ctx, &out, from, to, "--name-only", "--no-renames", "--diff-filter=A", "-z"); err != nil {
		return err
	}
	return c.respell(records(out.String()))
}
