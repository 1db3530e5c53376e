package tasktest

import (
	"maps"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

const marker = "<<<<<<< "

// mergeFiles is a three-way merge of trees. Two different changes to one file conflict.
func mergeFiles(base, ours, theirs tree) (merged tree, conflicts []string) {
	merged = maps.Clone(ours)
	either := maps.Clone(base)
	maps.Copy(either, theirs)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		_, theyHaveIt := theirs[name]
		switch {
		case sameFile(name, theirs, base), sameFile(name, theirs, ours):
		case !sameFile(name, ours, base):
			merged[name] = marker + "ours\n" + wholeLines(ours[name]) + "=======\n" + wholeLines(theirs[name]) + ">>>>>>> theirs\n"
			conflicts = append(conflicts, name)
		case theyHaveIt:
			merged[name] = theirs[name]
		default:
			delete(merged, name)
		}
	}
	return merged, conflicts
}

// wholeLines ends the last line, as git does, so that a conflict marker starts a line of its own.
func wholeLines(content string) string {
	if content == "" || strings.HasSuffix(content, "\n") {
		return content
	}
	return content + "\n"
}

// sameFile reports whether a and b both lack a file, or have it with the same content.
func sameFile(name string, a, b tree) bool {
	inA, aHasIt := a[name]
	inB, bHasIt := b[name]
	return aHasIt == bHasIt && inA == inB
}

// stillInConflict returns those of conflicts that still have markers in files.
func stillInConflict(conflicts []string, files tree) []string {
	return slices.DeleteFunc(slices.Clone(conflicts), func(name string) bool { return !strings.Contains(files[name], marker) })
}

// mergeBase returns the latest ancestor of a that one of others has too.
func (o *objects) mergeBase(a string, others ...string) string {
	theirs := o.ancestry(others...)
	for _, id := range o.ancestry(a) {
		if slices.Contains(theirs, id) {
			return id
		}
	}
	return ""
}

func (r *Repo) merge(ours, theirs string) (tree, []string) {
	base := tree{}
	maps.Copy(base, r.treeOf(r.mergeBase(ours, theirs)))
	return mergeFiles(base, r.treeOf(ours), r.treeOf(theirs))
}

// switchTo changes the files from HEAD's content to the given content. It refuses to replace an edited or
// untracked file, unless that is among byProducts.
func (r *Repo) switchTo(to tree, byProducts []repo.File) error {
	from, either := r.headTree(), maps.Clone(to)
	maps.Copy(either, from)
	maps.DeleteFunc(either, func(name, _ string) bool { return sameFile(name, from, to) })
	for name := range either {
		expendable := slices.ContainsFunc(byProducts, func(f repo.File) bool { return f.Path == name })
		if !sameFile(name, r.files, from) && !sameFile(name, r.files, to) && !expendable {
			return task.Errorf(task.ErrConflict, "this would overwrite %s in %s, so nothing was changed", name, r.dir)
		}
	}
	for name := range either {
		delete(r.files, name)
		if content, stays := to[name]; stays {
			r.files[name] = content
		}
	}
	return nil
}
