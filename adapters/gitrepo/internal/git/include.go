package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// IncludeFile lists the ignored files that a new worktree needs, in the syntax of .gitignore.
const IncludeFile = ".worktreeinclude"

// ListIncluded returns the untracked files of a project that its IncludeFile lists. If the project has no such list, the
// one in this checkout is used.
func (r Repo) ListIncluded(ctx context.Context, project string) (listed []string, found bool, err error) {
	patterns, err := os.ReadFile(filepath.Join(project, IncludeFile))
	if errors.Is(err, fs.ErrNotExist) {
		patterns, err = os.ReadFile(filepath.Join(r.Dir, IncludeFile))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	decoded := filepath.Join(r.GitDir, "longhaul-include")
	defer os.Remove(decoded)
	if err == nil {
		err = os.WriteFile(decoded, text.Decode(patterns), 0o600)
	}
	if err != nil {
		return nil, true, fmt.Errorf("%s cannot be read: %w", IncludeFile, err)
	}
	out, err := r.Git.In(project).Run(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-from="+decoded)
	return slices.DeleteFunc(Records(out), func(name string) bool { return strings.HasSuffix(name, "/") }), true, err
}

// CopyFile copies a link as a link, and a file with its permissions. It replaces nothing.
func CopyFile(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if target, err := os.Readlink(from); err == nil {
		return os.Symlink(target, to)
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Close())
}
