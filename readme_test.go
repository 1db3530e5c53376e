package longhaul_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadmeCodeIsAnExampleThatRuns(t *testing.T) {
	read := func(name string) string {
		content, err := os.ReadFile(name)
		require.NoError(t, err)
		return strings.Join(strings.Fields(string(content)), " ")
	}
	_, rest, found := strings.Cut(read("README.md"), "```go ")
	require.True(t, found)
	code, _, _ := strings.Cut(rest, " ```")
	assert.Contains(t, read("adapters/local/example_test.go"), code)
}
