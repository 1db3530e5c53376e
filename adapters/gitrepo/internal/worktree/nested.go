package worktree

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/filestat"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/generated"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/repo"
)

// NestedWork returns the work in a checkout's nested repositories that would not be delivered with tree.
func NestedWork(ctx context.Context, r git.Repo, base, tree string) (work []repo.NestedWork, err error) {
	changes, err := r.Git.Run(ctx, "diff-tree", "-r", "--raw", "--ignore-submodules=none", base, tree, "--")
	if err != nil {
		if _, missing := r.Git.Run(ctx, "cat-file", "-e", tree); missing == nil {
			return nil, err
		}
		tree = base // The tree of a preview is not stored, so only the submodules of base can be looked into.
	}
	// Listing the submodules walks every directory, so skip that in a project that has none and gains none.
	if !strings.Contains(changes, " 160000 ") && !git.Exists(filepath.Join(r.Dir, ".gitmodules")) {
		return nil, nil
	}
	submodules, err := r.SubmodulesIn(ctx, tree)
	if err != nil || len(submodules) == 0 {
		return nil, err
	}
	before, err := r.SubmodulesIn(ctx, base)
	if err != nil {
		return nil, err
	}
	was := map[string]string{}
	for _, sub := range before {
		was[sub.Path] = sub.Commit
	}
	// A .gitmodules that is missing or broken lists nothing.
	entries, _ := r.Git.Run(ctx, "config", "-z", "--blob", tree+":.gitmodules", "--get-regexp", `^submodule\..*\.path$`)
	r.Git = r.Git.Guarded()
	for _, sub := range submodules {
		problem := "has no entry in .gitmodules, so none of its files would be committed"
		if was[sub.Path] != "" || strings.Contains(entries, "\n"+sub.Path+"\x00") {
			problem, err = undeliverable(ctx, r, sub, was[sub.Path])
		}
		if err != nil {
			return nil, err
		}
		if problem != "" {
			work = append(work, repo.NestedWork{Path: sub.Path, Problem: problem})
		}
	}
	slices.SortFunc(work, func(a, b repo.NestedWork) int { return strings.Compare(a.Path, b.Path) })
	return work, nil
}

// undeliverable says what a submodule holds that nobody else could get, or returns "". was is its commit in the base.
func undeliverable(ctx context.Context, r git.Repo, sub git.Submodule, was string) (string, error) {
	var problems []string
	if r.HasRepoAt(sub.Path) {
		inner := r.Inside(sub)
		edits, err := inner.Git.Run(ctx, "status", "--porcelain", "--untracked-files=no")
		if err != nil {
			return "", err
		}
		if edits != "" {
			problems = append(problems, "edits that are not committed")
		}
		if sub.Commit != was {
			unpushed, err := isUnpushed(ctx, inner, sub.Commit, was)
			if err != nil {
				return "", err
			}
			if unpushed {
				problems = append(problems, "commits that are on none of its remotes")
			}
		}
	}
	loose, err := looseNames(ctx, r, []git.Submodule{sub})
	if err != nil {
		return "", err
	}
	var written []string
	byCommands := generated.Read(r.GitDir)
	for i, stat := range filestat.All(r.Dir, loose) {
		if !byCommands.Has(loose[i], stat) {
			written = append(written, loose[i])
		}
	}
	if len(written) > 0 {
		problems = append(problems, "new files that are not committed ("+text.List(written, 5)+")")
	}
	if len(problems) == 0 {
		return "", nil
	}
	return "is a submodule with " + strings.Join(problems, ", and "), nil
}

// isUnpushed reports whether a submodule's history up to commit has a commit that was made in this copy, and that is
// neither on a remote's branch nor in the history of was. A commit that was only fetched is elsewhere already.
func isUnpushed(ctx context.Context, r git.Repo, commit, was string) (bool, error) {
	out, err := r.Git.Run(ctx, slices.Concat([]string{"rev-list", "--ignore-missing", commit, "--not", "--remotes"},
		strings.Fields(was), []string{"--"})...)
	if err != nil || out == "" {
		return false, err
	}
	made, err := r.MadeHere(ctx)
	return slices.ContainsFunc(strings.Fields(out), func(id string) bool { return made[id] }), err
}
