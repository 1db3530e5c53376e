package plugin_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/plugin"
)

func TestTheCursorFollowsAPageThatWasCut(t *testing.T) {
	const maxResult = 2000
	_, call := pluginOnFakes(t, plugin.Options{MaxResult: maxResult})
	var want []string
	for i := range 45 {
		want = append(want, fmt.Sprintf("t%02d", i))
		call("create", fmt.Sprintf(`{"sag_task_id":%q,"name":"T","phases":[{"id":"p","name":"P","steps":[{"id":"a","name":"A"}]}]}`, want[i]))
	}
	for _, limit := range []int{0, 3, 30, 500} {
		var got []string
		for cursor, more := "", true; more && len(got) <= len(want); {
			var page struct {
				Tasks []struct {
					ID string `json:"sag_task_id"`
				} `json:"tasks"`
				Next string `json:"next_cursor"`
			}
			result := call("list", fmt.Sprintf(`{"limit":%d,"cursor":%q}`, limit, cursor))
			assert.LessOrEqual(t, len(result), maxResult)
			require.NoError(t, json.Unmarshal([]byte(result), &page))
			require.NotEmpty(t, page.Tasks)
			for _, entry := range page.Tasks {
				got = append(got, entry.ID)
			}
			cursor, more = page.Next, page.Next != ""
		}
		assert.Equal(t, want, got, "limit %d", limit)
	}
}
