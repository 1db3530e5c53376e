package clip

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestResultDoesNotDependOnHowWritesAreSplit(t *testing.T) {
	for input, want := range map[string]string{
		"":                     "",
		"abcédef":              "abcédef",
		"abcdefghijklmnopqrst": "abcd\n[… 12 bytes left out …]\nqrst",
		"abcé-----éxyz":        "abc\uFFFD\n[… 7 bytes left out …]\n\uFFFDxyz",
	} {
		for size := 1; size < 22; size++ {
			b := New(4, 4)
			for chunk := range slices.Chunk([]byte(input), size) {
				n, err := b.Write(chunk)
				assert.True(t, n == len(chunk) && err == nil)
			}
			assert.Equal(t, want, b.String(), "in writes of %d", size)
		}
	}
}
