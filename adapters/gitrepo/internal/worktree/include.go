package worktree

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/snapshot"
)

// copyIncluded copies the files that [git.IncludeFile] lists from the project's checkout. It leaves out any that git would
// commit here.
func (w *Worktree) copyIncluded(ctx context.Context, c *openWorktree) error {
	wanted, err := w.noteIncluded(ctx, c)
	if err != nil {
		return err
	}
	for _, name := range wanted {
		if err := git.CopyFile(filepath.Join(w.project, name), filepath.Join(c.Dir, name)); err != nil {
			return fmt.Errorf("%s lists a file that cannot be copied: %w", git.IncludeFile, err)
		}
	}
	return nil
}

// noteIncluded returns the files to copy, after recording them in the git directory of the task's own checkout. It
// also records the listed files that only the project ignores, since a worktree that is made again may already have
// committed one.
func (w *Worktree) noteIncluded(ctx context.Context, c *openWorktree) (wanted []string, err error) {
	listed, found, err := c.ListIncluded(ctx, w.project)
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
