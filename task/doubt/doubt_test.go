package doubt_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/task/doubt"
)

func TestTheDefaultGlobsCoverTestsAndWhatDecidesHowTheyRun(t *testing.T) {
	files := doubt.NewTestFiles(nil)
	for name := range strings.FieldsSeq(`a/b_test.go test_a.py pkg/conftest.py src/a.test.tsx src/__snapshots__/a.snap a/testdata/x.txt
		tests/data.json spec/a.rb src/CartTest.java jest.config.js .mocharc.yml pytest.ini sitecustomize.py out.golden test.sh
		testcart.py lib/cart-test.js test-cart.mjs internal/testutil/a.go src/test-utils.tsx a/fixtures/b.json a/b.golden.json
		a/expected_total.txt a/snapshots/b/c.txt pytest/__main__.py .nycrc.json`) {
		assert.True(t, files.Match(name), name)
	}
	for name := range strings.FieldsSeq(`main.go contest.py src/Latest.java pkg/spec/spec.go package.json README.md attest/a.go
		flask/testing.py snapshots/store.go expected.go test-plan.md`) {
		assert.False(t, files.Match(name), name)
	}
	assert.False(t, doubt.NewTestFiles([]string{"checks/"}).Match("a_test.go"), "a policy's globs take the place of the default")
	assert.True(t, files.HidesTests("cart/go.mod", []string{"cart/a_test.go"}))
	assert.True(t, files.ExposesTests("cart/__init__.py", []string{"cart/test_a.py"}))
	assert.False(t, files.ExposesTests("cart/__init__.py", []string{"tests/test_a.py"}))
	assert.False(t, files.HidesTests("tools/go.mod", []string{"cart/a_test.go"}))
}

func TestOnlySomeEditsOfAManifestChangeHowTestsRun(t *testing.T) {
	for _, test := range []struct{ name, content, harmless, narrowing string }{
		{"web/package.json", `{"scripts": {"test": "jest"}, "dependencies": {"a": "1"}}`, `"a": "1"|"a": "2"`, `"jest"|"jest cart"`},
		{"pyproject.toml", "[project]\nname = 'a'\n[tool.pytest.ini_options]\naddopts = '-q'\n", "'a'|'b'", "-q|-k cart"},
		{"pyproject.toml", "[tool]\nruff.fix = true\n", "true|false", "true|true\npytest.ini_options.addopts = '-k cart'"},
		{"go.mod", "module a\nignore (\n\t./web\n)\nrequire b v1.0.0\n", "v1.0.0|v1.1.0", "./web|./web\n\t./cart"},
		{"go.mod", "module a\n", "a\n|a\nreplace b => ./b\n", "a\n|a\nreplace github.com/stretchr/testify => ./b\n"},
		{"Makefile", "OUT = bin\nPKGS := ./...\ntest:\n\tgo test $(PKGS)\n", "bin|dist", "./...|./cart"},
		{"setup.cfg", "[metadata]\nname = a\n", "= a|= b", "= a|= a\n[tool:pytest]\ntestpaths = none"},
		{"Cargo.toml", "[package]\nname = 'a'\n", "'a'|'b'", "'a'|'a'\nautotests = false"},
		{"Makefile", "build:\n\tgo build\ntest: build\n\tgo test ./...\n", "go build|go build -v", "./...|./cart"},
		{"pom.xml", "<version>1</version>\n", ">1<|>2<", "<version>|<skipTests>true</skipTests>\n<version>"},
	} {
		edit := func(change string) []byte {
			from, to, _ := strings.Cut(change, "|")
			return []byte(strings.Replace(test.content, from, to, 1))
		}
		assert.True(t, doubt.MayHoldSettings(test.name), test.name)
		assert.False(t, doubt.SettingsChanged(test.name, []byte(test.content), edit(test.harmless)), test.name)
		assert.True(t, doubt.SettingsChanged(test.name, []byte(test.content), edit(test.narrowing)), test.name)
	}
	assert.False(t, doubt.MayHoldSettings("go.sum"))
	assert.True(t, doubt.ListsDependencies("a/go.sum"))
}

func TestInlineTestsAreComparedByName(t *testing.T) {
	const source = "fn add() -> i32 {\n1\n}\n\n#[cfg(test)]\nmod tests {\n#[test]\nfn adds() {\nassert!(true);\n}\n}\n"
	changed := func(from, to string) bool {
		return doubt.InlineTestsChanged([]byte(source), []byte(strings.Replace(source, from, to, 1)))
	}
	assert.False(t, changed("1\n", "2\n"))
	assert.True(t, changed("#[test]", "#[test]\n#[ignore]"))
	assert.True(t, changed("#[test]\n", ""))

	_, found := doubt.VanishedTests(nil, []string{"a::adds", "a::keeps"}, []string{"b::adds", "a::keeps", "a::new"})
	assert.False(t, found, "a test that has moved is not gone")
	d, found := doubt.VanishedTests([]string{"a.rs"}, []string{"a::adds", "b::adds"}, []string{"b::adds"})
	assert.True(t, found)
	assert.Equal(t, "after the changes to a.rs, tests that passed are gone or skipped: a::adds", d.String())
	assert.Len(t, doubt.Holding([]doubt.Doubt{d, {Kind: doubt.Flaky}}), 1)
}

func TestAResolutionMayLoseNobodysWork(t *testing.T) {
	const (
		ours   = "title by the task\nmiddle\nobsolete\n"
		theirs = "title by the base\nmiddle\nadded by the base\n"
		merged = "<<<<<<< ours\ntitle by the task\n=======\ntitle by the base\n>>>>>>> theirs\nmiddle\nadded by the base\n"
		good   = "title by both\n  middle\n  added by the base,\n"
	)
	judge := func(path, resolved, final string) (messages string) {
		for _, d := range doubt.LostInMerge([]doubt.MergedFile{{
			Path: path, Ours: []byte(ours), Theirs: []byte(theirs), Merged: []byte(merged), Conflicted: true,
			Resolved: []byte(resolved), Final: []byte(final),
		}}) {
			messages += d.Message
		}
		return messages
	}
	assert.Empty(t, judge("a", good, good))
	assert.Contains(t, judge("a", ours, ours), "undid changes of the base to a")
	assert.Contains(t, judge("a", theirs, theirs), "dropped all that the task did to a")
	assert.Empty(t, judge("a", ours, good), "it was put right")
	assert.Empty(t, judge("a", good, "title by both\n"), "later work may change any line")
	assert.Empty(t, judge("package-lock.json", theirs, theirs))

	removal := doubt.MergedFile{Path: "b", Ours: []byte("kept\nremoved\n"), Theirs: []byte("kept\n"), Merged: []byte("kept\n")}
	removal.Resolved, removal.Final = removal.Ours, removal.Ours
	assert.Len(t, doubt.LostInMerge([]doubt.MergedFile{removal}), 1, "a file that had no conflict counts too")
}
