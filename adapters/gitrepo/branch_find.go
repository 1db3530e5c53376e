package gitrepo

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task"
)

// These bound the search of a history that has been rewritten.
const (
	maxCandidates = 200
	maxPathspecs  = 100
)

func (b *branchRepo) RemoteTip(ctx context.Context, fetch bool) (string, error) {
	r, err := b.findBase(ctx)
	if err != nil {
		return "", err
	}
	r, err = r.onRemote(ctx)
	if err != nil {
		return "", err
	}
	if fetch {
		return r.fetch(ctx)
	}
	return r.project.resolve(ctx, r.tracking())
}

// onRemote returns the remote's branch that r stands for. For a local branch that is its upstream, or else its namesake on origin.
func (r baseRef) onRemote(ctx context.Context) (baseRef, error) {
	if r.remote != "" {
		return r, nil
	}
	upstream, err := r.project.git.run(ctx, "for-each-ref", "--format=%(upstream:remotename) %(upstream:remoteref)", headsPrefix+r.branch)
	remote, ref, _ := strings.Cut(upstream, " ")
	r.remote, r.branch = cmp.Or(strings.Trim(remote, "."), "origin"), cmp.Or(strings.TrimPrefix(ref, headsPrefix), r.branch)
	return r, err
}

func (b *branchRepo) FindWork(ctx context.Context, tip, from, to string) (found task.Presence, err error) {
	base, err := b.findBase(ctx)
	if err != nil {
		return "", err
	}
	for _, commit := range []string{tip, to, cmp.Or(from, to)} {
		if _, err := b.project.Log(ctx, commit, 1); err != nil {
			return "", err
		}
	}
	err = base.project.withScratchObjects(func(c cli) (err error) {
		s := workSearch{cli: c, base: base, tip: tip, from: from, to: to}
		found, err = s.run(ctx)
		return err
	})
	return found, err
}

// A workSearch looks for the changes between from and to in the history of tip. It compares
// by merging: where the changes are there already, merging them once more changes nothing.
type workSearch struct {
	cli
	base          baseRef
	tip, from, to string
	// before is a stand-in for from, and after one for to whose parent is before. They make from the base of each merge.
	before, after string
}

func (s *workSearch) run(ctx context.Context) (task.Presence, error) {
	merged, err := s.Contains(ctx, s.tip, s.to)
	if err != nil || merged && s.from == "" {
		return task.WorkPresent, err
	}
	if err := s.prepare(ctx); err != nil {
		return "", err
	}
	now, err := s.compare(ctx, s.tip)
	if err != nil || now == task.WorkPresent {
		return now, err
	}
	if !merged {
		merged, err = s.wasEverPresent(ctx)
	}
	switch {
	case err != nil:
		return "", err
	case merged && now == task.WorkAbsent:
		// Later work may remove what this work added. Only a revert says that it is not wanted.
		reverts, err := s.touching(ctx, "--fixed-strings", "--grep=This reverts commit")
		if len(reverts) > 0 {
			return task.WorkAbsent, err
		}
		return task.WorkPresent, err
	case merged:
		return task.WorkPresent, nil
	case now == task.WorkUnclear && s.wasSquashed(ctx):
		return task.WorkEdited, nil
	}
	return now, nil
}

func (s *workSearch) prepare(ctx context.Context) (err error) {
	if s.from == "" {
		s.from, err = s.git.run(ctx, "merge-base", s.tip, s.to)
	}
	if isExitOne(err) { // the histories are unrelated, so all of to is the work
		s.from, err = s.git.run(ctx, "mktree")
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
	git := settings{}.committer(s.git)
	return git.run(ctx, append([]string{"commit-tree", "--no-gpg-sign", "-m", "Stand-in", id + "^{tree}"}, parents...)...)
}

// compare says how the content of one commit stands to the work.
func (s *workSearch) compare(ctx context.Context, commit string) (task.Presence, error) {
	content, err := s.git.run(ctx, "rev-parse", commit+"^{tree}")
	if err != nil {
		return "", err
	}
	onto, err := s.standIn(ctx, content, "-p", s.before)
	if err != nil {
		return "", err
	}
	switch merged, conflicts, err := s.mergeTree(ctx, onto, s.after); {
	case err != nil:
		return "", err
	case len(conflicts) > 0:
		return s.judgeConflicts(ctx, content, merged, conflicts)
	case merged != content:
		return task.WorkAbsent, nil
	}
	return task.WorkPresent, nil
}

// judgeConflicts takes the work for edited if some of its files are there in full, and all the others conflict.
func (s *workSearch) judgeConflicts(ctx context.Context, content, merged string, conflicts []string) (task.Presence, error) {
	lacking, err := s.Diff(ctx, content, merged)
	if err != nil {
		return "", err
	}
	work, err := s.Diff(ctx, s.from, s.to)
	isClean := func(c task.Change) bool { return !slices.Contains(conflicts, c.Path) }
	if slices.ContainsFunc(work, isClean) && !slices.ContainsFunc(lacking, isClean) {
		return task.WorkEdited, err
	}
	return task.WorkUnclear, err
}

// wasEverPresent reports whether some commit before tip has all of the work, as after a rebase that later commits have built on.
func (s *workSearch) wasEverPresent(ctx context.Context) (bool, error) {
	commits, err := s.touching(ctx, "--topo-order", "--reverse")
	if err != nil {
		return false, err
	}
	for _, commit := range commits[:min(len(commits), maxCandidates)] {
		if found, err := s.compare(ctx, commit); err != nil || found == task.WorkPresent {
			return err == nil, err
		}
	}
	return false, nil
}

// touching lists the commits of tip, since the work began, that change any of its files.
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
	out, err := s.git.withEnv("GIT_LITERAL_PATHSPECS=1").run(ctx, args...)
	return strings.Fields(out), err
}

// wasSquashed reports whether the base once had the work, at a commit whose very content is in tip's history too.
// Only the reflog knows that, and a repository may keep none.
func (s *workSearch) wasSquashed(ctx context.Context) bool {
	ref := headsPrefix + s.base.branch
	if s.base.remote != "" {
		ref = s.base.tracking()
	}
	former, _ := s.commits(ctx, "--walk-reflogs", ref)
	present, _ := s.git.run(ctx, "rev-list", "--format=%T", s.tip, "^"+s.from, "--")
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
