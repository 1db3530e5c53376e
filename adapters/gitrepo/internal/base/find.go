package base

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/task/repo"
)

// These bound the search of a history that has been rewritten.
const (
	maxCandidates = 200
	maxPathspecs  = 100
)

// FindWork reports whether the changes between from and to are in the history of tip, even if they were rebased or
// squashed. An empty from means the common ancestor of tip and to.
func (b Branch) FindWork(ctx context.Context, tip, from, to string) (found repo.WorkPresence, err error) {
	for _, commit := range []string{tip, to, cmp.Or(from, to)} {
		if err := git.CheckIDs(commit); err != nil {
			return "", err
		}
		if _, err := b.Project.Log(ctx, commit, 1); err != nil {
			return "", err
		}
	}
	err = b.Project.WithScratchObjects(func(r git.Repo) (err error) {
		s := workSearch{Repo: r, base: b, tip: tip, from: from, to: to}
		found, err = s.run(ctx)
		return err
	})
	return found, err
}

// A workSearch looks for the changes between from and to in the history of tip. It compares
// by merging: where the changes are there already, merging them once more changes nothing.
type workSearch struct {
	git.Repo
	base          Branch
	tip, from, to string
	// before has the content of from, and after is its child with the content of to. Merging after uses from as the base.
	before, after string
}

func (s *workSearch) run(ctx context.Context) (repo.WorkPresence, error) {
	merged, err := s.Contains(ctx, s.tip, s.to)
	if err != nil || merged && s.from == "" {
		return repo.WorkPresent, err
	}
	if err := s.prepare(ctx); err != nil {
		return "", err
	}
	now, err := s.compare(ctx, s.tip)
	if err != nil || now == repo.WorkPresent {
		return now, err
	}
	if !merged {
		merged, err = s.wasEverPresent(ctx)
	}
	switch {
	case err != nil:
		return "", err
	case merged && now == repo.WorkAbsent:
		// Later work may remove what this work added. Only a revert says that it is not wanted.
		reverts, err := s.touching(ctx, "--fixed-strings", "--grep=This reverts commit")
		if len(reverts) > 0 {
			return repo.WorkAbsent, err
		}
		return repo.WorkPresent, err
	case merged:
		return repo.WorkPresent, nil
	case now == repo.WorkUnclear && s.wasSquashed(ctx):
		return repo.WorkEdited, nil
	}
	return now, nil
}

func (s *workSearch) prepare(ctx context.Context) (err error) {
	if s.from == "" {
		s.from, err = s.Git.Run(ctx, "merge-base", s.tip, s.to)
	}
	if git.IsExitOne(err) { // the histories are unrelated, so all of to is the work
		s.from, err = s.Git.Run(ctx, "mktree")
	}
	if err != nil {
		return err
	}
	s.before, err = s.standIn(ctx, s.from)
	if err != nil {
		return err
	}
	s.after, err = s.standIn(ctx, s.to, "-p", s.before)
	return err
}

// standIn stores a commit that has the content of id and none of its history.
func (s *workSearch) standIn(ctx context.Context, id string, parents ...string) (string, error) {
	prog := git.Settings{}.Committer(s.Git)
	return prog.Run(ctx, append([]string{"commit-tree", "--no-gpg-sign", "-m", "Stand-in", id + "^{tree}"}, parents...)...)
}

// compare says whether the content of one commit includes the work.
func (s *workSearch) compare(ctx context.Context, commit string) (repo.WorkPresence, error) {
	content, err := s.Git.Run(ctx, "rev-parse", commit+"^{tree}")
	if err != nil {
		return "", err
	}
	onto, err := s.standIn(ctx, content, "-p", s.before)
	if err != nil {
		return "", err
	}
	switch merged, conflicts, err := s.MergeTree(ctx, onto, s.after); {
	case err != nil:
		return "", err
	case len(conflicts) > 0:
		return s.judgeConflicts(ctx, content, merged, conflicts)
	case merged != content:
		return repo.WorkAbsent, nil
	}
	return repo.WorkPresent, nil
}

// judgeConflicts counts the work as edited if some of its files are there in full, and all the others conflict.
func (s *workSearch) judgeConflicts(ctx context.Context, content, merged string, conflicts []string) (repo.WorkPresence, error) {
	lacking, err := s.Diff(ctx, content, merged)
	if err != nil {
		return "", err
	}
	work, err := s.Diff(ctx, s.from, s.to)
	isClean := func(c repo.Change) bool { return !slices.Contains(conflicts, c.Path) }
	if slices.ContainsFunc(work, isClean) && !slices.ContainsFunc(lacking, isClean) {
		return repo.WorkEdited, err
	}
	return repo.WorkUnclear, err
}

// wasEverPresent reports whether some commit before tip has all of the work, as after a rebase that later commits have built on.
func (s *workSearch) wasEverPresent(ctx context.Context) (bool, error) {
	commits, err := s.touching(ctx, "--topo-order", "--reverse")
	if err != nil {
		return false, err
	}
	for _, commit := range commits[:min(len(commits), maxCandidates)] {
		if found, err := s.compare(ctx, commit); err != nil || found == repo.WorkPresent {
			return err == nil, err
		}
	}
	return false, nil
}

// touching lists the commits between from and tip that change any of the work's files.
func (s *workSearch) touching(ctx context.Context, options ...string) ([]string, error) {
	changes, err := s.Diff(ctx, s.from, s.to)
	if err != nil {
		return nil, err
	}
	args := slices.Concat([]string{"rev-list", "--full-history"}, options, []string{s.tip, "^" + s.from, "--"})
	if len(changes) <= maxPathspecs {
		for _, change := range changes {
			args = append(args, change.Path)
		}
	}
	out, err := s.Git.WithEnv("GIT_LITERAL_PATHSPECS=1").Run(ctx, args...)
	return strings.Fields(out), err
}

// wasSquashed reports whether the base once contained the work, at a commit whose exact content is also in tip's
// history. Only the reflog can tell, and a repository may keep none.
func (s *workSearch) wasSquashed(ctx context.Context) bool {
	ref := git.HeadsPrefix + s.base.Name
	if s.base.Remote != "" {
		ref = s.base.tracking()
	}
	former, _ := s.Commits(ctx, "--walk-reflogs", ref)
	present, _ := s.Git.Run(ctx, "rev-list", "--format=%T", s.tip, "^"+s.from, "--")
	for _, commit := range former[:min(len(former), maxCandidates)] {
		if !strings.Contains(present, commit.Tree) {
			continue
		}
		if had, _ := s.Contains(ctx, commit.ID, s.to); had {
			return true
		}
	}
	return false
}
