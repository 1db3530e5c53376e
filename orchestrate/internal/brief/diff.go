package brief

import (
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/internal/pure/prompt"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/repo"
)

const (
	// maxListed is how many files a brief names.
	maxListed = 1000
	// minShare is the fewest bytes of one file's diff that are worth showing.
	minShare   = 500
	fileHeader = "diff --git "
)

// Diff shows a reviewer the unified diff between two commits or trees. If it is longer than limit, the largest files are cut
// first, so that a lock file cannot hide the rest, and the reviewer is told how to read it all.
func Diff(from, to, diff string, limit int) string {
	command := fmt.Sprintf("git diff %.12s %.12s", from, to)
	switch {
	case diff == "":
		return "The diff is empty: the work has changed nothing. That passes only if you find, by reading the files, " +
			"that all that was asked for is there already. Do not take the agent's word for it, and do not guess."
	case len(diff) <= limit:
		return "This is all of `" + command + "`:\n" + prompt.Code("diff", diff)
	}
	files := strings.Split(strings.TrimPrefix(diff, fileHeader), "\n"+fileHeader)
	share := fairShare(files, limit)
	shown := clip.New(limit, 0)
	var names []string
	for _, file := range files {
		part := clip.New(share, 0)
		fmt.Fprintln(part, fileHeader+file)
		fmt.Fprint(shown, part.String())
		header, _, _ := strings.Cut(file, "\n")
		names = append(names, fmt.Sprintf("%s: +%d -%d", pathIn(header), countLines(file, "+"), countLines(file, "-")))
	}
	return fmt.Sprintf("The diff is too large for this brief, so parts of it are left out below. Before you give a verdict, "+
		"read those with `%s`, or `%s -- PATH` for one file. If you cannot run git, read the files themselves. It changes %s:\n%s\n\n%s",
		command, command, text.Count(len(files), "file"), listFiles(names), prompt.Code("diff", shown.String()))
}

// fairShare returns how many bytes each file's diff may keep, so that small ones stay whole and all fit within limit.
func fairShare(files []string, limit int) int {
	const overhead = 60 // the header's first words, and the line that marks a cut
	bySize := slices.SortedFunc(slices.Values(files), func(a, b string) int { return len(a) - len(b) })
	for i, file := range bySize {
		share := limit/(len(files)-i) - overhead
		if len(file) > share {
			return max(share, minShare)
		}
		limit -= len(file) + overhead
	}
	return minShare
}

// pathIn returns the path from the header "a/PATH b/PATH", or the whole header if its two paths differ.
func pathIn(header string) string {
	path := strings.TrimPrefix(header[:len(header)/2], "a/")
	if header != "a/"+path+" b/"+path {
		return header
	}
	return path
}

// countLines counts the lines of one file's diff that start with sign.
func countLines(file, sign string) int {
	_, hunks, _ := strings.Cut(file, "\n@@")
	return strings.Count(hunks, "\n"+sign)
}

// ChangedFiles names the changed files, for a review that has no diff.
func ChangedFiles(changes []repo.Change) string {
	var files []string
	for _, c := range changes {
		files = append(files, c.Path+": "+c.Describe())
	}
	return "There is no diff to show. The current step has changed " + text.Count(len(changes), "file") + ".\n" + listFiles(files)
}

func listFiles(files []string) string {
	if len(files) > maxListed {
		files = append(files[:maxListed:maxListed], fmt.Sprintf("and %d more", len(files)-maxListed))
	}
	return prompt.List(files...)
}
