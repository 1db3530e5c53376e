package filestore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/system/pooldir"
)

// scopesDir has a file for each session and project, with the id of its active
// task. They are too many for the file of profiles, which SagTask reads too.
const scopesDir = ownDir + "/selected"

func (s *Store) scopeFile(scope string) string { return filepath.Join(s.dir, scopesDir, scope) }

func (s *Store) activeInScope(scope string) (string, error) {
	id, err := os.ReadFile(s.scopeFile(scope))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(id)), err
}

func (s *Store) setActiveInScope(ctx context.Context, scope, id string) error {
	return s.locked(ctx, poolLock, func(root *os.Root) error {
		if err := root.MkdirAll(scopesDir, pooldir.DirMode); err != nil {
			return err
		}
		return writeStamped(root, scopesDir+"/"+scope, []byte(id+"\n"))
	})
}

// scopes returns the names of the sessions and projects that have an active task.
func (s *Store) scopes() (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, scopesDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return slices.DeleteFunc(names, func(name string) bool { return !ident.IsScope(name) }), err
}
