package orchestratetest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/longhaul/longhaul/internal/pure/expect"
	"github.com/longhaul/longhaul/orchestrate"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// A Fixture is a task's own repository before Init, its worktrees, and a way to
// reach the files of both. dir is the root of one, and path is slash-separated.
type Fixture struct {
	Worktrees orchestrate.Worktrees
	ID        orchestrate.RepoID
	Repo      task.Repo
	// Write creates or replaces a file.
	Write func(dir, path, content string)
	// Read returns "" for a file that is not there.
	Read func(dir, path string) string
}

// TestWorktrees checks the contract of [orchestrate.Worktrees] and
// [orchestrate.Worktree]. open returns a new fixture.
func TestWorktrees(t *testing.T, open func(*testing.T) Fixture) {
	for _, test := range []struct {
		name string
		run  func(suite)
	}{
		{"Ensure", suite.ensures},
		{"Land", suite.lands},
		{"Conflict", suite.conflicts},
		{"ByProducts", suite.byProducts},
		{"UntrackedFiles", suite.keepsUntrackedFiles},
		{"Retire", suite.retires},
		{"IgnoredWork", suite.keepsIgnoredWork},
		{"Locks", suite.locks},
		{"Patch", suite.patches},
		{"Work", suite.listsWork},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := suite{t, open(t)}
			expect.NoError(t, s.Repo.Init(t.Context()))
			s.commitInTask("shared", "base\n")
			test.run(s)
		})
	}
}

type suite struct {
	t *testing.T
	Fixture
}

func (s suite) head() repo.Head {
	s.t.Helper()
	head, err := s.Repo.Head(s.t.Context())
	expect.NoError(s.t, err)
	return head
}

func (s suite) commitInTask(path, content string) {
	s.t.Helper()
	s.Write(s.Repo.Dir(), path, content)
	expect.NoError(s.t, commit(s.t.Context(), s.Repo, nil, "Work in the task\n"))
}

func (s suite) ensure(subtaskID string) (_ orchestrate.Worktree, prepared bool) {
	s.t.Helper()
	w, err := s.Worktrees.Worktree(s.ID, orchestrate.WorktreeID{StepID: "step", SubtaskID: subtaskID})
	expect.NoError(s.t, err)
	prepared, err = w.Ensure(s.t.Context(), s.head().Commit)
	expect.NoError(s.t, err)
	return w, prepared
}

func (s suite) count() int {
	s.t.Helper()
	names, err := s.Worktrees.Worktrees(s.t.Context(), s.ID)
	expect.NoError(s.t, err)
	return len(names)
}

// update commits a worktree and merges the task into it. It returns what stops either.
func (s suite) update(w orchestrate.Worktree) []string {
	s.t.Helper()
	files, err := w.Commit(s.t.Context(), "Work in the subtask\n")
	if err == nil && len(files) == 0 {
		files, err = w.Merge(s.t.Context(), s.head().Commit)
	}
	expect.NoError(s.t, err)
	return files
}

func (s suite) land(w orchestrate.Worktree) {
	s.t.Helper()
	expect.Equal(s.t, len(s.update(w)), 0, "there is no conflict")
	expect.NoError(s.t, w.Land(s.t.Context(), s.head(), nil, "Merge\n"))
	snapshot, err := s.Repo.Snapshot(s.t.Context(), nil)
	expect.NoError(s.t, err)
	expect.Equal(s.t, snapshot.Tree, s.head().Tree, "what lands is both committed and in the work tree")
}

func (s suite) retire(w orchestrate.Worktree) (kept bool) {
	s.t.Helper()
	kept, trash, err := w.Retire(s.t.Context(), "Unmerged work\n")
	expect.NoError(s.t, err)
	expect.Equal(s.t, len(trash.Paths), 0, "nothing goes to the trash without ignored work")
	return kept
}

func (s suite) ensures() {
	expect.Equal(s.t, s.count(), 0, "there are no worktrees at first")
	w, prepared := s.ensure("a")
	expect.Equal(s.t, prepared, false, "a new worktree is not prepared")
	expect.Equal(s.t, s.Read(w.Dir(), "shared"), "base\n", "it has the commit's content")
	s.Write(w.Dir(), "shared", "edited\n")
	expect.NoError(s.t, w.MarkPrepared(s.t.Context()))
	w, prepared = s.ensure("a")
	expect.Equal(s.t, prepared, true, "it stays prepared")
	expect.Equal(s.t, s.Read(w.Dir(), "shared"), "edited\n", "a second Ensure keeps the work")
	expect.Equal(s.t, s.Read(s.Repo.Dir(), "shared"), "base\n", "the task's files are apart")
	other, _ := s.ensure("b")
	expect.Equal(s.t, other.Dir() != w.Dir() && other.Branch() != w.Branch(), true, "each subtask has its own")
	expect.Equal(s.t, s.count(), 2, "both are listed")
}

func (s suite) lands() {
	a, _ := s.ensure("a")
	b, _ := s.ensure("b")
	s.Write(a.Dir(), "shared", "by a\n")
	s.Write(b.Dir(), "new", "by b\n")
	s.land(a)
	s.land(b)
	for _, dir := range []string{s.Repo.Dir(), b.Dir()} {
		expect.Equal(s.t, s.Read(dir, "shared")+s.Read(dir, "new"), "by a\nby b\n", "the result has the work of both")
	}
	expect.Equal(s.t, s.retire(a) || s.retire(b), false, "no branch is kept for work that has landed")
	expect.Equal(s.t, s.count(), 0, "retired worktrees are not listed")
}

func (s suite) conflicts() {
	w, _ := s.ensure("a")
	s.Write(w.Dir(), "shared", "ours\n")
	s.commitInTask("shared", "theirs\n")
	expect.Equal(s.t, s.update(w), []string{"shared"}, "Merge names the conflict")
	left := s.Read(w.Dir(), "shared")
	expect.Equal(s.t, strings.Contains(left, "ours\n") && strings.Contains(left, "theirs\n"), true, "both sides are left in the file")
	expect.Equal(s.t, s.update(w), []string{"shared"}, "Commit names a conflict that nobody has touched")
	s.Write(w.Dir(), "shared", left+"more\n")
	expect.Equal(s.t, s.update(w), []string{"shared"}, "Commit names a file that still has markers")
	s.Write(w.Dir(), "shared", "resolved\n")
	s.land(w)
	expect.Equal(s.t, s.Read(s.Repo.Dir(), "shared"), "resolved\n", "the resolution lands")
}

func (s suite) byProducts() {
	w, _ := s.ensure("a")
	failure := errors.New("the command failed")
	created, changed, err := w.Observe(s.t.Context(), func() error {
		s.Write(w.Dir(), "adopted", "generated\n")
		s.Write(w.Dir(), "report", "generated\n")
		s.Write(w.Dir(), "shared", "formatted\n")
		return failure
	})
	expect.Error(s.t, err, failure, "Observe of a run that fails")
	expect.Equal(s.t, created, []string{"adopted", "report"}, "Observe names what the run created")
	expect.Equal(s.t, changed, []string{"shared"}, "Observe names what else changed")
	s.Write(w.Dir(), "adopted", "edited\n")
	s.land(w)
	expect.Equal(s.t, s.Read(s.Repo.Dir(), "report"), "", "a by-product does not land")
	expect.Equal(s.t, s.Read(s.Repo.Dir(), "adopted"), "edited\n", "one that was edited does")
}

func (s suite) keepsUntrackedFiles() {
	w, _ := s.ensure("a")
	s.Write(w.Dir(), "settings", "the subtask's\n")
	expect.Equal(s.t, len(s.update(w)), 0, "there is no conflict")
	s.Write(s.Repo.Dir(), "settings", "a person's own\n")
	before := s.head()
	expect.Error(s.t, w.Land(s.t.Context(), before, nil, "Merge\n"), task.ErrConflict, "Land over an untracked file")
	expect.Equal(s.t, s.Read(s.Repo.Dir(), "settings"), "a person's own\n", "the file stays")
	expect.Equal(s.t, s.head(), before, "the branch stays")
}

func (s suite) retires() {
	w, _ := s.ensure("a")
	s.Write(w.Dir(), "unmerged", "work\n")
	expect.Equal(s.t, s.retire(w), true, "the branch of unmerged work is kept")
	expect.Equal(s.t, s.Read(w.Dir(), "unmerged"), "", "the worktree is gone")
	expect.Equal(s.t, s.retire(w), true, "retiring again does no harm")
	w, _ = s.ensure("a")
	expect.Equal(s.t, s.Read(w.Dir(), "unmerged"), "work\n", "a new worktree starts from the branch that was kept")
}

func (s suite) keepsIgnoredWork() {
	s.commitInTask(".gitignore", "*.local\n")
	w, _ := s.ensure("a")
	run := func(content string, paths ...string) {
		_, _, err := w.Observe(s.t.Context(), func() error {
			for _, path := range paths {
				s.Write(w.Dir(), path, content)
			}
			return nil
		})
		expect.NoError(s.t, err)
	}
	run("by setup\n", "cache.local", "edited.local")
	s.Write(w.Dir(), "edited.local", "by agent\n")
	s.Write(w.Dir(), "formatted.local", "by agent\n")
	run("by a check\n", "cache.local", "formatted.local")
	s.Write(w.Dir(), "late.local", "by agent\n")
	s.Write(w.Dir(), "uncommitted", "by agent\n")

	want := []string{"edited.local", "formatted.local", "late.local"}
	planned, err := w.IgnoredWork(s.t.Context())
	expect.NoError(s.t, err)
	expect.Equal(s.t, planned, want, "IgnoredWork names the ignored files that no run created, or that were edited since")
	_, trash, err := w.Retire(s.t.Context(), "Unmerged work\n")
	expect.NoError(s.t, err)
	expect.Equal(s.t, trash.Paths, want, "Retire names the same files")
	for i, content := range []string{"by agent\n", "by a check\n", "by agent\n"} {
		expect.Equal(s.t, s.Read(trash.Dir, want[i]), content, want[i]+" is in the trash")
	}
}

func (s suite) locks() {
	ctx := s.t.Context()
	unlock, err := s.Worktrees.LockMerges(ctx, s.ID)
	expect.NoError(s.t, err)
	unlockDriver, err := s.Worktrees.TryLockDriver(ctx, s.ID)
	expect.NoError(s.t, err)

	limited, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	_, err = s.Worktrees.LockMerges(limited, s.ID)
	expect.Error(s.t, err, context.DeadlineExceeded, "LockMerges while it is held")
	_, err = s.Worktrees.TryLockDriver(ctx, s.ID)
	expect.Error(s.t, err, task.ErrConflict, "TryLockDriver while it is held")

	unlock()
	unlockDriver()
	for _, lock := range []func(context.Context, orchestrate.RepoID) (func(), error){s.Worktrees.LockMerges, s.Worktrees.TryLockDriver} {
		unlock, err := lock(ctx, s.ID)
		expect.NoError(s.t, err)
		unlock()
	}
}

func (s suite) patches() {
	from := s.head().Commit
	s.commitInTask("shared", "edited\n")
	var patch strings.Builder
	expect.NoError(s.t, s.Worktrees.Patch(s.t.Context(), s.ID, from, s.head().Tree, &patch))
	expect.Equal(s.t, strings.HasPrefix(patch.String(), " shared | "), true, "a patch starts with a summary")
	expect.Equal(s.t, strings.HasSuffix(patch.String(), "\n-base\n+edited\n"), true, "a patch has the lines that differ")
}

func (s suite) listsWork() {
	w, _ := s.ensure("a")
	s.Write(w.Dir(), "half", "committed\n")
	_, err := w.Commit(s.t.Context(), "Half\n")
	expect.NoError(s.t, err)
	s.Write(w.Dir(), "shared", "uncommitted\n")
	s.commitInTask("theirs", "not the subtask's\n")
	changes, err := w.Work(s.t.Context(), s.head().Commit)
	expect.NoError(s.t, err)
	var names []string
	for _, c := range changes {
		names = append(names, c.Path)
	}
	expect.Equal(s.t, names, []string{"half", "shared"}, "its work")
}
