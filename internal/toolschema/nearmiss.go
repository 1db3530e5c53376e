package toolschema

import (
	"slices"
	"strings"
)

// fold removes what varies between spellings of one name.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// nearMiss returns the known name that an unknown one was probably meant to be, or "".
func nearMiss(name string, known []string, given object) string {
	if meant := Misspelt(name, known); meant != "" {
		return meant
	}
	// A part of a name, such as timeout for timeout_seconds.
	for _, candidate := range known {
		words := strings.Split(candidate, "_")
		if given[candidate] == nil && (slices.Contains(words, fold(name)) || strings.HasSuffix(fold(candidate), "taskid") && fold(name) == "taskid") {
			return candidate
		}
	}
	return ""
}

// Misspelt returns the known name that is a slip or two away from name, or "".
func Misspelt(name string, known []string) string {
	name = fold(name)
	best, fewest := "", 3
	for _, candidate := range known {
		folded := fold(candidate)
		if len(name) > len(folded)+2 {
			continue
		}
		// Short words differ by one letter without being slips of each other.
		if slips := distance(name, folded); slips < fewest && slips <= len(folded)/4 {
			best, fewest = candidate, slips
		}
	}
	return best
}

// distance counts insertions, deletions, substitutions and swaps of neighbours.
func distance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			default:
				rows[i][j] = 1 + min(rows[i-1][j], rows[i][j-1], rows[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					rows[i][j] = min(rows[i][j], rows[i-2][j-2]+1)
				}
			}
		}
	}
	return rows[len(a)][len(b)]
}
