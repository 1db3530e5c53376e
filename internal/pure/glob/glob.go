// Package glob matches slash-separated paths against patterns that read like
// the lines of a .gitignore file, with {a,b} alternatives added.
package glob

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/filename"
)

const maxAlternatives = 256

// A Pattern is a compiled glob. The zero Pattern matches nothing.
type Pattern struct{ alternatives [][]string }

// Compile parses a glob. One with no inner slash matches at any depth, "**"
// spans directories, and a match on a directory covers all that is below it.
// A glob also matches the path that it spells, such as app/[id]/page.tsx.
func Compile(glob string) (Pattern, error) {
	if strings.HasPrefix(glob, "!") {
		return Pattern{}, errors.New("negation with ! is not supported")
	}
	if glob != strings.TrimSpace(glob) {
		return Pattern{}, errors.New("it starts or ends with white space")
	}
	expanded, _, err := expand(glob)
	if err != nil {
		return Pattern{}, err
	}
	var p Pattern
	for _, one := range expanded {
		segments, err := split(one)
		if err != nil {
			return Pattern{}, err
		}
		p.alternatives = append(p.alternatives, segments)
	}
	if literal, err := split(glob); err == nil && strings.Contains(glob, "{") {
		p.alternatives = append(p.alternatives, literal)
	}
	return p, nil
}

func split(glob string) ([]string, error) {
	if glob == "" {
		return nil, errors.New("it is empty")
	}
	var segments []string
	if !strings.Contains(strings.TrimSuffix(glob, "/"), "/") {
		segments = []string{"**"}
	}
	for segment := range strings.SplitSeq(strings.ReplaceAll(glob, "[!", "[^"), "/") {
		if segment == ".." {
			return nil, errors.New("it leaves the work tree")
		}
		if strings.Contains(segment, `\`) {
			return nil, errors.New(`separate directories with /, not \`)
		}
		if _, err := path.Match(segment, ""); err != nil {
			return nil, errors.New("a [ ] class is malformed")
		}
		if segment != "" && segment != "." {
			segments = append(segments, segment)
		}
	}
	return segments, nil
}

// Cost returns how many bytes [Compile] processes for a glob, so that a caller can limit the total.
func Cost(glob string) int {
	_, cost, _ := expand(glob) // finding a fault costs the same
	return cost
}

// expand multiplies out {a,b} groups, innermost first.
func expand(glob string) (done []string, cost int, err error) {
	for todo := []string{glob}; len(todo) > 0; todo = todo[1:] {
		cost += len(todo[0])
		before, after, closed := strings.Cut(todo[0], "}")
		open := strings.LastIndex(before, "{")
		switch {
		case closed != (open >= 0):
			return nil, cost, errors.New("its { } are unbalanced")
		case !closed:
			done = append(done, todo[0])
			continue
		}
		for choice := range strings.SplitSeq(before[open+1:], ",") {
			todo = append(todo, before[:open]+choice+after)
		}
		if len(done)+len(todo) > maxAlternatives {
			return nil, cost, errors.New("it has too many { } alternatives")
		}
	}
	return done, cost, nil
}

// Match reports whether the pattern covers the file at name.
func (p Pattern) Match(name string) bool { return p.match(name, matchSegment) }

// MatchAnyCase is Match for a file system that ignores case and the encoding of accents, as a Mac's does.
// A name pattern in which a capital follows a star keeps its case, so that *Test.java does not cover Latest.java.
func (p Pattern) MatchAnyCase(name string) bool { return p.match(name, matchSegmentAnyCase) }

func (p Pattern) match(name string, matchSegment func(segment, name string) bool) bool {
	parts := strings.Split(name, "/")
	return slices.ContainsFunc(p.alternatives, func(segments []string) bool {
		return matchPrefix(segments, parts, matchSegment)
	})
}

// matchPrefix reports whether segments match the start of parts. It backtracks only to the latest "**", so its
// time is quadratic at worst.
func matchPrefix(segments, parts []string, matchSegment func(segment, name string) bool) bool {
	star, resume := -1, 0
	for s, p := 0, 0; s < len(segments); {
		if p == len(parts) {
			return false
		}
		if segments[s] == "**" {
			star, resume = s, p
			s++
			continue
		}
		if matchSegment(segments[s], parts[p]) {
			s, p = s+1, p+1
			continue
		}
		if star < 0 {
			return false
		}
		resume++
		s, p = star+1, resume
	}
	return true
}

var bracketsAsText = strings.NewReplacer("[", `\[`, "]", `\]`)

// matchSegment tries brackets both as a character class and as literal text.
func matchSegment(segment, name string) bool {
	ok, _ := path.Match(segment, name) // Compile has refused a malformed one
	if !ok && strings.Contains(segment, "[") {
		ok, _ = path.Match(bracketsAsText.Replace(segment), name)
	}
	return ok
}

var startsWord = regexp.MustCompile(`\*\p{Lu}`)

func matchSegmentAnyCase(segment, name string) bool {
	return matchSegment(segment, name) || matchSegment(filename.Fold(segment), filename.Fold(name)) && !startsWord.MatchString(segment)
}
