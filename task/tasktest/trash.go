package tasktest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/longhaul/longhaul/task/repo"
)

// trackGenerated returns a function that marks the files which have appeared since this call as generated. The
// caller holds the lock for both calls.
func (r *Repo) trackGenerated() (record func()) {
	work := maps.Clone(r.files)
	maps.DeleteFunc(work, func(path, _ string) bool { return r.isGenerated(path) })
	return func() {
		r.generated = maps.Clone(r.files)
		maps.DeleteFunc(r.generated, func(path, _ string) bool {
			_, isWork := work[path]
			return isWork
		})
	}
}

func (r *Repo) isGenerated(path string) bool {
	content, ok := r.generated[path]
	return ok && content == r.files[path]
}

// IgnoredWork names, in order, the ignored files that were written or edited while no [Repo.Watch] was under way.
func (r *Repo) IgnoredWork() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.files)), func(path string) bool {
		_, tracked := r.headTree()[path]
		return tracked || !r.ignores(path) || r.isGenerated(path)
	})
}

// Discard empties the checkout at dir, and moves its [Repo.IgnoredWork] to a new directory of the workspace.
// It is for fakes that have checkouts of their own.
func (w *Workspace) Discard(dir string) (trash repo.Trash) {
	checkout := w.at(dir)
	if paths := checkout.IgnoredWork(); len(paths) > 0 {
		trash = repo.Trash{From: dir, Dir: fmt.Sprintf("/pool/.longhaul/trash/%d", w.trashed.Add(1)), Paths: paths}
	}
	files := checkout.Files()
	for _, path := range trash.Paths {
		w.at(trash.Dir).Write(path, files[path])
	}
	checkout.mu.Lock()
	defer checkout.mu.Unlock()
	checkout.files, checkout.generated = tree{}, nil
	return trash
}
