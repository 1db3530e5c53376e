package gitrepo

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/longhaul/longhaul/internal/fspath"
)

// relink mends the two absolute paths that tie a worktree to its repository,
// after the pool was moved, copied or restored elsewhere. git worktree repair
// would, for a copy, take over the original's worktree.
func (w *worktree) relink() error {
	link := filepath.Join(w.Dir(), ".git")
	if info, err := os.Lstat(link); err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // there is no worktree to mend
	}
	if l, err := w.repo.locate(); err != nil || w.belongs(l) {
		return err
	}
	records := filepath.Join(w.main.commonDir, "worktrees")
	entries, _ := os.ReadDir(records) // with none, there is nothing to link to
	for _, entry := range entries {
		gitDir := fspath.Resolve(filepath.Join(records, entry.Name()))
		if head, _ := os.ReadFile(filepath.Join(gitDir, "HEAD")); strings.TrimSpace(string(head)) == "ref: refs/heads/"+w.branch {
			return errors.Join(
				os.WriteFile(filepath.Join(gitDir, "gitdir"), []byte(fspath.Resolve(link)+"\n"), 0o644),
				os.WriteFile(link, []byte("gitdir: "+gitDir+"\n"), 0o644))
		}
	}
	return nil
}
