package gitrepo

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/longhaul/longhaul/task"
)

// Patch implements [task.Repo]. It needs the git program.
func (r *repo) Patch(ctx context.Context, from, to string, omit []task.File, w io.Writer) error {
	c, err := r.cli()
	if err := errors.Join(err, checkIDs(from, to)); err != nil {
		return err
	}
	if _, err := c.git.run(ctx, "cat-file", "-e", to); err == nil {
		return c.patch(ctx, from, to, w)
	}
	return c.withScratchObjects(func(c cli) error {
		present, err := c.Snapshot(ctx, omit)
		if err != nil {
			return err
		}
		if present.Tree != to {
			return task.Errorf(task.ErrConflict, "files in %s changed while they were compared; try again", r.dir)
		}
		return c.patch(ctx, from, to, w)
	})
}

// patch writes the differences between two trees for a person or a reviewer to read.
func (c cli) patch(ctx context.Context, from, to string, w io.Writer, options ...string) error {
	return c.diffTree(ctx, w, from, to, append([]string{"--patch", "--find-renames"}, options...)...)
}

// diffTree compares two trees by their content alone. No setting can pass a file off as binary, or start a program.
func (c cli) diffTree(ctx context.Context, w io.Writer, from, to string, options ...string) error {
	if err := c.objectIDs(ctx, &from, &to); err != nil {
		return err
	}
	if err := c.fetchDiffering(ctx, from, to); err != nil {
		return err
	}
	// The neutral HEAD is never read here, so it does not matter that from may be a tree.
	return c.withNeutralGit(from, func(git program) error {
		args := slices.Concat([]string{"diff-tree", "-r", "--ignore-submodules=none"}, options, []string{from, to, "--"})
		return git.withConfig("core.quotePath=false").stream(ctx, w, args...)
	})
}
