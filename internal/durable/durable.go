// Package durable writes files so that a crash leaves the old or the new content.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"runtime"
)

// Write creates a file with data, and syncs it. It replaces what is at name,
// without following a link there. On failure no file is left.
func Write(root *os.Root, name string, data []byte) error {
	if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if err := Finish(f, data); err != nil {
		return errors.Join(err, root.Remove(name))
	}
	return nil
}

// Finish writes data to f, syncs it and closes it.
func Finish(f *os.File, data []byte) error {
	_, err := f.Write(data)
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// Replace puts data at name by way of the file temp, which is the caller's alone.
func Replace(root *os.Root, temp, name string, data []byte) error {
	if err := Write(root, temp, data); err != nil {
		return err
	}
	return Rename(root, temp, name)
}

// Rename renames a file and syncs the directory that it arrives in.
func Rename(root *os.Root, from, to string) error {
	if err := root.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(root, path.Dir(to))
}

// SyncDir makes a directory's entries durable, where the system has a way to.
func SyncDir(root *os.Root, name string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := root.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
