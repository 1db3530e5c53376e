package gitrepo

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/fspath"
	"github.com/longhaul/longhaul/task"
)

// A worktree is an [orchestrate.Worktree]. No hook runs for what it does.
type worktree struct {
	main   cli
	repo   *repo
	branch string
}

// notes is what is remembered about a worktree, in its git directory. They are
// first written once it is checked out in full.
type notes struct {
	Prepared   bool        `json:"prepared,omitempty"`
	ByProducts []task.File `json:"by_products,omitempty"`
	// Conflicts names the files that a merge has put markers in.
	Conflicts []string `json:"conflicts,omitempty"`
}

// A checkout is a worktree that exists.
type checkout struct {
	cli
	notes
}

func (c *checkout) notesFile() string { return filepath.Join(c.gitDir, "longhaul.json") }

func (c *checkout) save() error {
	data, err := json.Marshal(c.notes)
	if err != nil {
		return err
	}
	if err := os.WriteFile(c.notesFile()+".tmp", data, 0o644); err != nil {
		return err
	}
	return os.Rename(c.notesFile()+".tmp", c.notesFile())
}

func (w *worktree) open() (*checkout, error) {
	engine, err := w.repo.cli()
	if err != nil {
		return nil, err
	}
	if !w.belongs(engine.layout) {
		return nil, task.Errorf(task.ErrNotFound, "%s is not a worktree of the task's repository", w.Dir())
	}
	c := &checkout{cli: engine}
	data, err := os.ReadFile(c.notesFile())
	if err == nil {
		err = json.Unmarshal(data, &c.notes)
	}
	return c, err
}

func (w *worktree) Dir() string    { return w.repo.dir }
func (w *worktree) Branch() string { return w.branch }

func withoutHooks(git program) program { return git.withConfig("core.hooksPath=" + os.DevNull) }

func (w *worktree) Ensure(ctx context.Context, from string) (prepared bool, err error) {
	if c, err := w.open(); err == nil {
		return c.Prepared, nil
	}
	if err := errors.Join(checkIDs(from), w.remove()); err != nil {
		return false, err
	}
	tip, err := w.main.Tip(ctx, w.branch)
	if err == nil && tip == "" {
		err = w.main.setBranch(ctx, w.branch, "", from)
	}
	if err != nil {
		return false, err
	}
	// Forcing twice replaces the record of a worktree that was deleted by hand, or half made.
	if _, err := withoutHooks(w.main.git).run(ctx, "worktree", "add", "--quiet", "--force", "--force", "--", w.Dir(), w.branch); err != nil {
		return false, err
	}
	engine, err := w.repo.cli()
	if err != nil {
		return false, err
	}
	return false, (&checkout{cli: engine}).save()
}

// remove deletes a worktree that has no notes, and so no work: it was never
// handed out, or is being retired. The directory goes last, as the sign that
// there is more to do.
func (w *worktree) remove() error {
	entries, _ := os.ReadDir(w.Dir()) // usually there is nothing
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == ".git" })
	l, err := w.repo.locate()
	linked := err == nil && w.belongs(l)
	if len(entries) > 0 && !linked {
		return task.Errorf(task.ErrCorrupt, "%s is no longer a worktree of the task's repository; save what you need from it, and remove it", w.Dir())
	}
	for _, entry := range entries {
		if err := os.RemoveAll(filepath.Join(w.Dir(), entry.Name())); err != nil {
			return err
		}
	}
	if linked {
		if err := os.RemoveAll(l.gitDir); err != nil {
			return err
		}
	}
	return os.RemoveAll(w.Dir())
}

// belongs is false for a worktree in a pool that was moved or copied.
func (w *worktree) belongs(l layout) bool {
	return exists(l.gitDir) && fspath.Resolve(filepath.Dir(l.gitDir)) == fspath.Resolve(filepath.Join(w.main.commonDir, "worktrees"))
}

func (w *worktree) MarkPrepared(context.Context) error {
	c, err := w.open()
	if err != nil {
		return err
	}
	c.Prepared = true
	return c.save()
}

func (w *worktree) Observe(ctx context.Context, run func() error) (changed []string, err error) {
	c, err := w.open()
	if err != nil {
		return nil, err
	}
	before, err := c.Snapshot(ctx, c.ByProducts)
	if err != nil {
		return nil, err
	}
	runErr := run()
	ctx = context.WithoutCancel(ctx)
	after, err := c.Snapshot(ctx, before.Omitted)
	if err != nil {
		return nil, errors.Join(runErr, err)
	}
	changes, err := w.repo.Diff(ctx, before.Tree, after.Tree)
	c.ByProducts = after.Omitted
	for _, change := range changes {
		if change.Kind == task.Added {
			c.ByProducts = append(c.ByProducts, change.File)
		} else {
			changed = append(changed, change.Path)
		}
	}
	return changed, errors.Join(runErr, err, c.save())
}

func (w *worktree) Commit(ctx context.Context, message string) (unresolved []string, err error) {
	c, err := w.open()
	if err != nil {
		return nil, err
	}
	return w.commit(ctx, c, message, false)
}

func (w *worktree) commit(ctx context.Context, c *checkout, message string, evenWithMarkers bool) (unresolved []string, err error) {
	head, err := c.Head(ctx)
	if err != nil {
		return nil, err
	}
	if head.Branch != w.branch {
		return nil, task.Errorf(task.ErrConflict, "the worktree %s has left its branch; check out %s there, with the work on it", w.Dir(), w.branch)
	}
	merged, _ := os.ReadFile(filepath.Join(c.gitDir, "MERGE_HEAD")) // there is none unless a merge stopped
	if len(merged) > 0 {
		if _, err := c.noteConflicts(ctx); err != nil {
			return nil, err
		}
	}
	snapshot, err := c.Snapshot(ctx, c.ByProducts)
	if err != nil {
		return nil, err
	}
	if unresolved, err = c.markersIn(ctx, snapshot.Tree); err != nil || len(unresolved) > 0 && !evenWithMarkers {
		return unresolved, err
	}
	if snapshot.Tree != head.Tree || len(merged) > 0 {
		commit, err := c.commitMerge(ctx, task.Commit{Parent: head.Commit, Tree: snapshot.Tree, Message: message}, strings.TrimSpace(string(merged)))
		if err != nil {
			return nil, err
		}
		if err := c.setBranch(ctx, w.branch, head.Commit, commit.ID); err != nil {
			return nil, err
		}
	}
	_, err = c.git.run(ctx, "reset", "--quiet") // which also ends the merge
	return nil, err
}

// noteConflicts remembers the unmerged files, because git forgets them once they are added.
func (c *checkout) noteConflicts(ctx context.Context) ([]string, error) {
	out, err := c.git.run(ctx, "diff-files", "--name-only", "--diff-filter=U", "-z")
	if err != nil {
		return nil, err
	}
	unmerged := slices.Compact(records(out))
	c.Conflicts = slices.Compact(slices.Sorted(slices.Values(append(c.Conflicts, unmerged...))))
	return unmerged, c.save()
}

func (c *checkout) markersIn(ctx context.Context, tree string) (files []string, err error) {
	if len(c.Conflicts) == 0 {
		return nil, nil
	}
	args := append([]string{"grep", "-l", "-z", "-I", "-E", "--no-color", "-e", `^(<{7,}|>{7,})( |$)`, tree, "--"}, c.Conflicts...)
	out, err := c.git.withEnv("GIT_LITERAL_PATHSPECS=1").run(ctx, args...)
	if saidNo(err) {
		return nil, nil
	}
	for _, match := range records(out) {
		files = append(files, strings.TrimPrefix(match, tree+":"))
	}
	return files, err
}

func (w *worktree) Merge(ctx context.Context, commit string) (conflicts []string, err error) {
	c, err := w.open()
	if err := errors.Join(err, checkIDs(commit)); err != nil {
		return nil, err
	}
	s, err := c.settings(ctx)
	if err != nil {
		return nil, err
	}
	_, mergeErr := withoutHooks(s.committer(c.git)).withConfig("gc.auto=0", "maintenance.auto=false", "merge.verifySignatures=false").
		run(ctx, "merge", "--quiet", "--ff", "--commit", "--no-squash", "--no-edit", "--message", "Merge the task's latest work", commit)
	if mergeErr == nil {
		return nil, nil
	}
	if conflicts, err = c.noteConflicts(ctx); len(conflicts) == 0 {
		return nil, errors.Join(mergeErr, err)
	}
	return conflicts, err
}

// Land changes the files before the branch. After a crash between the two, the
// work is uncommitted in the task's tree, where merging it again changes nothing.
func (w *worktree) Land(ctx context.Context, onto task.Head, message string) error {
	tip, err := w.main.Tip(ctx, w.branch)
	if err != nil || tip == onto.Commit {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err := w.main.checkIdle(ctx); err != nil {
		return err
	}
	merge, err := w.main.commitMerge(ctx, task.Commit{Parent: onto.Commit, Tree: tip + "^{tree}", Message: message}, tip)
	if err != nil {
		return err
	}
	err = w.main.withPrivateIndex(func(git program, _ string) error {
		if _, err := git.run(ctx, "read-tree", onto.Commit); err != nil {
			return err
		}
		_, _ = git.run(ctx, "update-index", "-q", "--refresh") // the next command refuses a file that differs
		_, err := git.run(ctx, "read-tree", "-m", "-u", onto.Commit, merge.ID)
		return err
	})
	if err != nil {
		return task.Errorf(task.ErrConflict, "a file in %s is in the way of the merge (%w); move it, and try again", w.main.dir, err)
	}
	if err := w.main.setBranch(ctx, onto.Branch, onto.Commit, merge.ID); err != nil {
		return err
	}
	return w.main.resetIndex(ctx)
}

func (w *worktree) Retire(ctx context.Context, message string) (kept bool, err error) {
	tip, err := w.main.Tip(ctx, w.branch)
	if err != nil {
		return false, err
	}
	if c, openErr := w.open(); openErr == nil {
		if _, err := w.commit(ctx, c, message, true); err != nil {
			return true, err
		}
		// From here on, files that are missing were removed by us, and are no work to commit.
		if err := os.Remove(c.notesFile()); err != nil {
			return true, err
		}
	}
	if tip != "" {
		if kept, err = w.dropIfMerged(ctx); err != nil {
			return true, err
		}
	}
	if err := w.remove(); err != nil {
		return kept, err
	}
	step := filepath.Dir(w.Dir())
	_, _ = os.Remove(step), os.Remove(filepath.Dir(step)) // they stay while others are in them
	return kept, nil
}

func (w *worktree) dropIfMerged(ctx context.Context) (kept bool, err error) {
	if merged, err := w.main.Contains(ctx, "HEAD", headsPrefix+w.branch); err != nil || !merged {
		return true, err
	}
	_, err = w.main.git.run(ctx, "update-ref", "-d", headsPrefix+w.branch)
	return false, err
}
