package testoutput

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func FuzzScanner(f *testing.F) {
	for _, seed := range []string{
		"ok  \ta\t0.1s\tcoverage: 81.5% of statements\nok  \tb\t0.1s\tcoverage: 3% of statements", "TOTAL 50 5 90%\r\n",
		"\x1b[32mAll files\x1b[0m | 72.5 |", "total:\t(statements)\t100.0%", "10.00% coverage, 1/10 lines covered",
		"test a ... ok\nerror: could not compile `m`\ntest a ... ok",
	} {
		f.Add([]byte(seed), uint8(7))
	}
	f.Fuzz(func(t *testing.T, output []byte, chunk uint8) {
		var whole, pieces Scanner
		_, _ = whole.Write(output) // it never fails
		for rest := output; len(rest) > 0; {
			n := min(len(rest), 1+int(chunk))
			_, _ = pieces.Write(rest[:n])
			rest = rest[n:]
		}
		want, _ := whole.Reading()
		got, _ := pieces.Reading()
		assert.Equal(t, want, got, "how a pipe cuts the output must not matter")
		assert.Equal(t, RanNoTests(&whole), RanNoTests(&pieces), "nor for whether tests ran")
		assert.Equal(t, FailedToBuild(&whole), FailedToBuild(&pieces))
		assert.Equal(t, PassedTests(&whole), PassedTests(&pieces))
		assert.True(t, got.Percent >= 0 && got.Percent <= 100, got)
	})
}
