// Package fspath compares paths the way the file system does.
package fspath

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/filename"
)

// Resolve returns the canonical form of an absolute path, as far as the path exists.
// It follows links, and where the file system ignores case it spells names as they are stored.
func Resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return asStored(resolved)
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Resolve(parent), filepath.Base(path))
	}
	return path
}

// asStored respells a path as the file system stores it. It lists a directory only if that may spell the name differently.
func asStored(path string) string {
	parent, name := filepath.Dir(path), filepath.Base(path)
	if parent == path || name == ".." {
		return path
	}
	parent = asStored(parent)
	if !filename.IsASCII(name) || IgnoresCase(path) {
		name = NewSpeller(parent).Spell(name)
	}
	return filepath.Join(parent, name)
}

// IgnoresCase reports whether a file that exists is also found with its name in another case.
func IgnoresCase(path string) bool {
	dir, name := filepath.Split(path)
	other := strings.ToUpper(name)
	if other == name {
		other = strings.ToLower(name)
	}
	return other != name && exists(dir+other)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// A Speller finds how the paths below a directory are stored. It lists each directory once.
type Speller struct {
	root string
	dirs map[string]listing
}

type listing struct {
	// path is the stored spelling of the directory itself.
	path   string
	names  map[string]bool
	byFold map[string]string
}

// NewSpeller returns a Speller for the paths below root.
func NewSpeller(root string) Speller { return Speller{root, map[string]listing{}} }

// Spell returns the stored spelling of a slash-separated path, as far as it exists.
func (s Speller) Spell(name string) string {
	dir, base := s.list(path.Dir(name)), path.Base(name)
	if !dir.names[base] {
		if stored, found := dir.byFold[filename.Fold(base)]; found && exists(filepath.Join(s.root, name)) {
			base = stored
		}
	}
	return path.Join(dir.path, base)
}

func (s Speller) list(dir string) listing {
	if known, found := s.dirs[dir]; found {
		return known
	}
	l := listing{names: map[string]bool{}, byFold: map[string]string{}}
	if dir != path.Dir(dir) {
		l.path = s.Spell(dir)
	}
	entries, _ := os.ReadDir(filepath.Join(s.root, dir)) // names in one that cannot be read stay as they were given
	for _, entry := range entries {
		l.names[entry.Name()], l.byFold[filename.Fold(entry.Name())] = true, entry.Name()
	}
	s.dirs[dir] = l
	return l
}

// Within reports whether path is dir or lies below it.
func Within(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// RemoveIfEmpty removes a directory that holds nothing, or only what a file browser left there.
func RemoveIfEmpty(dir string) {
	if entries, _ := os.ReadDir(dir); len(entries) == 1 && filename.IsLitter(entries[0].Name()) {
		_ = os.Remove(filepath.Join(dir, entries[0].Name())) // if it stays, so does the directory
	}
	_ = os.Remove(dir) // it fails if anything else is there
}
