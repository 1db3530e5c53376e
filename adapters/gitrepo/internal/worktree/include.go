package worktree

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

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/snapshot"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// includeFile lists the ignored files that a new worktree needs, in the syntax of .gitignore.
const includeFile = ".worktreeinclude"

// copyIncluded copies the files that includeFile lists from the project's checkout. It leaves out any that git would
// commit here.
func (w *Worktree) copyIncluded(ctx context.Context, c *openWorktree) error {
	wanted, err := w.noteIncluded(ctx, c)
	if err != nil {
		return err
	}
	for _, name := range wanted {
		if err := copyFile(filepath.Join(w.project, name), filepath.Join(c.Dir, name)); err != nil {
			return fmt.Errorf("%s lists a file that cannot be copied: %w", includeFile, err)
		}
	}
	return nil
}

// noteIncluded returns the files to copy, after recording them in the git directory of the task's own checkout. It
// also records the listed files that only the project ignores, since a worktree that is made again may already have
// committed one.
func (w *Worktree) noteIncluded(ctx context.Context, c *openWorktree) (wanted []string, err error) {
	listed, found, err := c.listIncluded(ctx, w.project)
	if err != nil || !found {
		return nil, err
	}
	wanted, err = c.IgnoredAmong(ctx, slices.DeleteFunc(slices.Clone(listed), func(name string) bool {
		return c.NotADirectoryAbove(name) != "" || git.Exists(filepath.Join(c.Dir, name))
	}))
	if err != nil {
		return nil, err
	}
	private, err := git.Repo{Git: c.Git.In(w.project)}.IgnoredAmong(ctx, listed)
	if err != nil {
		return nil, err
	}
	owner := w.main.Layout
	if w.lasting {
		owner = c.Layout
	}
	return wanted, snapshot.NoteIncluded(owner, w.project, git.Union(wanted, private))
}

// listIncluded returns the untracked files of a project that its includeFile lists, if there is one.
func (c *openWorktree) listIncluded(ctx context.Context, project string) (listed []string, found bool, err error) {
	patterns, err := os.ReadFile(filepath.Join(project, includeFile))
	if errors.Is(err, fs.ErrNotExist) {
		patterns, err = os.ReadFile(filepath.Join(c.Dir, includeFile))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	decoded := filepath.Join(c.GitDir, "longhaul-include")
	defer os.Remove(decoded)
	if err == nil {
		err = os.WriteFile(decoded, text.Decode(patterns), 0o600)
	}
	if err != nil {
		return nil, true, fmt.Errorf("%s cannot be read: %w", includeFile, err)
	}
	out, err := c.Git.In(project).Run(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-from="+decoded)
	return slices.DeleteFunc(git.Records(out), func(name string) bool { return strings.HasSuffix(name, "/") }), true, err
}

// copyFile copies a link as a link, and a file with its permissions. It replaces nothing.
func copyFile(from, to string) error {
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
