package task

import (
	"cmp"
	"maps"
	"slices"
)

// A byProduct is a file that a check created, such as coverage.out. It stays
// out of fingerprints and commits until someone edits it or adds it to git.
type byProduct struct {
	File
	// StepID is the step whose checks wrote it last.
	StepID string `json:"step"`
}

// ByProducts names the files that checks have written and that commits leave
// out, as of the last run.
func (t Task) ByProducts() []string {
	return convert(t.books.ByProducts, func(b byProduct) string { return b.Path })
}

func (t Task) byProductFiles() []File {
	files := make([]File, len(t.books.ByProducts))
	for i, b := range t.books.ByProducts {
		files[i] = b.File
	}
	return files
}

// A footprint is what a run of checks did to the work tree.
type footprint struct {
	stepID string
	// known holds the by-products on record when the run began, and intact
	// those of them that nobody had edited or removed.
	known, intact []File
	// changes lead from the content before the run to the content after it.
	changes []Change
	// uncommitted leads from HEAD to the content after the run.
	uncommitted []Change
}

// absorb updates the by-products after a run. It returns those that the run
// wrote, and the other files that changed during it.
func (t Task) absorb(f footprint) (_ Task, written, disturbed []string) {
	untracked := setOf(added(f.uncommitted))
	intact := setOf(f.intact)
	released := setOf(without(f.known, func(file File) bool { return intact[file] }))
	byPath := map[string]byProduct{}
	for _, b := range t.books.ByProducts {
		if !released[b.File] {
			byPath[b.Path] = b
		}
	}
	for _, change := range f.changes {
		// Once the task has moved on, a new file is more likely the next step's work.
		_, claimed := byPath[change.Path]
		ours := untracked[change.Path] && (claimed || change.Kind == Added && f.stepID == t.StepID)
		if ours {
			byPath[change.Path] = byProduct{change.File, f.stepID}
		}
		if ours && change.Kind == Added {
			written = append(written, change.Path)
		} else {
			disturbed = append(disturbed, change.Path)
		}
	}
	t.books.ByProducts = slices.SortedFunc(maps.Values(byPath), func(a, b byProduct) int { return cmp.Compare(a.Path, b.Path) })
	return t, written, disturbed
}

func setOf[T comparable](values []T) map[T]bool {
	set := make(map[T]bool, len(values))
	for _, v := range values {
		set[v] = true
	}
	return set
}
