// Package api holds the records of Longhaul's tools and commands, one feature to a line.
// Its tests keep those records true, and hold the Go API to what the manual shows.
package api

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Update is set by the test flag -update.
var Update = flag.Bool("update", false, "add new features to the API record, and rewrite generated pages")

// Check compares features with the record in a file. -update adds lines to it,
// and never takes one away.
func Check(t *testing.T, file string, features []string) {
	t.Helper()
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	recorded := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })
	features = slices.Concat(features, stillMet(recorded, features))
	if gone := missing(recorded, features); gone != "" {
		t.Fatalf("programs rely on these lines of %s, which no longer hold:\n%s", file, gone)
	}
	if *Update {
		features = slices.Compact(slices.Sorted(slices.Values(features)))
		require.NoError(t, os.WriteFile(file, []byte(strings.Join(features, "\n")+"\n"), 0o644))
		return
	}
	assert.Empty(t, missing(features, recorded), "these are not in %s; to promise them for good, run this test with -update", file)
}

func missing(lines, from []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(from, line) }), "\n")
}

// stillMet returns the recorded lines of the form "x requires [...]" for which x now requires fewer
// arguments. Such a change breaks no caller.
func stillMet(recorded, features []string) (lines []string) {
	split := func(line string) (string, []string) {
		name, list, _ := strings.Cut(strings.ReplaceAll(line, "argument ", "argument"), " requires [")
		return name, strings.Fields(strings.TrimSuffix(list, "]"))
	}
	for _, line := range recorded {
		name, then := split(line)
		if len(then) > 0 && slices.ContainsFunc(features, func(feature string) bool {
			other, now := split(feature)
			return other == name && len(now) < len(then) && missing(now, then) == ""
		}) {
			lines = append(lines, line)
		}
	}
	return lines
}
