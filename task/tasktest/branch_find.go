package tasktest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/expect"
	"github.com/longhaul/longhaul/internal/pure/fakemerge"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// RemoteTip gives the project's branch origin/<base>, if a test has made that, and else the base.
func (b *branchRepo) RemoteTip(context.Context, bool) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return cmp.Or(b.branches["origin/"+b.base], b.branches[b.base]), nil
}

func (b *branchRepo) FindWork(_ context.Context, tip, from, to string) (repo.Presence, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.treeOf(to) == nil {
		return "", task.Errorf(task.ErrNotFound, "the repository has no commit %s", to)
	}
	from = cmp.Or(from, b.mergeBase(tip, to))
	compare := func(commit string) repo.Presence {
		switch merged, conflicts := fakemerge.Files(b.treeOf(from), b.treeOf(commit), b.treeOf(to)); {
		case len(conflicts) > 0:
			return repo.WorkUnclear
		case !maps.Equal(merged, b.treeOf(commit)):
			return repo.WorkAbsent
		}
		return repo.WorkPresent
	}
	history, now := b.ancestry(tip), compare(tip)
	hadIt := slices.ContainsFunc(history, func(commit string) bool { return compare(commit) == repo.WorkPresent })
	reverts := slices.ContainsFunc(history, func(commit string) bool { return strings.Contains(b.commits[commit].Message, "This reverts commit") })
	if hadIt && (now != repo.WorkAbsent || !reverts) {
		return repo.WorkPresent, nil
	}
	return now, nil
}

func (s branchSuite) findsWork() {
	work := s.commit(s.branch, "shared", "the task's\n")
	find := func(tip, from string) repo.Presence {
		return must[repo.Presence](s.t)(s.branch.FindWork(s.ctx, tip, from, work))
	}
	expect.Equal(s.t, find(work, s.start), repo.WorkPresent, "work in its own commit")
	expect.Equal(s.t, find(s.commit(s.project, "other", "a colleague's\n"), s.start), repo.WorkAbsent, "work that the base never had")
	expect.Equal(s.t, find(s.commit(s.project, "shared", "something else\n"), ""), repo.WorkUnclear, "work whose lines the base has otherwise")
	expect.Equal(s.t, find(s.commit(s.project, "shared", "the task's\n"), ""), repo.WorkPresent, "work that another commit has brought")
	expect.Equal(s.t, find(s.commit(s.project, "shared", "a later edit\n"), s.start), repo.WorkPresent, "work that has been edited since")
	_, err := s.branch.FindWork(s.ctx, work, s.start, strings.Repeat("1", len(work)))
	expect.Error(s.t, err, task.ErrNotFound, "FindWork for a commit that is gone")
}
