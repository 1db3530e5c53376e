package git

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/internal/system/gitenv"
	"github.com/longhaul/longhaul/internal/system/pooldir"
	"github.com/longhaul/longhaul/task"
)

// A Pool is the directory that holds the tasks' own repositories and all lock files, together with the git to use.
type Pool struct {
	Dir string
	Git Program
}

// At returns the location of a repository that is not a task's own.
func (p Pool) At(dir string) Location { return Location{Pool: p, Dir: dir} }

// Own returns the location of a task's own repository.
func (p Pool) Own(taskID string) Location {
	return Location{Pool: p, Dir: filepath.Join(p.Dir, taskID), TaskID: taskID}
}

// LockFile returns the path of the pool's lock with the given name.
func (p Pool) LockFile(name string) string { return filepath.Join(p.Dir, ".longhaul", "locks", name) }

// A Location says where a repository is, or will be once it is made.
type Location struct {
	Pool Pool
	Dir  string
	// TaskID is set only for a task's own repository.
	TaskID string
}

// Locate finds the parts of the repository. It looks in loc.Dir only, so a pool that lies inside another repository is
// never mistaken for a part of it. If there is no repository, the error matches [task.ErrNotFound].
func (loc Location) Locate() (Layout, error) {
	l := Layout{Dir: loc.Dir, GitDir: filepath.Join(loc.Dir, ".git"), own: loc.TaskID != ""}
	if err := loc.checkInPool(); err != nil {
		return l, err
	}
	_, err := os.Stat(l.GitDir)
	if errors.Is(err, fs.ErrNotExist) {
		return l, task.Errorf(task.ErrNotFound, "there is no git repository in %s", loc.Dir)
	}
	if err != nil {
		return l, err
	}
	l.GitDir, l.CommonDir = gitenv.Dirs(loc.Dir)
	l.lockNotes = loc.Pool.LockFile(fmt.Sprintf("git-%.8x", sha256.Sum256([]byte(fspath.Resolve(l.CommonDir)))))
	return l, nil
}

// checkInPool refuses a task's own repository if its id or a link would lead out of the pool.
func (loc Location) checkInPool() error {
	if loc.TaskID == "" {
		return nil
	}
	if !ident.Task(loc.TaskID) {
		return task.Errorf(task.ErrInvalid, "%q is not a task id", loc.TaskID)
	}
	for _, path := range []string{loc.Dir, filepath.Join(loc.Dir, ".git")} {
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			return task.Errorf(task.ErrInvalid, "%s is a link or a file, and a task's own repository must lie in the pool; "+
				"to work elsewhere, create a task with workdir", path)
		}
	}
	return nil
}

// Open returns the repository. It fails if git is missing or too old.
func (loc Location) Open() (Repo, error) {
	prog := loc.Pool.Git
	if prog.Path == "" {
		return Repo{}, ErrNeedsProgram("working with worktrees and diffs")
	}
	l, err := loc.Locate()
	if err != nil {
		return Repo{}, err
	}
	return Repo{Layout: l, Git: prog.In(loc.Dir), poolDir: loc.Pool.Dir}, prog.checkVersion()
}

// Ensure makes a task's own repository if there is none. initIn must make an empty repository in the directory that it
// is given.
func (loc Location) Ensure(ctx context.Context, initIn func(dir string) error) error {
	if err := loc.checkInPool(); err != nil {
		return err
	}
	if err := os.MkdirAll(loc.Dir, pooldir.DirMode); err != nil {
		return err
	}
	if !Exists(filepath.Join(loc.Dir, ".git", "HEAD")) {
		if err := loc.create(ctx, initIn); err != nil {
			return err
		}
	}
	return ExtendIgnoreFile(ctx, loc.Dir, ".git/info/exclude", "/"+poolPrefix+"*")
}

// create makes the repository in a temporary directory and then moves it into place, because a git init that is killed
// leaves a repository which has a HEAD but does not work.
func (loc Location) create(ctx context.Context, initIn func(dir string) error) error {
	gitDir, aside := filepath.Join(loc.Dir, ".git"), filepath.Join(loc.Dir, poolPrefix+"init")
	if Exists(gitDir) {
		return initIn(loc.Dir) // someone has put files there, such as hooks
	}
	if err := errors.Join(os.RemoveAll(aside), os.Mkdir(aside, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(aside)
	if err := initIn(aside); err != nil {
		return err
	}
	return fault.Do(ctx, "rename .git", func() error { return os.Rename(filepath.Join(aside, ".git"), gitDir) })
}

// Init makes an empty repository in dir, with the named hash function.
func (p Program) Init(ctx context.Context, dir, hash string) error {
	if err := p.checkVersion(); err != nil {
		return err
	}
	_, err := p.In(dir).Run(ctx, "init", "--quiet", "--object-format="+hash)
	return err
}

// A Layout says where the parts of a repository are.
type Layout struct {
	Dir       string
	GitDir    string // belongs to this checkout alone
	CommonDir string // shared with linked worktrees
	own       bool   // set for a task's own repository
	// lockNotes is the directory in the pool that holds a [lockNote] for each running git command.
	lockNotes string
}

// ExcludeFile returns the path of the repository's own ignore file.
func (l Layout) ExcludeFile() string { return filepath.Join(l.CommonDir, "info", "exclude") }

// IndexFile returns the path of the real index.
func (l Layout) IndexFile() string { return filepath.Join(l.GitDir, "index") }

// IgnoresCase reports whether the checkout's file system ignores the case of names.
func (l Layout) IgnoresCase() bool { return fspath.IgnoresCase(filepath.Join(l.Dir, ".git")) }

// poolPrefix starts the names of the pool's own files in the root of a checkout.
const poolPrefix = ".sag_"

// BelongsToPool reports whether a path in a checkout is one of the pool's own files.
func BelongsToPool(path string) bool { return strings.HasPrefix(path, poolPrefix) }

// Untracks reports whether snapshots leave out a tracked path. That is so for the pool's files in a task's own
// repository. In any other repository they stay as they were committed.
func (l Layout) Untracks(path string) bool { return l.own && BelongsToPool(path) }

// ExtendIgnoreFile appends the lines that a file lacks, using the file's own line ending.
func ExtendIgnoreFile(ctx context.Context, dir, name string, lines ...string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	content, err := root.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return task.Errorf(task.ErrInvalid, "%s in %s cannot be extended: %w", name, root.Name(), err)
	}
	old, newline := string(content), "\n"
	if strings.Contains(old, "\r\n") {
		newline = "\r\n"
	}
	present := strings.FieldsFunc(old, func(r rune) bool { return r == '\r' || r == '\n' })
	missing := slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(present, line) })
	if len(missing) == 0 {
		return nil
	}
	addition := strings.Join(missing, newline) + newline
	if old != "" && !strings.HasSuffix(old, "\n") {
		addition = newline + addition
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if err := errors.Join(fault.Write(ctx, name, f, []byte(addition)), f.Close()); err != nil {
		// The file is put back, since half a line would be a different pattern.
		return errors.Join(err, os.Truncate(filepath.Join(dir, name), int64(len(old))))
	}
	return nil
}
