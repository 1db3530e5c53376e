package tasktest

import (
	"context"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// Clone returns the repository at dir, as a clone of one that stands for a server. Branch tasks in it can move to
// any workspace that has such a clone. It has nothing checked out, and shares the server's branches under their own names.
func (w *Workspace) Clone(dir string, server *Repo) *Repo {
	clone := w.at(dir)
	clone.objects, clone.head, clone.server = server.objects, "", server
	return clone
}

// Upstream implements [task.Workspace].
func (w *Workspace) Upstream(_ context.Context, workdir, base string) (repo.Upstream, error) {
	if server := w.at(workdir).server; server != nil {
		return repo.Upstream{Remote: server.dir, Branch: base}, nil
	}
	return repo.Upstream{}, nil
}

// FindClone implements [task.Workspace].
func (w *Workspace) FindClone(_ context.Context, u repo.Upstream) (workdir, base string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for dir, repo := range w.repos {
		if repo.server != nil && repo.server.dir == u.Remote {
			return dir, u.Branch, nil
		}
	}
	return "", "", task.Errorf(task.ErrForbidden, "this host is allowed no clone of %s", u.Remote)
}

func (b *branchRepo) Carrier() task.Carrier { return carrier{&Remote{}, b.workspace, true} }
