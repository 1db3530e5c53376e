package orchestratetest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/longhaul/longhaul/task/tasktest"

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
		{"List", suite.lists},
		{"MergeIntoTask", suite.mergesIntoTask},
		{"Conflict", suite.conflicts},
		{"ByProducts", suite.byProducts},
		{"UntrackedFiles", suite.keepsUntrackedFiles},
		{"SaveWork", suite.savesWork},
		{"Locks", suite.locks},
		{"Changes", suite.listsChanges},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := suite{t, open(t)}
			expect.NoError(t, s.Repo.Init(t.Context()))
			s.commitInTask("shared", "base\n")
			test.run(s)
		})
	}
	t.Run("Worktree", func(t *testing.T) {
		tasktest.TestWorktree(t, func(t *testing.T) tasktest.WorktreeFixture {
			s := suite{t, open(t)}
			expect.NoError(t, s.Repo.Init(t.Context()))
			w := s.worktree("a")
			return tasktest.WorktreeFixture{
				Worktree: w, Branch: w.Branch(), Main: s.Repo, Write: s.Write, Read: s.Read,
				AsCommand: func(run func()) {
					_, _, err := w.Observe(t.Context(), func() error {
						run()
						return nil
					})
					expect.NoError(t, err)
				},
			}
		})
	})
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
	ctx, head := s.t.Context(), s.head()
	snapshot, err := s.Repo.Snapshot(ctx, nil)
	expect.NoError(s.t, err)
	c, err := s.Repo.CreateCommit(ctx, repo.Draft{Parent: head.Commit, Tree: snapshot.Tree, Message: "Work in the task\n", SkipHooks: true})
	expect.NoError(s.t, err)
	expect.NoError(s.t, s.Repo.AdvanceBranch(ctx, head.Branch, c))
}

func (s suite) worktree(subtaskID string) orchestrate.Worktree {
	s.t.Helper()
	w, err := s.Worktrees.Worktree(s.ID, orchestrate.WorktreeID{StepID: "step", SubtaskID: subtaskID})
	expect.NoError(s.t, err)
	return w
}

func (s suite) ensure(subtaskID string) orchestrate.Worktree {
	s.t.Helper()
	w := s.worktree(subtaskID)
	_, _, err := w.Ensure(s.t.Context(), w.Branch(), s.head().Commit)
	expect.NoError(s.t, err)
	return w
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
	files, err := w.CommitWork(s.t.Context(), "Work in the subtask\n", nil)
	if err == nil && len(files) == 0 {
		files, err = w.Merge(s.t.Context(), s.head().Commit, nil)
	}
	expect.NoError(s.t, err)
	return files
}

func (s suite) mergeIntoTask(w orchestrate.Worktree) {
	s.t.Helper()
	expect.Equal(s.t, len(s.update(w)), 0, "there is no conflict")
	expect.NoError(s.t, w.MergeIntoTask(s.t.Context(), s.head(), nil, "Merge\n"))
	snapshot, err := s.Repo.Snapshot(s.t.Context(), nil)
	expect.NoError(s.t, err)
	expect.Equal(s.t, snapshot.Tree, s.head().Tree, "what is merged is both committed and in the work tree")
}

func (s suite) retire(w orchestrate.Worktree) (kept bool) {
	s.t.Helper()
	kept, err := w.SaveWork(s.t.Context(), "Unmerged work\n")
	expect.NoError(s.t, err)
	removal, err := w.Remove(s.t.Context(), w.Branch(), repo.RemoveOptions{KeepBranch: kept})
	expect.NoError(s.t, err)
	expect.Equal(s.t, len(removal.Trash.Paths), 0, "nothing goes to the trash without ignored work")
	return kept
}

func (s suite) lists() {
	expect.Equal(s.t, s.count(), 0, "there are no worktrees at first")
	w, other := s.ensure("a"), s.ensure("b")
	expect.NoError(s.t, w.MarkPrepared(s.t.Context(), "key"))
	key, _, err := s.worktree("a").Ensure(s.t.Context(), w.Branch(), s.head().Commit)
	expect.NoError(s.t, err)
	expect.Equal(s.t, key, "key", "another handle on the worktree sees that it is prepared")
	expect.Equal(s.t, other.Dir() != w.Dir() && other.Branch() != w.Branch(), true, "each subtask has its own")
	expect.Equal(s.t, s.count(), 2, "both are listed")
}

func (s suite) mergesIntoTask() {
	a := s.ensure("a")
	b := s.ensure("b")
	s.Write(a.Dir(), "shared", "by a\n")
	s.Write(b.Dir(), "new", "by b\n")
	s.mergeIntoTask(a)
	s.mergeIntoTask(b)
	for _, dir := range []string{s.Repo.Dir(), b.Dir()} {
		expect.Equal(s.t, s.Read(dir, "shared")+s.Read(dir, "new"), "by a\nby b\n", "the result has the work of both")
	}
	expect.Equal(s.t, s.retire(a) || s.retire(b), false, "no branch is kept for work that is merged")
	expect.Equal(s.t, s.count(), 0, "retired worktrees are not listed")
}

func (s suite) conflicts() {
	w := s.ensure("a")
	s.Write(w.Dir(), "shared", "ours\n")
	s.commitInTask("shared", "theirs\n")
	expect.Equal(s.t, s.update(w), []string{"shared"}, "Merge names the conflict")
	s.Write(w.Dir(), "shared", "resolved\n")
	s.mergeIntoTask(w)
	expect.Equal(s.t, s.Read(s.Repo.Dir(), "shared"), "resolved\n", "the resolution reaches the task")
}

func (s suite) byProducts() {
	w := s.ensure("a")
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
	s.mergeIntoTask(w)
	expect.Equal(s.t, s.Read(s.Repo.Dir(), "report"), "", "a by-product is not merged")
	expect.Equal(s.t, s.Read(s.Repo.Dir(), "adopted"), "edited\n", "one that was edited is")
}

func (s suite) keepsUntrackedFiles() {
	w := s.ensure("a")
	s.Write(w.Dir(), "settings", "the subtask's\n")
	expect.Equal(s.t, len(s.update(w)), 0, "there is no conflict")
	s.Write(s.Repo.Dir(), "settings", "a person's own\n")
	before := s.head()
	expect.Error(s.t, w.MergeIntoTask(s.t.Context(), before, nil, "Merge\n"), task.ErrConflict, "MergeIntoTask over an untracked file")
	expect.Equal(s.t, s.Read(s.Repo.Dir(), "settings"), "a person's own\n", "the file stays")
	expect.Equal(s.t, s.head(), before, "the branch stays")
}

func (s suite) savesWork() {
	w := s.ensure("a")
	s.Write(w.Dir(), "unmerged", "work\n")
	expect.Equal(s.t, s.retire(w), true, "the branch of unmerged work is kept")
	expect.Equal(s.t, s.Read(w.Dir(), "unmerged"), "", "the worktree is gone")
	expect.Equal(s.t, s.retire(w), true, "retiring again does no harm")
	w = s.ensure("a")
	expect.Equal(s.t, s.Read(w.Dir(), "unmerged"), "work\n", "a new worktree starts from the branch that was kept")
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

func (s suite) listsChanges() {
	w := s.ensure("a")
	s.Write(w.Dir(), "half", "committed\n")
	_, err := w.CommitWork(s.t.Context(), "Half\n", nil)
	expect.NoError(s.t, err)
	s.Write(w.Dir(), "shared", "uncommitted\n")
	s.commitInTask("theirs", "not the subtask's\n")
	changes, err := w.Changes(s.t.Context(), s.head().Commit)
	expect.NoError(s.t, err)
	var names []string
	for _, c := range changes {
		names = append(names, c.Path)
	}
	expect.Equal(s.t, names, []string{"half", "shared"}, "its work")
}
