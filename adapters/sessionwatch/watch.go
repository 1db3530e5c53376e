package sessionwatch

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

// rootCheck is how often Watch looks for a folder that is new or was replaced,
// of which the system does not tell.
const rootCheck = time.Second

// Watch implements [bridge.Activity], for every folder below, also new ones.
func (f *Folder) Watch(ctx context.Context, moved func(session string)) error {
	ticker := time.NewTicker(rootCheck)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if root, err := os.Stat(f.dir); err == nil {
			if err := f.watchUntilReplaced(ctx, root, ticker.C, moved); err != nil {
				return err
			}
			continue
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	return nil
}

func (f *Folder) watchUntilReplaced(ctx context.Context, root fs.FileInfo, tick <-chan time.Time, moved func(string)) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	for err = addTree(watcher, f.dir); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
			if now, _ := os.Stat(f.dir); now == nil || !os.SameFile(root, now) {
				return nil
			}
		case err = <-watcher.Errors:
			if errors.Is(err, fsnotify.ErrEventOverflow) {
				return nil // new folders may have been missed, so start again
			}
		case event := <-watcher.Events:
			if event.Name == f.dir && event.Has(fsnotify.Remove|fsnotify.Rename) {
				return nil
			}
			if event.Has(fsnotify.Create) {
				err = addTree(watcher, event.Name)
			}
			if name, err := filepath.Rel(f.dir, event.Name); err == nil {
				moved(sessionOf(filepath.ToSlash(name)))
			}
		}
	}
	return err
}

// addTree watches a directory before it lists it, so that no new one slips between.
func addTree(watcher *fsnotify.Watcher, dir string) error {
	if info, _ := os.Stat(dir); info == nil || !info.IsDir() {
		return nil
	}
	if err := watcher.Add(dir); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	entries, _ := os.ReadDir(dir) // a scan cannot read it either
	for _, entry := range entries {
		if entry.IsDir() {
			if err := addTree(watcher, filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}
