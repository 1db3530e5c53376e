package gitrepo

import (
	"context"
	"errors"
	"io"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/orchestrate"
)

// Patch implements [orchestrate.Worktrees]. Nothing calls it, and it goes when the port drops it.
func (w *Workspace) Patch(ctx context.Context, id orchestrate.RepoID, from, to string, out io.Writer) error {
	r, err := w.owner(id).Location().Open()
	if err := errors.Join(err, git.CheckIDs(from, to)); err != nil {
		return err
	}
	return r.DiffTree(ctx, out, from, to, "--patch", "--find-renames", "--stat=100")
}
