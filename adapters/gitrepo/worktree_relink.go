package gitrepo

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
)

// relink repairs the two absolute paths that tie a worktree to its repository,
// after the pool was moved, copied or restored elsewhere. git worktree repair
// would, for a copy, take over the original's worktree.
func (w *worktree) relink(ctx context.Context) (cli, error) {
	link, gitDir := filepath.Join(w.Dir(), ".git"), w.record(ctx)
	if info, err := os.Lstat(link); err != nil || !info.Mode().IsRegular() || gitDir == "" {
		return cli{}, task.Errorf(task.ErrNotFound, "%s is not a worktree of the task's repository", w.Dir())
	}
	err := errors.Join(
		os.WriteFile(filepath.Join(gitDir, "gitdir"), []byte(fspath.Resolve(link)+"\n"), 0o644),
		os.WriteFile(link, []byte("gitdir: "+gitDir+"\n"), 0o644))
	if err != nil {
		return cli{}, err
	}
	return w.repo.cli()
}

// record returns the git directory that the task's repository keeps for this
// worktree's branch, or "" if there is none.
func (w *worktree) record(ctx context.Context) string {
	records := filepath.Join(w.main.commonDir, "worktrees")
	entries, _ := os.ReadDir(records) // there may be none
	for _, entry := range entries {
		gitDir := fspath.Resolve(filepath.Join(records, entry.Name()))
		head, _ := w.main.git.withEnv("GIT_DIR="+gitDir).run(ctx, "symbolic-ref", "--quiet", "HEAD") // a broken record is not ours
		if head == headsPrefix+w.branch {
			return gitDir
		}
	}
	return ""
}
