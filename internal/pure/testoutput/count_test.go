package testoutput

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func scanned(output string) *Scanner {
	var s Scanner
	_, _ = s.Write([]byte(output)) // it never fails
	return &s
}

func TestRunsWithNoTests(t *testing.T) {
	for output, want := range map[string]bool{
		"testing: warning: no tests to run\nPASS\nok  \tm\t0.002s [no tests to run]\n": true,
		"?   \tm\t[no test files]\n":                                                                      true,
		"\tm\t\tcoverage: 0.0% of statements\n":                                                           true,
		"ok  \tm\t0.002s\tcoverage: 0.0% of statements [no tests to run]\n":                               true,
		`{"Action":"output","Package":"m","Output":"ok  \tm\t0.002s [no tests to run]\n"}`:                true,
		"\n------\nRan 0 tests in 0.000s\n\nOK\n":                                                         true,
		"===== no tests ran in 0.01s =====\n":                                                             true,
		"3 deselected in 0.01s\n":                                                                         true,
		"No tests found, exiting with code 0\n":                                                           true,
		"Tests:       3 skipped, 3 total\n":                                                               true,
		"# tests 0\n# pass 0\n# fail 0\n":                                                                 true,
		"running 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 2 filtered out\n": true,

		"": false, "Everything is fine\n": false,
		"?   \tm/cmd\t[no test files]\nok  \tm\t(cached)\n":                          false,
		"?   \tm/cmd\t[no test files]\nFAIL\tm [build failed]\n":                     false,
		"Ran 10 tests in 0.1s\n":                                                     false,
		"Tests:       1 skipped, 2 passed, 3 total\n":                                false,
		" Test Files  1 failed (1)\n      Tests  no tests\n":                         false,
		"ℹ pass 0\nℹ fail 1\n":                                                       false,
		"test result: ok. 0 passed; 0 failed\ntest result: ok. 4 passed; 0 failed\n": false,
	} {
		assert.Equal(t, want, RanNoTests(scanned(output), scanned("")), output)
	}
}

// Each fixture is what a real runner printed. Its folder says whether a test ran.
func TestRealRunners(t *testing.T) {
	for folder, want := range map[string]bool{"none-ran": true, "some-ran": false} {
		files, err := filepath.Glob(filepath.Join("testdata", folder, "*.txt"))
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			output, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.Equal(t, want, RanNoTests(scanned(string(output))), file)

			var bytewise Scanner
			for _, b := range output {
				_, _ = bytewise.Write([]byte{b}) // it never fails
			}
			assert.Equal(t, want, RanNoTests(&bytewise), "%s, a byte at a time", file)
		}
	}
}

func TestGoPackagesThatInterleaveAreJudgedApart(t *testing.T) {
	var events strings.Builder
	for _, event := range [][2]string{
		{"a", "=== RUN   TestX"}, {"b", "=== RUN   TestX"}, {"a", "--- PASS: TestX (0.00s)"}, {"b", "--- SKIP: TestX (0.00s)"},
		{"a", "ok  a 0.1s [no tests to run]"}, {"b", "ok  b 0.1s"},
	} {
		fmt.Fprintf(&events, `{"Action":"output","Package":%q,"Output":%q}`+"\n", event[0], event[1])
	}
	assert.True(t, RanNoTests(scanned(events.String())))
}

func TestMoreFormsOfCoverage(t *testing.T) {
	for _, output := range []string{
		"# all files |  87.50 |   100.00 |   50.00 |\n",
		"\x1b[34mℹ \x1b[32mall files\x1b[34m | \x1b[32m 87.50\x1b[34m | 100.00 |\n",
		`{"Action":"output","Package":"m","Output":"ok  \tm\t0.002s\tcoverage: 87.5% of statements\n"}`,
		"| **TOTAL** |   **8** |   **1** | **87.5%** |\n",
	} {
		reading, _ := scanned(output).Reading()
		assert.InDelta(t, 87.5, reading.Percent, 0, output)
	}
	assert.True(t, scanned("ok  \tm/a\t0.1s\tcoverage: 10.0% of statements in ./...\nok  \tm/b\t0.1s\tcoverage: "+
		"80.0% of statements in ./...\n").OnlyShares())
}
