// Package durable writes files so that a crash leaves the old or the new content. Only their owner can read them.
package durable

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"runtime"

	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/internal/system/pooldir"
)

// Write creates a file with data, and syncs it. It replaces what is at name,
// without following a link there. On failure no file is left.
func Write(ctx context.Context, root *os.Root, name string, data []byte) error {
	f, err := create(root, name)
	if err != nil {
		return err
	}
	if err := Finish(ctx, f, data); err != nil {
		return errors.Join(err, root.Remove(name))
	}
	return nil
}

// Finish writes data to f, syncs it and closes it.
func Finish(ctx context.Context, f *os.File, data []byte) error {
	err := fault.Write(ctx, f.Name(), f, data)
	if err == nil {
		err = fault.Do(ctx, "sync "+f.Name(), f.Sync)
	}
	return errors.Join(err, f.Close())
}

// Replace writes data to the file temp, and renames that to name. No other caller may use temp meanwhile.
func Replace(ctx context.Context, root *os.Root, temp, name string, data []byte) error {
	if err := Write(ctx, root, temp, data); err != nil {
		return err
	}
	return Rename(ctx, root, temp, name)
}

// Rename renames a file and syncs the directory that it arrives in.
func Rename(ctx context.Context, root *os.Root, from, to string) error {
	if err := Move(ctx, root, from, to); err != nil {
		return err
	}
	return SyncDir(ctx, root, path.Dir(to))
}

// Move is [Rename] without the sync.
func Move(ctx context.Context, root *os.Root, from, to string) error {
	return fault.Do(ctx, "rename "+to, func() error { return root.Rename(from, to) })
}

// Swap puts data at name as [Replace] does, but syncs nothing. It is for a file
// that may be lost in a power cut, but must not be half written by a crash.
func Swap(ctx context.Context, root *os.Root, name string, data []byte) error {
	temp := name + ".tmp"
	f, err := create(root, temp)
	if err != nil {
		return err
	}
	if err := errors.Join(fault.Write(ctx, name, f, data), f.Close()); err != nil {
		return errors.Join(err, root.Remove(temp))
	}
	return Move(ctx, root, temp, name)
}

func create(root *os.Root, name string) (*os.File, error) {
	if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, pooldir.FileMode)
}

// SyncDir makes a directory's entries durable, where the system has a way to.
func SyncDir(ctx context.Context, root *os.Root, name string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := root.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(fault.Do(ctx, "sync "+name, dir.Sync), dir.Close())
}
