package cli

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyWhatWasSentHoldsMarks(t *testing.T) {
	const one, two = "longhaul:000000000001", "longhaul:000000000002"
	for name, tt := range map[string]struct {
		history string
		want    []string
	}{
		"two messages":           {`[{"api_content": "` + one + `"}, {"role": "user", "api_content": "` + two + `"}]`, []string{one, two}},
		"content in parts":       {`[{"api_content": [{}, {"type": "text", "text": "` + one + `"}], "content": "` + two + `"}]`, []string{one}},
		"a key after an object":  {`[{"meta": {"a": {}}, "api_content": "` + one + `"}]`, []string{one}},
		"a summary":              {`[{"content": "` + one + `", "api_content": null}]`, nil},
		"the key deeper down":    {`[{"content": {"api_content": "` + one + `"}}]`, nil},
		"the key as a value":     {`[{"content": "api_content", "note": "` + one + `"}]`, nil},
		"other shapes around it": {`[1, {}, {"api_content": "` + one + `"}, ["` + two + `"], "` + two + `"]`, []string{one}},
		"no list":                {`"` + one + `"`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			sent := []byte(`{"extra": {"conversation_history": ` + tt.history + `}}`)
			require.True(t, json.Valid(sent))
			var in hookInput
			_ = json.Unmarshal(sent, &in) // other shapes are passed over
			for _, mark := range []string{one, two} {
				assert.Equal(t, slices.Contains(tt.want, mark), in.Extra.History.retains(mark), mark)
			}
		})
	}
}
