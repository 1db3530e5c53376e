package cleantree

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

type set map[string]bool

func (s set) add(names ...string) set {
	for _, name := range names {
		s[name] = true
	}
	return s
}

// readDir lists a directory, after giving its owner back any access that a command took away.
func readDir(dir string) ([]fs.DirEntry, error) {
	info, err := os.Lstat(dir)
	if err == nil && info.Mode().Perm()&0o700 != 0o700 {
		err = os.Chmod(dir, info.Mode().Perm()|0o700)
	}
	if err != nil {
		return nil, err
	}
	return os.ReadDir(dir)
}

// sweep deletes everything below a folder of root except the files in stay, and reports whether that left the folder
// empty. It follows no link.
func sweep(root, folder string, stay set) (empty bool, err error) {
	entries, err := readDir(filepath.Join(root, folder))
	if err != nil {
		return false, err
	}
	empty = true
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		unwanted := !stay[name]
		if entry.IsDir() {
			unwanted, err = sweep(root, name, stay)
		}
		if err == nil && unwanted {
			err = os.Remove(filepath.Join(root, name))
		}
		if err != nil {
			return false, err
		}
		empty = empty && unwanted
	}
	return empty, nil
}

// removeAll is [os.RemoveAll], but also removes read-only directories, such as those of Go's module cache.
func removeAll(name string) error {
	if os.RemoveAll(name) == nil {
		return nil
	}
	_, err := sweep(name, "", nil)
	return errors.Join(err, os.Remove(name))
}

// list names the files, links and empty directories below a folder of root, except what is in or below skip.
func list(root, folder string, skip set) (files, emptyDirs []string, err error) {
	entries, err := readDir(filepath.Join(root, folder))
	if err != nil {
		return nil, nil, err
	}
	if len(entries) == 0 {
		return nil, []string{folder}, nil
	}
	for _, entry := range entries {
		switch name := path.Join(folder, entry.Name()); {
		case skip[name]:
		case entry.IsDir():
			below, emptyBelow, err := list(root, name, skip)
			if err != nil {
				return nil, nil, err
			}
			files, emptyDirs = append(files, below...), append(emptyDirs, emptyBelow...)
		case entry.Type()&^fs.ModeSymlink == 0:
			files = append(files, name)
		}
	}
	return files, emptyDirs, nil
}
