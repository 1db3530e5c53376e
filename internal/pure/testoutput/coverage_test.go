package testoutput

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scan feeds the output in pieces of each size, which must make no difference.
func scan(t *testing.T, output string) (reading Reading, found bool) {
	for i, size := range []int{1 << 20, 64, 7, 1} {
		var s Scanner
		for chunk := range slices.Chunk([]byte(output), size) {
			_, _ = s.Write(chunk)
		}
		got, ok := s.Reading()
		if i > 0 {
			require.Equal(t, reading, got, "in pieces of %d", size)
		}
		reading, found = got, ok
	}
	return reading, found
}

// The files hold the output of Jest 29, Vitest 3 and pytest-cov on a small program.
func TestCapturedOutput(t *testing.T) {
	for file, want := range map[string]float64{"jest.txt": 57.14, "jest-colour.txt": 57.14, "vitest.txt": 50, "pytest.txt": 45.45} {
		output, err := os.ReadFile("testdata/" + file)
		require.NoError(t, err)
		got, _ := scan(t, string(output))
		assert.Equal(t, Reading{Percent: want}, got, file)
	}
}

func TestFormats(t *testing.T) {
	const two = "ok  \tm/a\t0.1s\tcoverage: 90.0% of statements\nok  \tm/b\t(cached)\tcoverage: 81.5% of statements\n"
	for output, want := range map[string]Reading{
		"PASS\ncoverage: 81.5% of statements\nok  \tm/a\t0.1s\tcoverage: 81.5% of statements\n": {81.5, 1},
		"TOTAL 10 6 40%\nAll files | 95 | 90 |\n":                                               {Percent: 40},
		"TOTAL 200 37 81%\nRequired test coverage of 80% reached. Total coverage: 81.46%\n":     {Percent: 81.46},
		two: {81.5, 2},
		two + "\tm/untested\t\tcoverage: 0.0% of statements\nok  \tm/c\t0.1s\tcoverage: [no statements]\n": {0, 3},
		two + "m/a/a.go:3:\tF\t100.0%\ntotal:\t\t(statements)\t85.7%":                                      {Percent: 85.7},
		strings.Repeat("noise ", 1000) + "\r\nTOTAL   200   37   81.50%\r\n":                               {Percent: 81.5},
		"TOTAL  300  100  66.67%  10  1  90.00%  400  90  77.50%  0  0  -\n":                               {Percent: 77.5},
		"|| src/lib.rs: 4/4 +0.00%\n||\n62.50% coverage, 5/8 lines covered, +1.25% change in coverage\n":   {Percent: 62.5},
		"Statements   : 57.14% ( 4/7 )\nBranches     : 25% ( 1/4 )\n":                                      {Percent: 57.14},
	} {
		got, found := scan(t, output)
		assert.True(t, found, output)
		assert.Equal(t, want, got, output)
	}
	for _, output := range []string{
		"", "Downloading 100%", "TOTAL 150%", "SUBTOTAL 5%", "All files | Unknown |", "coverage: [no statements]",
	} {
		_, found := scan(t, output)
		assert.False(t, found, output)
	}
}
