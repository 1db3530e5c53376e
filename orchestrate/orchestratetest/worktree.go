package orchestratetest

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/longhaul/longhaul/internal/pure/fakemerge"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/tasktest"
)

// content maps paths to what the files hold.
type content = map[string]string

// A worktree has a repository of its own, whose HEAD stands for the subtask's branch.
type worktree struct {
	workspace  *tasktest.Workspace
	taskID     string
	name       orchestrate.WorktreeID
	main, repo *tasktest.Repo
	exists     atomic.Bool

	mu sync.Mutex
	// base is the content that the branch has in common with the task. It is nil if there is no branch.
	base       content
	prepared   bool
	byProducts []task.File
	conflicts  []string
}

func (w *worktree) Dir() string { return w.repo.Dir() }

func (w *worktree) Branch() string {
	return path.Join("worktree", w.taskID, w.name.StepID, w.name.SubtaskID)
}

func (w *worktree) Ensure(ctx context.Context, from string) (prepared bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.exists.Load() {
		return w.prepared, nil
	}
	files := w.repo.Committed()
	if w.base == nil {
		files = w.main.Content(from)
		if files == nil {
			return false, task.Errorf(task.ErrNotFound, "the repository has no commit %s", from)
		}
		w.base = files
	}
	replace(w.repo, w.repo.Files(), files)
	w.prepared, w.byProducts = false, nil
	w.exists.Store(true)
	if err := w.repo.Init(ctx); err != nil {
		return false, err
	}
	return false, commit(ctx, w.repo, nil, "Start\n")
}

func (w *worktree) MarkPrepared(context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.prepared = true
	return nil
}

func (w *worktree) Observe(ctx context.Context, run func() error) (created, changed []string, err error) {
	w.mu.Lock()
	known := w.byProducts
	w.mu.Unlock()
	var runErr error
	footprint, err := task.Trace(ctx, w.repo, known, func() { runErr = run() })
	if err != nil {
		return nil, nil, errors.Join(runErr, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.byProducts = footprint.ByProducts
	return footprint.Created, footprint.Changed, runErr
}

func (w *worktree) Commit(ctx context.Context, message string) (unresolved []string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.conflicts = fakemerge.Unresolved(w.conflicts, w.repo.Files())
	if len(w.conflicts) > 0 {
		return slices.Clone(w.conflicts), nil
	}
	return nil, commit(ctx, w.repo, w.byProducts, message)
}

func (w *worktree) Merge(ctx context.Context, id string) (conflicts []string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ours, theirs := w.repo.Committed(), w.main.Content(id)
	if theirs == nil {
		return nil, task.Errorf(task.ErrNotFound, "the repository has no commit %s", id)
	}
	merged, conflicts := fakemerge.Files(w.base, ours, theirs)
	replace(w.repo, ours, merged)
	w.base, w.conflicts = theirs, slices.Clone(conflicts)
	if len(conflicts) > 0 {
		return conflicts, nil
	}
	return nil, commit(ctx, w.repo, w.byProducts, "Merge the task's latest work\n")
}

func (w *worktree) Land(ctx context.Context, onto task.Head, byProducts []task.File, message string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	before, after := w.main.Content(onto.Commit), w.repo.Committed()
	for name := range w.main.Files() {
		_, tracked := before[name]
		_, arrives := after[name]
		if arrives && !tracked && !slices.ContainsFunc(byProducts, func(f task.File) bool { return f.Path == name }) {
			return task.Errorf(task.ErrConflict, "the work would overwrite %s, which git does not track", name)
		}
	}
	replace(w.main, before, after)
	w.base = after
	return commit(ctx, w.main, byProducts, message)
}

func (w *worktree) Retire(ctx context.Context, message string) (kept bool, trash task.Trash, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.exists.Load() {
		if err := commit(ctx, w.repo, w.byProducts, message); err != nil {
			return true, trash, err
		}
		trash = w.workspace.Discard(w.Dir())
		w.exists.Store(false)
	}
	if maps.Equal(w.base, w.repo.Committed()) {
		w.base = nil
	}
	return w.base != nil, trash, nil
}

func (w *worktree) IgnoredWork(context.Context) ([]string, error) { return w.repo.IgnoredWork(), nil }

// replace turns the files of from into those of to, and leaves any others alone.
func replace(repo *tasktest.Repo, from, to content) {
	for name := range from {
		if _, stays := to[name]; !stays {
			repo.Remove(name)
		}
	}
	for name, data := range to {
		repo.Write(name, data)
	}
}

// commit commits the work tree, if it has changed.
func commit(ctx context.Context, repo task.Repo, byProducts []task.File, message string) error {
	head, err := repo.Head(ctx)
	if err != nil {
		return err
	}
	snapshot, err := repo.Snapshot(ctx, byProducts)
	if err != nil || snapshot.Tree == head.Tree {
		return err
	}
	c, err := repo.Prepare(ctx, task.Draft{Parent: head.Commit, Tree: snapshot.Tree, Message: message, SkipHooks: true})
	if err != nil {
		return err
	}
	return repo.Land(ctx, head.Branch, c)
}

func (w *worktree) Work(context.Context, string) (changes []task.Change, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	files, either := w.repo.Files(), maps.Clone(w.base)
	maps.Copy(either, files)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		change := task.Change{File: task.File{Path: name}, Kind: task.Modified}
		if _, was := w.base[name]; !was {
			change.Kind = task.Added
		} else if _, is := files[name]; !is {
			change.Kind = task.Deleted
		}
		if !fakemerge.Same(name, w.base, files) && !slices.ContainsFunc(w.byProducts, func(f task.File) bool { return f.Path == name }) {
			changes = append(changes, change)
		}
	}
	return changes, nil
}
