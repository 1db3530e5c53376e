package cleantree

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/filestat"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/generated"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/snapshot"
)

// original is the name under which the record has the state of an included file in the user's checkout.
func original(name string) string { return "\x00" + name }

// currentIncluded returns the included files whose originals have not changed since they were copied.
func (t *Tree) currentIncluded() (current []string) {
	for i, stat := range filestat.All(t.project.Home.Dir, t.record.Included) {
		if name := t.record.Included[i]; t.record.Intact.Has(original(name), stat) {
			current = append(current, name)
		}
	}
	return current
}

// include brings the files that .worktreeinclude lists up to date, and adds the state of their originals to intact.
// A task's own repository has none, because its only checkout is the agent's.
func (t *Tree) include(ctx context.Context, content set, work git.Layout, intact generated.Files) error {
	home := t.project.Home
	if home.TaskID != "" {
		return nil
	}
	tree, err := home.Pool.At(t.dir).Open()
	if err != nil {
		return err
	}
	listed, _, err := tree.ListIncluded(ctx, home.Dir)
	if err == nil && len(listed) > 0 && !git.Exists(filepath.Join(home.Dir, git.IncludeFile)) {
		// The list is the content's, which an agent may have written, so it gets only what the worktree was given.
		listed, err = snapshot.IncludedAmong(work, listed)
	}
	if err != nil {
		return err
	}
	listed, err = tree.IgnoredAmong(ctx, slices.DeleteFunc(listed, func(name string) bool {
		return content[name] || tree.NotADirectoryAbove(name) != ""
	}))
	if err != nil {
		return err
	}
	had, wanted := set{}.add(t.record.Included...), set{}.add(listed...)
	for _, name := range git.Union(t.record.Included, listed) {
		if had[name] != wanted[name] && !content[name] && tree.NotADirectoryAbove(name) == "" {
			if err := removeAll(t.path(name)); err != nil {
				return err
			}
		}
	}
	for i, stat := range filestat.All(home.Dir, listed) {
		name := listed[i]
		intact.Add(original(name), stat)
		if git.Exists(t.path(name)) {
			continue
		}
		if err := git.CopyFile(filepath.Join(home.Dir, name), t.path(name)); err != nil {
			return fmt.Errorf("%s lists a file that cannot be copied: %w", git.IncludeFile, err)
		}
	}
	t.record.Included = listed
	return nil
}
