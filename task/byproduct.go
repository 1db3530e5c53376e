package task

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/longhaul/longhaul/task/repo"
)

// A byProduct is a file that a check created, such as coverage.out. It stays
// out of fingerprints and commits until someone edits it or adds it to git.
type byProduct struct {
	repo.File
	// StepID is the step whose checks wrote it last.
	StepID string `json:"step"`
}

// ByProducts names the files that checks have written and that commits leave
// out, as of the last run.
func (t Task) ByProducts() []string {
	return convert(t.meta.ByProducts, func(b byProduct) string { return b.Path })
}

func (t Task) byProductFiles() []repo.File {
	files := make([]repo.File, len(t.meta.ByProducts))
	for i, b := range t.meta.ByProducts {
		files[i] = b.File
	}
	return files
}

// A Footprint is what a run of commands did to a work tree.
type Footprint struct {
	// ByProducts is all that must now stay out of commits.
	ByProducts []repo.File
	// Created names the by-products that the run wrote, and Changed the other
	// files that changed during it.
	Created, Changed []string

	// Before is the content that the run began with.
	Before string
	// released holds the earlier by-products that someone had edited, removed or added to git.
	released map[repo.File]bool
	// Changes lead from before to the content after the run.
	Changes []repo.Change
	// Rewritten names the files of before that the run wrote to, even if with the same content.
	Rewritten []string
	// untracked holds the paths of those that HEAD does not have.
	untracked map[string]bool
}

// Trace calls run, and tells by-products from other changes to a work tree.
// byProducts are those of earlier runs. It is for an adapter that has work
// trees of its own, such as those of subtasks, so that one rule holds in them all.
func Trace(ctx context.Context, checkout Repo, byProducts []repo.File, run func()) (Footprint, error) {
	return trace(ctx, checkout, byProducts, func(repo.Snapshot) { run() })
}

func trace(ctx context.Context, checkout Repo, byProducts []repo.File, run func(before repo.Snapshot)) (f Footprint, err error) {
	before, err := checkout.Snapshot(ctx, byProducts)
	if err != nil {
		return f, err
	}
	intact := setOf(before.Omitted)
	f.Before, f.released = before.Tree, setOf(without(byProducts, func(file repo.File) bool { return intact[file] }))
	written := checkout.Watch(ctx, before.Tree)
	run(before)
	f.Rewritten = written()
	if err := f.compare(context.WithoutCancel(ctx), checkout, before); err != nil {
		return Footprint{}, err
	}
	f.ByProducts, f.Created, f.Changed = f.Classify(byProducts, true)
	return f, nil
}

func (f *Footprint) compare(ctx context.Context, repo Repo, before repo.Snapshot) error {
	after, err := repo.Snapshot(ctx, before.Omitted)
	if err != nil || after.Tree == before.Tree {
		return err
	}
	head, err := repo.Head(ctx)
	if err != nil {
		return err
	}
	f.Changes, err = repo.Diff(ctx, before.Tree, after.Tree)
	if err != nil {
		return err
	}
	uncommitted, err := repo.Diff(ctx, head.Commit, after.Tree)
	f.untracked = setOf(added(uncommitted))
	return err
}

// Classify applies the rule for by-products to a run, given those that are on
// record. An untracked file that the run created is one, if claimNew is set.
func (f Footprint) Classify(known []repo.File, claimNew bool) (byProducts []repo.File, created, changed []string) {
	byPath := map[string]repo.File{}
	for _, file := range known {
		if !f.released[file] {
			byPath[file.Path] = file
		}
	}
	for _, change := range f.Changes {
		_, wasByProduct := byPath[change.Path]
		isByProduct := f.untracked[change.Path] && (wasByProduct || change.Kind == repo.Added && claimNew)
		if isByProduct {
			byPath[change.Path] = change.File
		}
		if isByProduct && change.Kind == repo.Added {
			created = append(created, change.Path)
		} else {
			changed = append(changed, change.Path)
		}
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b repo.File) int { return cmp.Compare(a.Path, b.Path) }), created, changed
}

// recordByProducts updates the task's by-products after a run for the given
// step. It returns those that the run wrote, and the other files that changed.
func (t Task) recordByProducts(f Footprint, stepID string) (_ Task, created, changed []string) {
	stepOf := map[repo.File]string{}
	for _, b := range t.meta.ByProducts {
		stepOf[b.File] = b.StepID
	}
	for _, change := range f.Changes {
		stepOf[change.File] = stepID
	}
	// Once the task has moved on, a new file is more likely the next step's work.
	files, created, changed := f.Classify(t.byProductFiles(), stepID == t.StepID)
	t.meta.ByProducts = convert(files, func(file repo.File) byProduct { return byProduct{file, stepOf[file]} })
	return t, created, changed
}

// withLeftovers takes the new files among changes for the by-products of a run that was killed.
func (t Task) withLeftovers(changes []repo.Change) Task {
	leftovers := without(changes, func(c repo.Change) bool { return c.Kind != repo.Added })
	t.meta.ByProducts = without(t.meta.ByProducts, func(b byProduct) bool { return slices.Contains(paths(leftovers), b.Path) })
	t.meta.ByProducts = with(t.meta.ByProducts, convert(leftovers, func(c repo.Change) byProduct { return byProduct{c.File, t.StepID} })...)
	return t
}

func setOf[T comparable](values []T) map[T]bool {
	set := make(map[T]bool, len(values))
	for _, v := range values {
		set[v] = true
	}
	return set
}
