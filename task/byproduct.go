package task

import (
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

// recordByProducts updates the task's by-products after a run for the given
// step. It returns those that the run wrote, and the other files that changed.
func (t Task) recordByProducts(f repo.Effects, stepID string) (_ Task, created, changed []string) {
	stepOf := map[repo.File]string{}
	for _, b := range t.meta.ByProducts {
		stepOf[b.File] = b.StepID
	}
	for _, change := range f.Changes {
		stepOf[change.File] = stepID
	}
	// If the task has moved on during the run, a new file is probably the next step's work.
	files, created, changed := f.Classify(t.byProductFiles(), stepID == t.StepID)
	t.meta.ByProducts = convert(files, func(file repo.File) byProduct { return byProduct{file, stepOf[file]} })
	return t, created, changed
}

func setOf[T comparable](values []T) map[T]bool {
	set := make(map[T]bool, len(values))
	for _, v := range values {
		set[v] = true
	}
	return set
}
