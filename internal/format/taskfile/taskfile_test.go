package taskfile

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQuestionMarksStayInTheirText(t *testing.T) {
	got, err := ToJSON([]byte("a: {q: Ready?, r: Prêt ?, s: 'so?? ', t: [ls a?b]}\nb?: |\n  why?\n? c\n: d\n"))
	require.NoError(t, err)
	assert.JSONEq(t, `{"a":{"q":"Ready?","r":"Prêt ?","s":"so?? ","t":["ls a?b"]},"b?":"why?\n","c":"d"}`, string(got))
}

func FuzzToJSON(f *testing.F) {
	for _, seed := range []string{"a: &x [1.10, no]\nb: *x\n", "<<: {a: b?}\n", "\xFF\xFEa\x00:\x00", "- ! x", "a: 1\n---\n", `{"a":1}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := ToJSON(data); err == nil {
			assert.True(t, json.Valid(got))
		}
	})
}
