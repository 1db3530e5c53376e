package repo

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// Effects says what a run of commands did to the files of a checkout.
//
// A by-product is a file that a check created, such as coverage.out. It stays out of fingerprints and commits until
// someone edits it or adds it to git.
type Effects struct {
	// ByProducts holds all the by-products after the run, including those of earlier runs.
	ByProducts []File
	// Created names the by-products that the run wrote, and Changed the other files that changed during it.
	Created, Changed []string
	// Before is the tree that the run began with, and Changes lead from it to the content after the run.
	Before  string
	Changes []Change
	// Rewritten names the files of Before that the run wrote to, even if it left the same content.
	Rewritten []string

	// released holds the earlier by-products that someone had edited, removed or added to git before the run.
	released map[File]bool
	// untracked holds the paths that exist after the run and that HEAD does not have.
	untracked map[string]bool
}

// TrackEffects calls run with the content of a checkout, and then tells the by-products of that run from its other
// changes. The argument byProducts holds those of earlier runs. An adapter that runs commands in worktrees of its
// own calls it too, so that one rule holds in every checkout.
func TrackEffects(ctx context.Context, checkout Repo, byProducts []File, run func(before Snapshot)) (Effects, error) {
	before, err := checkout.Snapshot(ctx, byProducts)
	if err != nil {
		return Effects{}, err
	}
	e := Effects{Before: before.Tree, released: map[File]bool{}, untracked: map[string]bool{}}
	for _, file := range byProducts {
		e.released[file] = true
	}
	for _, intact := range before.Omitted {
		delete(e.released, intact)
	}
	written := checkout.Watch(ctx, before.Tree)
	run(before)
	e.Rewritten = written()
	if err := e.readChanges(context.WithoutCancel(ctx), checkout, before); err != nil {
		return Effects{}, err
	}
	e.ByProducts, e.Created, e.Changed = e.Classify(byProducts, true)
	return e, nil
}

func (e *Effects) readChanges(ctx context.Context, checkout Repo, before Snapshot) error {
	after, err := checkout.Snapshot(ctx, before.Omitted)
	if err != nil || after.Tree == before.Tree {
		return err
	}
	head, err := checkout.Head(ctx)
	if err != nil {
		return err
	}
	e.Changes, err = checkout.Diff(ctx, before.Tree, after.Tree)
	if err != nil {
		return err
	}
	uncommitted, err := checkout.Diff(ctx, head.Commit, after.Tree)
	for _, change := range uncommitted {
		e.untracked[change.Path] = change.Kind == Added
	}
	return err
}

// Classify works out ByProducts, Created and Changed again from the given list of earlier by-products, which may have
// changed during the run. An untracked file that the run created counts as a by-product only if claimNew is set.
func (e Effects) Classify(known []File, claimNew bool) (byProducts []File, created, changed []string) {
	byPath := map[string]File{}
	for _, file := range known {
		if !e.released[file] {
			byPath[file.Path] = file
		}
	}
	for _, change := range e.Changes {
		_, wasByProduct := byPath[change.Path]
		isByProduct := e.untracked[change.Path] && (wasByProduct || change.Kind == Added && claimNew)
		if isByProduct {
			byPath[change.Path] = change.File
		}
		if isByProduct && change.Kind == Added {
			created = append(created, change.Path)
		} else {
			changed = append(changed, change.Path)
		}
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b File) int { return cmp.Compare(a.Path, b.Path) }), created, changed
}
