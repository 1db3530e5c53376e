package gitrepo

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/internal/system/gitenv"
	"github.com/longhaul/longhaul/task"
)

// Locate implements [task.Workspace]. It does not run git, since a host asks on every turn.
func (w *Workspace) Locate(_ context.Context, dir string) (at task.Location, err error) {
	root := gitenv.FindRoot(dir)
	if root == "" {
		return at, nil
	}
	if inPool, err := filepath.Rel(fspath.Resolve(w.pool), root); err == nil {
		below, onBranch := strings.CutPrefix(filepath.ToSlash(inPool), branchesDir+"/")
		id, _, _ := strings.Cut(below, "/")
		if id = strings.TrimSuffix(id, subtasksSuffix); onBranch && ident.Task(id) {
			return task.Location{TaskID: id}, nil
		}
		if ident.Task(id) {
			at.TaskID = id
		}
	}
	for ; root != ""; root = superproject(root) {
		at.WorkTrees = append(at.WorkTrees, root)
	}
	return at, nil
}

// superproject returns the work tree that root is a submodule of, or "".
func superproject(root string) string {
	gitDir := gitDirOf(root)
	if !strings.Contains(gitDir, "modules") || root == filepath.Dir(root) {
		return ""
	}
	outer := gitenv.FindRoot(filepath.Dir(root))
	if outer == "" || !fspath.Within(filepath.Join(gitDirOf(outer), "modules"), gitDir) {
		return ""
	}
	return outer
}

func gitDirOf(root string) string {
	dotGit := filepath.Join(root, ".git")
	return gitenv.Follow(dotGit, "gitdir:", dotGit)
}
