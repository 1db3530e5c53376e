package gitrepo

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/internal/system/pooldir"
	"github.com/longhaul/longhaul/task"
)

func (r *repo) Init(ctx context.Context, screens ...task.Screen) error {
	if r.taskID == "" {
		return task.Errorf(task.ErrForbidden, "%s is not the task's own repository", r.dir)
	}
	if err := r.ensure(ctx, r.workspace.newHash(ctx, r.taskID)); err != nil {
		return err
	}
	// SagTask's lines, so that it finds the file as it expects.
	err := extendIgnoreFile(r.dir, ".gitignore",
		".sag_task_state.json", ".sag_artifacts/", ".sag_executions/", ".sag_worktrees/", ".sag_metrics.jsonl", "__pycache__/", "*.pyc")
	if err != nil {
		return err
	}
	if _, err := r.Head(ctx); !errors.Is(err, task.ErrNotFound) {
		return err
	}
	return r.commitFirst(ctx, screens)
}

// ensure makes an empty repository if there is none, whose objects are named by hash.
func (r *repo) ensure(ctx context.Context, hash string) error {
	if err := r.checkInPool(); err != nil {
		return err
	}
	if err := os.MkdirAll(r.dir, pooldir.DirMode); err != nil {
		return err
	}
	if !exists(filepath.Join(r.dir, ".git", "HEAD")) {
		if err := r.create(ctx, hash); err != nil {
			return err
		}
	}
	return extendIgnoreFile(r.dir, ".git/info/exclude", "/"+poolPrefix+"*")
}

// create makes the repository aside and then moves it in, because a git that
// is killed leaves one which has a HEAD and does not work.
func (r *repo) create(ctx context.Context, hash string) error {
	gitDir, aside := filepath.Join(r.dir, ".git"), filepath.Join(r.dir, poolPrefix+"init")
	if exists(gitDir) {
		return r.initIn(ctx, r.dir, hash) // someone has put files there, such as hooks
	}
	if err := errors.Join(os.RemoveAll(aside), os.Mkdir(aside, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(aside)
	if err := r.initIn(ctx, aside, hash); err != nil {
		return err
	}
	return fault.Do("rename .git", func() error { return os.Rename(filepath.Join(aside, ".git"), gitDir) })
}

// initIn prefers the program, which probes the file system for modes, links and case.
func (r *repo) initIn(ctx context.Context, dir, hash string) error {
	if program := r.workspace.git; program.path != "" {
		if err := program.checkVersion(); err != nil {
			return err
		}
		_, err := program.in(dir).run(ctx, "init", "--quiet", "--object-format="+hash)
		return err
	}
	_, err := git.PlainInit(dir, false)
	return err
}

func (r *repo) commitFirst(ctx context.Context, screens []task.Screen) error {
	e, err := r.engine()
	if err != nil {
		return err
	}
	snapshot, err := e.Snapshot(ctx, nil)
	if err != nil {
		return err
	}
	tree, err := screened(ctx, e, snapshot.Tree, screens)
	if err != nil {
		return err
	}
	first, err := e.commit(ctx, task.Commit{Tree: tree, Message: "Initial commit\n"})
	if err != nil {
		return err
	}
	branch := plumbing.Main.Short()
	if err := e.setHead(ctx, branch); err != nil {
		return err
	}
	if err := e.setBranch(ctx, branch, "", first.ID); err != nil {
		return err
	}
	return e.resetIndex(ctx)
}

// extendIgnoreFile appends the lines that a file lacks, in its own line ending.
func extendIgnoreFile(dir, name string, lines ...string) error {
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
	if err := errors.Join(fault.Write(name, f, []byte(addition)), f.Close()); err != nil {
		// Half a line would be another pattern.
		return errors.Join(err, os.Truncate(filepath.Join(dir, name), int64(len(old))))
	}
	return nil
}
