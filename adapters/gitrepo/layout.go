package gitrepo

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/internal/system/gitenv"
	"github.com/longhaul/longhaul/task"
)

// poolPrefix starts the names, in the root of a work tree, of the pool's files.
const poolPrefix = ".sag_"

// A layout says where the parts of a repository are.
type layout struct {
	dir       string
	gitDir    string // for this work tree alone
	commonDir string // shared with linked worktrees
	own       bool
	// running is the directory, in the pool, of the notes on which locks our git commands take.
	running string
}

// locate looks in r.dir only, so a pool inside another repository is never
// mistaken for a part of it.
func (r *repo) locate() (layout, error) {
	l := layout{dir: r.dir, gitDir: filepath.Join(r.dir, ".git"), own: r.taskID != ""}
	if err := r.checkInPool(); err != nil {
		return l, err
	}
	_, err := os.Stat(l.gitDir)
	if errors.Is(err, fs.ErrNotExist) {
		return l, task.Errorf(task.ErrNotFound, "there is no git repository in %s", r.dir)
	}
	if err != nil {
		return l, err
	}
	l.gitDir, l.commonDir = gitenv.Dirs(r.dir)
	l.running = r.workspace.lockFile(fmt.Sprintf("git-%.8x", sha256.Sum256([]byte(fspath.Resolve(l.commonDir)))))
	return l, nil
}

// checkInPool keeps a task's own repository from being a way out of the pool.
func (r *repo) checkInPool() error {
	if r.taskID == "" {
		return nil
	}
	if !ident.Task(r.taskID) {
		return task.Errorf(task.ErrInvalid, "%q is not a task id", r.taskID)
	}
	for _, path := range []string{r.dir, filepath.Join(r.dir, ".git")} {
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			return task.Errorf(task.ErrInvalid, "%s is a link or a file, and a task's own repository must lie in the pool; to work elsewhere, create a task with workdir", path)
		}
	}
	return nil
}

func (l layout) excludeFile() string { return filepath.Join(l.commonDir, "info", "exclude") }

// belongsToPool reports whether a path in the work tree is bookkeeping.
func belongsToPool(path string) bool { return strings.HasPrefix(path, poolPrefix) }

// untracks reports whether a tracked path drops out of snapshots. In someone
// else's repository the pool's files are left as they were committed.
func (l layout) untracks(path string) bool { return l.own && belongsToPool(path) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// checkIDs keeps anything but an object id, which a state file could hold,
// from reaching git's command line.
func checkIDs(ids ...string) error {
	for _, id := range ids {
		if len(id) != 40 && len(id) != 64 || strings.Trim(id, "0123456789abcdef") != "" {
			return task.Errorf(task.ErrNotFound, "%q is not a git object id", id)
		}
	}
	return nil
}

func checkBranch(branch string) error {
	if plumbing.NewBranchReferenceName(branch).Validate() != nil {
		return task.Errorf(task.ErrInvalid, "%q is not a branch name", branch)
	}
	return nil
}

// fileID is a [task.File]'s ID.
func fileID(mode, object string) string { return mode + ":" + object }
