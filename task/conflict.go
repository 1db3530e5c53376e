package task

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/longhaul/longhaul/task/doubt"
	"github.com/longhaul/longhaul/task/repo"
)

// A conflict is a merge of the base that someone has to resolve.
type conflict struct {
	// Ours and Theirs are the commits that were merged, and Merged is what git made of them.
	Ours   string   `json:"ours"`
	Theirs string   `json:"theirs"`
	Merged string   `json:"merged"`
	Files  []string `json:"files"`
}

// A resolvedFile holds the IDs of the versions of a [doubt.MergedFile].
type resolvedFile struct {
	Path       string `json:"path"`
	Ours       string `json:"ours,omitempty"`
	Theirs     string `json:"theirs,omitempty"`
	Merged     string `json:"merged,omitempty"`
	Resolved   string `json:"resolved,omitempty"`
	Conflicted bool   `json:"conflicted,omitempty"`
}

// trackConflict notes in s a merge that has just stopped at conflicts. Once they are resolved, it notes the files in
// which the resolution has lost work. isNew says that the survey shows a merge which was not on record.
func (b branchCall) trackConflict(ctx context.Context, s syncState, survey repo.SyncState, isNew bool) (syncState, error) {
	stopped := len(survey.Unresolved) > 0
	begins, ends := isNew && stopped && survey.Merging, s.Conflict != nil && !stopped
	if !begins && !ends {
		return s, nil
	}
	head, err := b.repo.Head(ctx)
	if err != nil {
		return s, err
	}
	if begins {
		s.Conflict = &conflict{Ours: head.Commit, Theirs: s.Synced}
		s.Conflict.Merged, s.Conflict.Files, err = b.branch.MergeCommits(ctx, head.Commit, s.Synced)
		return s, err
	}
	losses, err := findLosses(ctx, b.repo, *s.Conflict, head.Commit)
	s.Conflict, s.Losses = nil, with(s.Losses, losses...)
	return s, err
}

// findLosses returns the files in which the commit resolved has lost work of either side of a conflict.
func findLosses(ctx context.Context, checkout Repo, c conflict, resolved string) (losses []resolvedFile, err error) {
	var lists [4]fileList
	for i, id := range []string{c.Ours, c.Theirs, c.Merged, resolved} {
		lists[i], err = listFiles(ctx, checkout, id)
		if err != nil {
			return nil, err
		}
	}
	var suspects []resolvedFile
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists[0].paths(), lists[2].paths(), c.Files)))) {
		f := resolvedFile{
			Path: name, Ours: lists[0].at(name).ID, Theirs: lists[1].at(name).ID, Merged: lists[2].at(name).ID,
			Resolved: lists[3].at(name).ID, Conflicted: slices.Contains(c.Files, name),
		}
		if f.Conflicted || f.Merged != f.Ours && f.Merged != f.Resolved {
			suspects = append(suspects, f)
		}
	}
	files, err := readMerged(ctx, checkout, suspects, lists[3].at)
	for i := range files {
		if len(doubt.LostInMerge(files[i:i+1])) > 0 {
			losses = append(losses, suspects[i])
		}
	}
	return losses, err
}

// readMerged reads every version of the files. final gives the file that is at a path now.
func readMerged(ctx context.Context, checkout Repo, files []resolvedFile, final func(name string) repo.File) ([]doubt.MergedFile, error) {
	var versions []repo.File
	for _, f := range files {
		for _, id := range []string{f.Ours, f.Theirs, f.Merged, f.Resolved, final(f.Path).ID} {
			versions = append(versions, repo.File{Path: f.Path, ID: id})
		}
	}
	content, err := readFiles(ctx, checkout, versions)
	if err != nil {
		return nil, err
	}
	return convert(files, func(f resolvedFile) doubt.MergedFile {
		of := func(id string) []byte { return content[repo.File{Path: f.Path, ID: id}] }
		return doubt.MergedFile{
			Path: f.Path, Ours: of(f.Ours), Theirs: of(f.Theirs), Merged: of(f.Merged), Conflicted: f.Conflicted,
			Resolved: of(f.Resolved), Final: of(final(f.Path).ID),
		}
	}), nil
}

// lostWork returns the doubts about those losses of the step's conflicts that the content which was seen still has.
func lostWork(ctx context.Context, checkout Repo, t Task, seen observation) ([]doubt.Doubt, error) {
	if len(t.meta.Sync.Losses) == 0 {
		return nil, nil
	}
	base, err := listFiles(ctx, checkout, cmp.Or(t.Work.Base, seen.head.Commit))
	if err != nil {
		return nil, err
	}
	files, err := readMerged(ctx, checkout, t.meta.Sync.Losses, func(name string) repo.File {
		if i := slices.IndexFunc(seen.changes, func(c repo.Change) bool { return c.Path == name }); i >= 0 {
			return seen.changes[i].File
		}
		return base.at(name)
	})
	if errors.Is(err, ErrNotFound) { // Git has collected its own merge.
		return []doubt.Doubt{doubt.MergeUnjudged(convert(t.meta.Sync.Losses, func(f resolvedFile) string { return f.Path }))}, nil
	}
	return doubt.LostInMerge(files), err
}
