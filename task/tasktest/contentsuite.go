package tasktest

import (
	"maps"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/expect"
	"github.com/longhaul/longhaul/task/repo"
)

// These parts of [TestRepo] check the facts by which risky files are found and kept back.

// read returns what Read reports of each of files, by path and content.
func (s repoSuite) read(limit int64, files ...repo.File) map[string]repo.Content {
	s.t.Helper()
	contents := map[string]repo.Content{}
	expect.NoError(s.t, s.Repo.Read(s.t.Context(), files, limit, func(c repo.Content) { contents[c.Path+"="+string(c.Data)] = c }))
	return contents
}

// contents returns "path=content" for each of files but .gitignore, which Init may have written, in order.
func (s repoSuite) contents(files []repo.File) []string {
	s.t.Helper()
	described := slices.Sorted(maps.Keys(s.read(100, files...)))
	return slices.DeleteFunc(described, func(file string) bool { return strings.HasPrefix(file, ".gitignore=") })
}

func (s repoSuite) list(id string) []string {
	s.t.Helper()
	return s.contents(must[[]repo.File](s.t)(s.Repo.List(s.t.Context(), id)))
}

func (s repoSuite) screens() {
	s.Write("kept", "1")
	s.Write("dir/key", "2")
	expect.NoError(s.t, s.Repo.Init(s.t.Context(), func(files []repo.File) ([]string, error) {
		expect.Equal(s.t, s.contents(files), []string{"dir/key=2", "kept=1"}, "a screen can read the files")
		return []string{"dir/key"}, nil
	}))
	expect.Equal(s.t, s.list(s.head().Commit), []string{"kept=1"}, "the first commit lacks what a screen names")
	expect.Equal(s.t, s.list(s.snapshot().Tree), []string{"dir/key=2", "kept=1"}, "that stays in the work tree")
}

func (s repoSuite) reads() {
	s.Write("dir/work", "old")
	old := s.changes()[0].File
	s.Write("dir/work", "previewed")
	previewed := must[repo.Preview](s.t)(s.Repo.Preview(s.t.Context(), s.head().Commit, nil)).Changes[0].File
	expect.Equal(s.t, s.contents([]repo.File{old, previewed}), []string{"dir/work=old", "dir/work=previewed"},
		"Read gives the version that is named")
	expect.Equal(s.t, s.contents([]repo.File{{Path: "dir/work"}, {Path: "gone"}}), []string{"dir/work=previewed", "gone="},
		"with no ID, Read looks in the work tree")
	expect.Equal(s.t, s.read(2, old)["dir/work="].Size, 3, "over the limit, a stored file has only its size")
	expect.Equal(s.t, s.read(2, previewed)["dir/work="].Size, 9, "and so has one that was only previewed")
}

func (s repoSuite) notesIgnored() {
	s.Write(".gitignore", "private/\n")
	s.Write("private/theirs", "1")
	s.Write("plain", "2")
	expect.NoError(s.t, s.Repo.NoteIgnored(s.t.Context()))
	s.Write("private/ours", "3")
	s.Write(".gitignore", "\n")
	files := must[[]repo.File](s.t)(s.Repo.List(s.t.Context(), s.snapshot().Tree))
	for file, content := range s.read(100, files...) {
		expect.Equal(s.t, content.WasIgnored, file == "private/theirs=1", "whether "+file+" was there and ignored")
	}
	expect.NoError(s.t, s.Repo.NoteIgnored(s.t.Context()))
	expect.Equal(s.t, s.read(100, files...)["private/theirs=1"].WasIgnored, false, "a later note replaces an earlier one")
}

func (s repoSuite) listsIntroduced() {
	s.Write("old", "0")
	base := s.commit("Base\n")
	s.Write("dir/key", "1")
	s.commit("Add\n")
	s.Write("dir/key", "2")
	s.commit("Edit\n")
	s.Remove("dir/key")
	s.Write("work", "3")
	tip := s.commit("Remove\n")
	introduced := func(known ...string) []string {
		return s.contents(must[[]repo.File](s.t)(s.Repo.Introduced(s.t.Context(), []string{tip.ID}, known)))
	}
	lost := strings.Repeat("1", len(tip.ID))
	expect.Equal(s.t, introduced(lost, base.ID), []string{"dir/key=1", "dir/key=2", "work=3"},
		"Introduced has versions that were removed again")
	expect.Equal(s.t, len(introduced()), 4, "with nothing known, it has the whole history")
	expect.Equal(s.t, len(introduced(tip.ID)), 0, "a commit that is known adds nothing")
}

func (s repoSuite) folds() {
	s.Write("config", "old")
	base := s.commit("Base\n")
	s.Write("config", "new")
	s.Write("dir/key", "1")
	s.Write("work", "2")
	tip := s.commit("Work\n")
	folded := must[repo.Commit](s.t)(s.Repo.Fold(s.t.Context(), tip.ID, base.ID, []string{"config", "dir/key"}))
	stored := must[[]repo.Commit](s.t)(s.Repo.Log(s.t.Context(), folded.ID, 1))[0]
	expect.Equal(s.t, stored.Parent+stored.Tree, base.ID+folded.Tree, "Fold stores a commit on top of the one that is given")
	expect.Equal(s.t, s.list(folded.ID), []string{"config=old", "work=2"}, "what is left out is as the parent has it")
	expect.Equal(s.t, s.head().Commit, tip.ID, "Fold moves no branch")
}
