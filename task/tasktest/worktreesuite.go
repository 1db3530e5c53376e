package tasktest

import (
	"context"
	"strings"
	"testing"

	"github.com/longhaul/longhaul/internal/pure/expect"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// A WorktreeFixture is a worktree that does not exist yet, and the repository that it is linked to. Paths are
// slash-separated.
type WorktreeFixture struct {
	Worktree repo.Worktree
	// Branch is the branch that the worktree is to be made on.
	Branch string
	// Main is the repository that it is linked to, with a branch checked out at a commit.
	Main task.Repo
	// Write creates or replaces a file in the checkout at dir, and Read returns one, or "".
	Write func(dir, path, content string)
	Read  func(dir, path string) string
	// AsCommand calls run in such a way that the worktree takes what it writes for the output of a command.
	AsCommand func(run func())
}

// TestWorktree checks the contract of [repo.Worktree]. open returns a new fixture. [TestBrancher] and
// orchestratetest.TestWorktrees both call it, so an adapter that passes those need not.
func TestWorktree(t *testing.T, open func(*testing.T) WorktreeFixture) {
	for name, run := range map[string]func(worktreeSuite){
		"Ensure":      worktreeSuite.ensures,
		"Merge":       worktreeSuite.merges,
		"Conflict":    worktreeSuite.conflicts,
		"Remove":      worktreeSuite.removes,
		"KeepBranch":  worktreeSuite.keepsBranch,
		"IgnoredWork": worktreeSuite.keepsIgnoredWork,
	} {
		t.Run(name, func(t *testing.T) {
			s := worktreeSuite{t: t, ctx: t.Context(), WorktreeFixture: open(t)}
			s.dir = s.Worktree.Dir()
			s.commitInMain(".gitignore", "*.local\n")
			s.start = s.commitInMain("shared", "first\n")
			s.mainHead = must[repo.Head](t)(s.Main.Head(s.ctx))
			expect.Equal(t, s.ensure(), "", "what a new worktree is prepared for")
			run(s)
		})
	}
}

type worktreeSuite struct {
	t   *testing.T
	ctx context.Context
	WorktreeFixture
	dir, start string
	// mainHead is what Main had checked out before the worktree was made.
	mainHead repo.Head
}

// commitFile writes a file in a checkout, commits it, and returns the commit.
func commitFile(t *testing.T, checkout task.Repo, write func(dir, path, content string), path, content string) string {
	t.Helper()
	write(checkout.Dir(), path, content)
	head := must[repo.Head](t)(checkout.Head(t.Context()))
	tree := must[repo.Snapshot](t)(checkout.Snapshot(t.Context(), nil)).Tree
	draft := repo.Draft{Parent: head.Commit, Tree: tree, Message: "Write " + path + "\n"}
	c := must[repo.Commit](t)(checkout.CreateCommit(t.Context(), draft))
	expect.NoError(t, checkout.AdvanceBranch(t.Context(), head.Branch, c))
	return c.ID
}

func (s worktreeSuite) commitInMain(path, content string) string {
	s.t.Helper()
	return commitFile(s.t, s.Main, s.Write, path, content)
}

func (s worktreeSuite) ensure() (preparedFor string) {
	s.t.Helper()
	preparedFor, _, err := s.Worktree.Ensure(s.ctx, s.Branch, s.start)
	expect.NoError(s.t, err)
	return preparedFor
}

func (s worktreeSuite) commitWork(byProducts ...repo.File) (unresolved []string) {
	s.t.Helper()
	return must[[]string](s.t)(s.Worktree.CommitWork(s.ctx, "Work\n", byProducts))
}

func (s worktreeSuite) remove(opts repo.RemoveOptions) repo.Removal {
	s.t.Helper()
	return must[repo.Removal](s.t)(s.Worktree.Remove(s.ctx, s.Branch, opts))
}

func (s worktreeSuite) tip() string {
	s.t.Helper()
	return must[string](s.t)(s.Main.Tip(s.ctx, s.Branch))
}

func (s worktreeSuite) contains(commit string) bool {
	s.t.Helper()
	return must[bool](s.t)(s.Main.Contains(s.ctx, s.tip(), commit))
}

func (s worktreeSuite) ensures() {
	expect.Equal(s.t, s.Read(s.dir, "shared"), "first\n", "a file of the commit that it starts from")
	expect.Equal(s.t, must[repo.Head](s.t)(s.Main.Head(s.ctx)), s.mainHead, "the main repository's HEAD")
	s.Write(s.dir, "shared", "edited\n")
	expect.NoError(s.t, s.Worktree.MarkPrepared(s.ctx, "key"))
	expect.Equal(s.t, s.ensure(), "key", "what it is prepared for")
	expect.Equal(s.t, s.Read(s.dir, "shared"), "edited\n", "the work after a second Ensure")
	expect.Equal(s.t, s.Read(s.Main.Dir(), "shared"), "first\n", "the main repository's file")
}

func (s worktreeSuite) merges() {
	s.Write(s.Main.Dir(), "report", "generated\n") // to learn the ID that such a file has
	snapshot := must[repo.Snapshot](s.t)(s.Main.Snapshot(s.ctx, nil))
	byProduct := must[[]repo.Change](s.t)(s.Main.Diff(s.ctx, s.start, snapshot.Tree))[0].File
	s.Write(s.dir, "report", "generated\n")
	s.Write(s.dir, "ours", "1\n")
	expect.Equal(s.t, len(s.commitWork(byProduct)), 0, "the unresolved conflicts")
	committed := must[[]repo.Change](s.t)(s.Main.Diff(s.ctx, s.start, s.tip()))
	expect.Equal(s.t, len(committed) == 1 && committed[0].Path == "ours", true, "whether the work is committed without the by-product")

	theirs := s.commitInMain("report", "by a person\n")
	conflicts := must[[]string](s.t)(s.Worktree.Merge(s.ctx, theirs, []repo.File{byProduct}))
	expect.Equal(s.t, len(conflicts), 0, "the conflicts")
	expect.Equal(s.t, s.Read(s.dir, "ours")+s.Read(s.dir, "report"), "1\nby a person\n", "the files of both sides")
	expect.Equal(s.t, s.contains(theirs), true, "whether the branch contains what was merged")
}

func (s worktreeSuite) conflicts() {
	s.Write(s.dir, "shared", "ours\n")
	theirs, want := s.commitInMain("shared", "theirs\n"), []string{"shared"}
	s.commitWork()
	expect.Equal(s.t, must[[]string](s.t)(s.Worktree.Merge(s.ctx, theirs, nil)), want, "the conflicts")
	left := s.Read(s.dir, "shared")
	expect.Equal(s.t, strings.Contains(left, "ours\n") && strings.Contains(left, "theirs\n"), true, "whether the file has both sides")
	expect.Equal(s.t, s.commitWork(), want, "the unresolved conflicts while nobody has touched them")
	s.Write(s.dir, "shared", left+"more\n")
	expect.Equal(s.t, s.commitWork(), want, "the unresolved conflicts while the markers are left")
	s.Write(s.dir, "shared", "both\n")
	expect.Equal(s.t, len(s.commitWork()), 0, "the unresolved conflicts once the markers are gone")
	expect.Equal(s.t, s.contains(theirs), true, "whether the merge is concluded")
}

func (s worktreeSuite) removes() {
	planned := s.remove(repo.RemoveOptions{DryRun: true})
	expect.Equal(s.t, planned, repo.Removal{Removed: []string{s.dir, "refs/heads/" + s.Branch}}, "what a dry run would remove")
	expect.Equal(s.t, s.Read(s.dir, "shared"), "first\n", "a file after the dry run")
	expect.Equal(s.t, s.remove(repo.RemoveOptions{}), planned, "what is removed")
	expect.Equal(s.t, s.Read(s.dir, "shared"), "", "a file afterwards")
	expect.Equal(s.t, s.tip(), "", "the branch afterwards")
	expect.Equal(s.t, len(s.remove(repo.RemoveOptions{}).Removed), 0, "what a second call removes")
}

func (s worktreeSuite) keepsBranch() {
	s.Write(s.dir, "unmerged", "work\n")
	s.commitWork()
	expect.NoError(s.t, s.Worktree.MarkPrepared(s.ctx, "key"))
	expect.Equal(s.t, s.remove(repo.RemoveOptions{KeepBranch: true}).Removed, []string{s.dir}, "what is removed")
	expect.Equal(s.t, s.Read(s.dir, "unmerged"), "", "a file afterwards")
	expect.Equal(s.t, s.ensure(), "", "what the next worktree is prepared for")
	expect.Equal(s.t, s.Read(s.dir, "unmerged"), "work\n", "the work in the next worktree")
}

func (s worktreeSuite) keepsIgnoredWork() {
	run := func(content string, paths ...string) {
		s.AsCommand(func() {
			for _, path := range paths {
				s.Write(s.dir, path, content)
			}
		})
	}
	run("by setup\n", "cache.local", "edited.local")
	s.Write(s.dir, "edited.local", "by agent\n")
	s.Write(s.dir, "formatted.local", "by agent\n")
	run("by a check\n", "cache.local", "formatted.local")
	s.Write(s.dir, "late.local", "by agent\n")
	s.Write(s.dir, "uncommitted", "by agent\n")

	want := []string{"edited.local", "formatted.local", "late.local"}
	expect.Equal(s.t, s.remove(repo.RemoveOptions{DryRun: true}).Trash, repo.Trash{From: s.dir, Paths: want}, "what a dry run would keep")
	expect.Equal(s.t, s.Read(s.dir, "late.local"), "by agent\n", "a file after the dry run")
	trash := s.remove(repo.RemoveOptions{}).Trash
	expect.Equal(s.t, trash.Paths, want, "the ignored files that no command created, or that were edited since")
	for i, content := range []string{"by agent\n", "by a check\n", "by agent\n"} {
		expect.Equal(s.t, s.Read(trash.Dir, want[i]), content, want[i]+" in the trash")
	}
}
