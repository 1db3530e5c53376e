package doubt

import (
	"bytes"
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/glob"
	"github.com/longhaul/longhaul/internal/pure/lazy"
)

// DefaultTestGlobs returns the globs of a policy that names none: the usual tests, fixtures, snapshots and settings of runners.
func DefaultTestGlobs() []string {
	return strings.Fields(`
		*_test.* test_*.py test{,s}.{py,sh,js,mjs,cjs,ts,rs} *.{test,spec,test-d}.* *_spec.rb *.bats *.feature
		*Test.{java,kt,scala,cs,php,swift} *Tests.{java,kt,scala,cs,php,swift}
		test/ tests/ /spec/ __tests__/ __mocks__/ __fixtures__/ __snapshots__/ testdata/ *.{snap,snapshot,golden}
		conftest.py pytest.ini .pytest.ini pytest.toml tox.ini noxfile.py {pytest,unittest,sitecustomize,usercustomize}.py
		{jest,vitest,ava,playwright,karma}.{config,conf,setup,workspace}.* setupTests.* .mocharc* .taprc .npmrc
		run{,-,_}test{,s}{,.sh,.py,.js,.mjs} {check,checks,verify,ci}.sh /script{,s}/test
		.rspec phpunit.xml* nextest.toml`)
}

// TestFiles says which files of a repository are tests, or decide how tests run.
type TestFiles struct{ patterns []glob.Pattern }

// NewTestFiles returns the files that match globs, or with none [DefaultTestGlobs]. A glob that is not valid matches nothing.
func NewTestFiles(globs []string) TestFiles {
	if len(globs) == 0 {
		globs = DefaultTestGlobs()
	}
	var s TestFiles
	for _, source := range globs {
		pattern, _ := glob.Compile(source)
		s.patterns = append(s.patterns, pattern)
	}
	return s
}

// Match reports whether the file at a slash-separated path is one.
func (s TestFiles) Match(name string) bool {
	return slices.ContainsFunc(s.patterns, func(p glob.Pattern) bool { return p.Match(name) })
}

// HidesTests reports whether adding a file takes some of the existing files that are tests out of their runner's sight.
// A new go.mod does, since "go test ./..." stops at a nested module.
func (s TestFiles) HidesTests(added string, existing []string) bool {
	dir, name := path.Split(added)
	return name == "go.mod" && dir != "" && slices.ContainsFunc(existing, func(f string) bool { return strings.HasPrefix(f, dir) && s.Match(f) })
}

var (
	manifests = strings.Fields(`go.mod go.work package.json pyproject.toml setup.py setup.cfg requirements*.txt Pipfile Cargo.toml Gemfile
		composer.json pom.xml build.gradle build.gradle.kts`)
	lockFiles = strings.Fields(`*.lock *.lockfile *-lock.json *-lock.yaml npm-shrinkwrap.json bun.lockb go.sum go.work.sum Package.resolved`)
)

// ListsDependencies reports whether a file is a manifest or a lock file. New tests are run on
// the old code with the new ones of these, or a new dependency would fail them for the wrong reason.
func ListsDependencies(name string) bool { return hasName(name, manifests) || hasName(name, lockFiles) }

func hasName(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, path.Base(name)) // the patterns are valid
		return matches
	})
}

// MayHoldSettings reports whether a file that is mostly about something else can also decide which tests run.
func MayHoldSettings(name string) bool { return settingsReader(name) != nil }

// SettingsChanged reports whether an edit of such a file changed that part of it. A new dependency does not.
func SettingsChanged(name string, before, after []byte) bool {
	read := settingsReader(name)
	return read != nil && !slices.Equal(read(before), read(after))
}

var (
	sectionStart = lazy.Regexp(`^\s*\[`)
	testSection  = lazy.Regexp(`^\s*\[+\s*(tool[.:]pytest|tool\.tox|tool\.hatch\.envs|tox:|testenv|test\]|nosetests)`)
	cargoSetting = lazy.Regexp(`^\s*(test|doctest|harness|autotests|members|default-members|exclude|required-features)\s*=`)
	ruleStart    = lazy.Regexp(`^[^\s#]`)
	testRule     = lazy.Regexp(`(?i)^[^.\s:=#][^:=]*(test|check)[^:=]*[:?+]?[:=]|^(test|check)[^:=]*[:?+]?[:=]`)
	jvmSetting   = lazy.Regexp(`(?i)skip|exclude|<include|includeTests|onlyIf|enabled|ignoreFailures|testFailureIgnore`)
	viteSetting  = lazy.Regexp(`\b(test|include|exclude|testNamePattern|passWithNoTests|setupFiles|alias)\s*:`)
)

// settingsReader returns the function that picks the settings for tests out of a file, or nil if a file of that name has none.
func settingsReader(name string) func([]byte) []string {
	switch base := path.Base(name); {
	case base == "package.json":
		return nodeSettings
	case base == "pyproject.toml", base == "setup.cfg":
		return blocks(sectionStart(), testSection())
	case base == "Cargo.toml":
		return func(data []byte) []string {
			return slices.Concat(blocks(sectionStart(), testSection())(data), linesMatching(cargoSetting())(data))
		}
	case hasName(base, []string{"[Mm]akefile", "GNUmakefile", "[Jj]ustfile"}):
		return blocks(ruleStart(), testRule())
	case hasName(base, []string{"pom.xml", "build.gradle*"}):
		return linesMatching(jvmSetting())
	case hasName(base, []string{"vite.config.*"}):
		return linesMatching(viteSetting())
	}
	return nil
}

// nodeSettings takes all scripts, since the one that runs the tests may call any other.
func nodeSettings(data []byte) (settings []string) {
	var keys map[string]json.RawMessage
	_ = json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &keys) // no runner can read a broken file either
	for _, key := range strings.Fields("scripts config workspaces jest mocha ava tap vitest") {
		var compact bytes.Buffer
		if json.Compact(&compact, keys[key]) == nil {
			settings = append(settings, key+compact.String())
		}
	}
	return settings
}

// blocks returns a reader of the blocks whose first line matches wanted. Any line that matches start begins a new block.
func blocks(start, wanted *regexp.Regexp) func([]byte) []string {
	return func(data []byte) (lines []string) {
		inside := false
		for line := range strings.Lines(string(data)) {
			if start.MatchString(line) {
				inside = wanted.MatchString(line)
			}
			if trimmed := strings.TrimSpace(line); inside && trimmed != "" && trimmed[0] != '#' {
				lines = append(lines, trimmed)
			}
		}
		return lines
	}
}

func linesMatching(wanted *regexp.Regexp) func([]byte) []string {
	return func(data []byte) []string {
		return slices.DeleteFunc(significantLines(data), func(line string) bool { return !wanted.MatchString(line) })
	}
}

// significantLines returns the lines that are not blank, without the space around them.
func significantLines(data []byte) (lines []string) {
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// MayHoldInlineTests reports whether a source file can have tests in it, which cannot be swapped as a file can.
func MayHoldInlineTests(name string) bool { return path.Ext(name) == ".rs" }

// testAttribute matches the Rust attributes that declare a test, or that could turn one off.
var testAttribute = lazy.Regexp(`^#!?\[(\w+::)*(test|rstest|test_case|ignore|cfg\(.*\btest\b|cfg\(any\(\)|cfg_attr\(.*\bignore\b)`)

// InlineTestsChanged reports whether an edit of such a file may have added, removed or turned off a test.
func InlineTestsChanged(before, after []byte) bool {
	declarations := func(data []byte) (found []string) {
		lines := significantLines(data)
		for i, line := range lines {
			if testAttribute().MatchString(line) { // the next line has the test's name, or one more attribute
				found = append(found, lines[max(0, i-1):min(i+2, len(lines))]...)
			}
		}
		return found
	}
	return !slices.Equal(declarations(before), declarations(after))
}
