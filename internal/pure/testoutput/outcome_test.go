package testoutput

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func scannedFile(t *testing.T, file string) *Scanner {
	output, err := os.ReadFile(file)
	require.NoError(t, err)
	return scanned(string(output))
}

// Each fixture is what a real runner printed. In the folder "failed" a test ran and failed, mostly beside a build error.
func TestAFailedBuildIsToldFromAFailedTest(t *testing.T) {
	for folder, want := range map[string]bool{"unbuilt": true, "failed": false, "passed": false, "some-ran": false, "none-ran": false} {
		files, err := filepath.Glob(filepath.Join("testdata", folder, "*.txt"))
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			assert.Equal(t, want, FailedToBuild(scanned(""), scannedFile(t, file)), file)
			if folder == "failed" {
				assert.False(t, FailedToBuild(scanned("FAIL\tm [build failed]"), scannedFile(t, file)), "%s on the other stream", file)
			}
		}
	}
}

func TestPassedTestsAreNamed(t *testing.T) {
	for runner, want := range map[string][]string{
		"cargo":    {"src/lib.rs - one", "src/lib.rs - one #2", "tests::kept", "tests::panics - should panic"},
		"nextest":  {"m tests::kept", "m tests::panics"},
		"go":       {"TestKept"},
		"pytest":   {"test_c.py::T::test_kept"},
		"unittest": {"test_c.T.test_kept"},
	} {
		assert.Equal(t, want, PassedTests(scannedFile(t, filepath.Join("testdata", "passed", runner+".txt"))), runner)
	}
}

func TestTooManyNamesGiveNone(t *testing.T) {
	line := "test " + strings.Repeat("a", 1000) + " ... ok\n"
	s := scanned(line)
	s.outcome.nameBytes = maxNameBytes - 1500
	_, _ = s.Write([]byte(line + line)) // it never fails
	assert.Len(t, s.outcome.passed, 2)
	assert.Empty(t, PassedTests(s))
}
