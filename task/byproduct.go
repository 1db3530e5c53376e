package task

import (
	"cmp"
	"maps"
	"slices"
)

// A byProduct is a file that a check created, such as coverage.out. It stays
// out of fingerprints and commits for as long as it is as the check left it.
type byProduct struct {
	File
	// StepID is the step whose checks wrote it last.
	StepID string `json:"step"`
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
}

// absorb updates the by-products after a run, and returns the other files that
// changed during it.
func (t Task) absorb(f footprint) (_ Task, disturbed []string) {
	intact := setOf(f.intact)
	released := setOf(without(f.known, func(file File) bool { return intact[file] }))
	byPath := map[string]byProduct{}
	for _, b := range t.books.ByProducts {
		if !released[b.File] {
			byPath[b.Path] = b
		}
	}
	for _, change := range f.changes {
		// A run that overlapped this one may have claimed the file meanwhile.
		_, claimed := byPath[change.Path]
		if change.Kind == Added || claimed && change.Kind == Modified {
			byPath[change.Path] = byProduct{change.File, f.stepID}
		}
		if change.Kind != Added {
			disturbed = append(disturbed, change.Path)
		}
	}
	t.books.ByProducts = slices.SortedFunc(maps.Values(byPath), func(a, b byProduct) int { return cmp.Compare(a.Path, b.Path) })
	return t, disturbed
}

func setOf[T comparable](values []T) map[T]bool {
	set := make(map[T]bool, len(values))
	for _, v := range values {
		set[v] = true
	}
	return set
}
