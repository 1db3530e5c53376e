package filestore

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/internal/system/pooldir"
)

// Clone copies the pool's records into dir, without the tasks' checkouts, and returns the Store there.
// Unlike other reads it repairs nothing, so the pool stays unchanged. It takes no lock, so nothing should
// write to the pool meanwhile.
func (s *Store) Clone(dir string) (*Store, error) {
	err := s.inPool(func(root *os.Root) error {
		return fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			switch wanted := isRecord(name, entry); {
			case err != nil:
				return err
			case entry.IsDir() && !wanted:
				return fs.SkipDir
			case entry.IsDir():
				return os.MkdirAll(filepath.Join(dir, name), pooldir.DirMode)
			case !wanted:
				return nil
			}
			data, err := root.ReadFile(name)
			if errors.Is(err, fs.ErrNotExist) {
				return nil // a link to nothing
			}
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(dir, name), data, pooldir.FileMode)
		})
	})
	if err != nil {
		return nil, err
	}
	return New(dir, &Options{Logger: s.log})
}

// isRecord reports whether a name in the pool is one of the store's files, or leads to one.
func isRecord(name string, entry fs.DirEntry) bool {
	parts := strings.Split(name, "/")
	switch {
	case entry == nil:
		return false
	case len(parts) == 1:
		return entry.IsDir() || slices.Contains([]string{activeName, oldActiveName, rulesName}, name)
	case parts[0] == ownDir:
		return parts[1] == "tasks" || strings.HasPrefix(name, scopesDir) || strings.HasPrefix(name, lastGoodOf(""))
	}
	return slices.Contains([]string{stateName, logName, sagfile.PlansDir, sagfile.SnapshotsDir, sagfile.TranscriptsDir}, parts[1])
}

// Profiles returns the profiles that have ever selected a task, sorted by name, followed by the names that
// stand for sessions and projects.
func (s *Store) Profiles(ctx context.Context) ([]string, error) {
	active, err := s.pointers(ctx)
	scopes, scopesErr := s.scopes()
	return append(slices.Sorted(maps.Keys(active)), scopes...), errors.Join(err, scopesErr)
}
