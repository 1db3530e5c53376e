package gitrepo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/internal/system/durable"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
)

// A worktree is an [orchestrate.Worktree]. No hook runs for what it does.
type worktree struct {
	main   cli
	repo   *repo
	taskID string
	branch string
	// project is the checkout that its ignored files and submodules are taken from.
	project string
	// lasting is set for a branch task's, which may move a submodule since it is not removed after a merge.
	lasting bool
}

// notes is what is remembered about a worktree, in its git directory. They are
// first written once it is checked out in full.
type notes struct {
	Prepared bool `json:"prepared,omitempty"`
	// PreparedFor takes the place of Prepared for a branch task.
	PreparedFor string `json:"prepared_for,omitempty"`
	// Submodules maps the path of each to the commit that it was last taken to.
	Submodules map[string]string `json:"submodules,omitempty"`
	ByProducts []task.File       `json:"by_products,omitempty"`
	// LooseByProducts are the by-products within submodules.
	LooseByProducts looseFiles `json:"loose,omitempty"`
	// Conflicts names the files that a merge has put markers in.
	Conflicts []string `json:"conflicts,omitempty"`
	// AsMerged has a digest of each of them, as the latest merge left it.
	AsMerged map[string]string `json:"as_merged,omitempty"`
}

// A checkout is a worktree that exists.
type checkout struct {
	cli
	notes
}

const notesName = "longhaul.json"

func (c *checkout) notesFile() string { return filepath.Join(c.gitDir, notesName) }

func (c *checkout) save() error { return writeJSON(c.notesFile(), c.notes) }

func writeJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	dir, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return durable.Swap(dir, filepath.Base(path), data)
}

func (w *worktree) open(ctx context.Context) (*checkout, error) {
	engine, err := w.repo.cli()
	if err == nil && !w.belongs(engine.layout) {
		engine, err = w.relink(ctx)
	}
	if err != nil {
		return nil, err
	}
	c := &checkout{cli: engine}
	data, err := os.ReadFile(c.notesFile())
	if err == nil && json.Unmarshal(data, &c.notes) != nil {
		c.notes = notes{} // a power cut can empty the file, and the work must outlast that
	}
	return c, err
}

func (w *worktree) Dir() string    { return w.repo.dir }
func (w *worktree) Branch() string { return w.branch }

func withoutHooks(git program) program { return git.withConfig("core.hooksPath=" + os.DevNull) }

func (w *worktree) Ensure(ctx context.Context, from string) (prepared bool, err error) {
	c, warnings, err := w.ensure(ctx, from)
	if err != nil {
		return false, err
	}
	for _, warning := range warnings {
		c.git.log.Warn(warning)
	}
	return c.Prepared, nil
}

func (w *worktree) ensure(ctx context.Context, from string) (c *checkout, warnings []string, err error) {
	c, err = w.open(ctx)
	if err != nil {
		c, err = w.create(ctx, from)
	} else if w.lasting && !exists(filepath.Join(c.gitDir, includedName)) { // an earlier release kept no record
		_, err = w.noteIncluded(ctx, c)
	}
	if err != nil {
		return nil, nil, err
	}
	warnings, err = c.fillSubmodules(ctx, w.project)
	return c, warnings, err
}

func (w *worktree) create(ctx context.Context, from string) (*checkout, error) {
	if err := checkIDs(from); err != nil {
		return nil, err
	}
	trash, err := w.remove(ctx)
	if err != nil {
		return nil, err
	}
	if len(trash.Paths) > 0 {
		w.main.git.log.Warn("finished removing a worktree, whose ignored files are in " + trash.Dir)
	}
	tip, err := w.main.Tip(ctx, w.branch)
	if err == nil && tip == "" {
		err = w.main.setBranch(ctx, w.branch, "", from)
	}
	if err != nil {
		return nil, err
	}
	err = w.main.whileSharing(ctx, "worktrees", func() error {
		// Forcing twice replaces the record of a worktree that was deleted by hand, or half made.
		_, err := withoutHooks(w.main.changingRefs(headsPrefix+w.branch)).run(ctx, "worktree", "add", "--quiet", "--force", "--force", "--", w.Dir(), w.branch)
		return err
	})
	if err != nil {
		return nil, err
	}
	engine, err := w.repo.cli()
	if err != nil {
		return nil, err
	}
	c := &checkout{cli: engine}
	c.primeStatCache(ctx)
	if tip != "" {
		if err := c.inheritConflicts(ctx, from, tip); err != nil {
			return nil, err
		}
	}
	recordGenerated := trackGenerated(c.dir, c.gitDir)
	if err := w.copyIncluded(ctx, c); err != nil {
		return nil, err
	}
	if err := recordGenerated(); err != nil {
		return nil, err
	}
	return c, c.save()
}

// remove deletes a worktree that has no notes: it was never handed out, or [worktree.giveUp]
// has said what goes to the trash. The directory goes last, as the sign that there is more to do.
func (w *worktree) remove(ctx context.Context) (trash task.Trash, err error) {
	entries, _ := os.ReadDir(w.Dir()) // usually there is nothing
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == ".git" || filename.IsLitter(entry.Name()) })
	l, err := w.repo.locate()
	linked := err == nil && w.belongs(l)
	if len(entries) > 0 && !linked {
		return trash, task.Errorf(task.ErrCorrupt, "%s is no longer a worktree of the task's repository; save what you need from it, and remove it", w.Dir())
	}
	if notes := filepath.Join(l.gitDir, notesName); linked && exists(notes) {
		return trash, task.Errorf(task.ErrFailed, "the worktree %s may hold work, but %s cannot be read; check its permissions, and try again", w.Dir(), notes)
	}
	if linked {
		trash, err = w.fillTrash(l)
		if err != nil {
			return trash, err
		}
	}
	for _, entry := range entries {
		if err := os.RemoveAll(filepath.Join(w.Dir(), entry.Name())); err != nil {
			return trash, err
		}
	}
	if linked {
		if err := w.main.whileSharing(ctx, "worktrees", func() error { return os.RemoveAll(l.gitDir) }); err != nil {
			return trash, err
		}
	}
	return trash, os.RemoveAll(w.Dir())
}

// belongs reports whether a worktree is linked to the task's repository.
func (w *worktree) belongs(l layout) bool {
	return exists(l.gitDir) && fspath.Resolve(filepath.Dir(l.gitDir)) == fspath.Resolve(filepath.Join(w.main.commonDir, "worktrees"))
}

func (w *worktree) MarkPrepared(ctx context.Context) error {
	c, err := w.open(ctx)
	if err != nil {
		return err
	}
	c.Prepared = true
	return c.save()
}

func (w *worktree) Observe(ctx context.Context, run func() error) (created, changed []string, err error) {
	c, err := w.open(ctx)
	if err != nil {
		return nil, nil, err
	}
	// Each look into the submodules follows a snapshot, which refuses any that would make git run a program.
	var before, after looseFiles
	var beforeErr, runErr error
	footprint, err := task.Trace(ctx, w.repo, c.ByProducts, func() {
		before, beforeErr = c.allLooseFiles(ctx)
		runErr = run()
	})
	if err == nil {
		after, err = c.allLooseFiles(context.WithoutCancel(ctx))
	}
	if err := cmp.Or(beforeErr, err); err != nil {
		return nil, nil, errors.Join(runErr, err)
	}
	for _, work := range before.changedFrom(c.LooseByProducts) {
		delete(after, work)
	}
	c.ByProducts, c.LooseByProducts = footprint.ByProducts, after
	return footprint.Created, footprint.Changed, errors.Join(runErr, c.save())
}

// Work implements [orchestrate.Worktree].
func (w *worktree) Work(ctx context.Context, commit string) ([]task.Change, error) {
	c, err := w.open(ctx)
	if err := cmp.Or(err, checkIDs(commit)); err != nil {
		return nil, err
	}
	fork, err := c.git.run(ctx, "merge-base", commit, "HEAD")
	if err != nil {
		return nil, err
	}
	preview, err := w.repo.Preview(ctx, fork, c.ByProducts)
	return preview.Changes, err
}
