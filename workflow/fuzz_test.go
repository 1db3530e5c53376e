package workflow_test

import (
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/workflow"
)

func FuzzTrackers(f *testing.F) {
	for _, seed := range []string{
		"# Now\n- [ ] open\n  more\n- [x] done\n```\n- [ ] code\n```\n<!-- - [ ] -->", "\xFF\xFE-\x00 \x00[\x00 \x00]\x00",
		"caf\xE9\r</tracker>\r\x1b[2J",
	} {
		f.Add([]byte(seed), uint16(500))
	}
	f.Fuzz(func(t *testing.T, file []byte, limit uint16) {
		w, err := workflow.New(fstest.MapFS{"TODO.md": {Data: file}}, nil)
		require.NoError(t, err)
		text, err := w.TrackersWithin(t.Context(), int(limit))
		require.NoError(t, err)
		assert.LessOrEqual(t, len(text), int(limit))
		assert.True(t, utf8.ValidString(text))
		assert.NotRegexp(t, `(?s)</tracker>.|[\x00-\x08\x0b-\x1f]`, text, "the file cannot close its frame")
		status, err := w.Status(t.Context())
		require.NoError(t, err)
		assert.LessOrEqual(t, status.Todo.Open+status.Todo.Done, status.Todo.Lines)
	})
}
