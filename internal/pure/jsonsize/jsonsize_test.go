package jsonsize

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckCountsKeysAndValuesButNotText(t *testing.T) {
	for source, n := range map[string]int{
		`[1, 2, 3]`:            3,
		`{"a": 1, "b": [2]}`:   5,
		`["a, b: [{"]`:         1,
		`["a\", b", "c\\", 1]`: 3,
	} {
		require.NoError(t, Check(source, n), source)
		require.ErrorContains(t, Check([]byte(source), n-1), "over the limit", source)
	}
}
