package filename

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClash(t *testing.T) {
	for names, want := range map[string]string{
		"README.md a readme.md":    "README.md readme.md",
		"Build build/deep/x":       "Build build/deep/x",
		"CAF\u00c9 cafe\u0301":     "CAF\u00c9 cafe\u0301",
		"Docs/a docs/b cafe café":  "",
		"unmerged unmerged both/a": "",
	} {
		first, second, found := Clash(strings.Fields(names))
		assert.Equal(t, want, strings.TrimSpace(first+" "+second))
		assert.Equal(t, want != "", found)
	}
}
