package glob

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMatch(t *testing.T) {
	for _, test := range []struct{ glob, matches, misses string }{
		{"Makefile", "Makefile a/b/Makefile", "Makefile.am GNUMakefile"},
		{"/Makefile", "Makefile", "a/Makefile"},
		{"./Makefile", "Makefile", "a/Makefile"},
		{"*_test.go", "a_test.go a/b_test.go", "a.go"},
		{"tests/", "tests/a tests/a/b pkg/tests/a", "tests2/a"},
		{"tests/**", "tests/a tests/a/b", "pkg/tests/a tests"},
		{"**/fixtures/*.json", "fixtures/a.json a/b/fixtures/a.json", "fixtures/a/b.json"},
		{"a/**/z", "a/z a/b/z a/z/b/z", "b/a/z"},
		{"*.{ts,{c,m}js}", "a.ts a.cjs d/a.mjs", "a.js"},
		{"[!a]x", "bx", "ax"},
		{"**", "a a/b", ""},
	} {
		pattern, err := Compile(test.glob)
		require.NoError(t, err)
		for name := range strings.FieldsSeq(test.matches) {
			assert.True(t, pattern.Match(name), "%s should match %s", test.glob, name)
		}
		for name := range strings.FieldsSeq(test.misses) {
			assert.False(t, pattern.Match(name), "%s should not match %s", test.glob, name)
		}
	}
}

func TestGlobsThatWouldSilentlyProtectNothingAreRefused(t *testing.T) {
	for _, glob := range []string{"", "!x", "[a", "{a,b", "a}", "../x", `tests\*.go`, "x ", strings.Repeat("{a,b}", 30)} {
		_, err := Compile(glob)
		assert.Error(t, err, glob)
	}
}
