// Package fakemerge merges for the fakes: file by file, without looking inside one.
package fakemerge

import (
	"maps"
	"slices"
	"strings"
)

const marker = "<<<<<<< "

// Files is a three-way merge of maps from paths to content. Two different changes to one file conflict.
func Files(base, ours, theirs map[string]string) (merged map[string]string, conflicts []string) {
	merged = maps.Clone(ours)
	either := maps.Clone(base)
	maps.Copy(either, theirs)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		_, theyHaveIt := theirs[name]
		switch {
		case Same(name, theirs, base), Same(name, theirs, ours):
		case !Same(name, ours, base):
			merged[name] = marker + "ours\n" + ours[name] + "=======\n" + theirs[name] + ">>>>>>> theirs\n"
			conflicts = append(conflicts, name)
		case theyHaveIt:
			merged[name] = theirs[name]
		default:
			delete(merged, name)
		}
	}
	return merged, conflicts
}

// Same reports whether a and b both lack a file, or have it with the same content.
func Same(name string, a, b map[string]string) bool {
	inA, aHasIt := a[name]
	inB, bHasIt := b[name]
	return aHasIt == bHasIt && inA == inB
}

// Unresolved returns those of conflicts that still have markers in files.
func Unresolved(conflicts []string, files map[string]string) []string {
	return slices.DeleteFunc(slices.Clone(conflicts), func(name string) bool { return !strings.Contains(files[name], marker) })
}
