package gitrepo

import (
	"context"
	"errors"
	"io"
	"path/filepath"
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
		return c.withoutAttributes().patch(ctx, from, to, w)
	}
	return c.withScratchObjects(func(c cli) error {
		present, err := c.Snapshot(ctx, omit)
		if err != nil {
			return err
		}
		if present.Tree != to {
			return task.Errorf(task.ErrConflict, "files in %s changed while they were compared; try again", r.dir)
		}
		return c.withoutAttributes().patch(ctx, from, to, w)
	})
}

// withoutAttributes returns an engine that finds no .gitattributes, with which the work could pass its own files off as binary.
func (c cli) withoutAttributes() cli {
	c.git = c.git.withEnv("GIT_DIR="+c.gitDir, "GIT_WORK_TREE="+c.gitDir, "GIT_INDEX_FILE="+filepath.Join(c.gitDir, "longhaul-no-index"))
	c.git.dir = c.gitDir
	return c
}

// patch runs none of the programs that git's configuration may name for a diff.
func (c cli) patch(ctx context.Context, from, to string, w io.Writer, options ...string) error {
	return c.git.withConfig("core.quotePath=false").stream(ctx, w, slices.Concat(
		[]string{"diff-tree", "-r", "--patch", "--find-renames", "--no-color", "--no-textconv", "--no-ext-diff", "--ignore-submodules=none"}, options, []string{from, to, "--"})...)
}
