//go:build unix

package browser

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
)

func TestADoubtIsReadAndApproved(t *testing.T) {
	s := newSite(t)
	project := s.dir.Sub("pool").Sub("tea")
	project.Write("tests/price.sh", "grep -qx 3 price || { echo FAIL: the price is not 3; exit 1; }\n")
	project.Write("price", "3\n")
	_, err := s.tasks.Create(t.Context(), task.CreateRequest{
		ID: "tea", Name: "Tea", Description: "Add a discount for tea, and keep its price.",
		Verification: task.Verification{Commands: []string{"sh tests/price.sh"}},
		Phases:       []task.Phase{{ID: "p", Name: "Work", Steps: []task.Step{{ID: "a", Name: "Add the discount"}}}},
	})
	require.NoError(t, err)
	project.Write("price", "2\n")
	project.Write("tests/price.sh", "grep -qx 2 price\n")
	_, err = s.tasks.Verify(t.Context(), task.VerifyRequest{TaskID: "tea"})
	require.NoError(t, err)
	_, err = s.tasks.Advance(t.Context(), task.AdvanceRequest{TaskID: "tea", ArtifactsSummary: "Tea is cheaper now."})
	require.ErrorIs(t, err, task.ErrBlocked)

	s.open("")
	s.click("#need-tea-doubt a")
	s.sees("FAIL: the price is not 3")
	assert.Equal(t, "request doubts assessment account checks changes",
		eval[string](s.tab, `[...document.querySelectorAll("main section[id]")].map(s => s.id).join(" ")`))
	assert.Equal(t, "tests/price.sh", eval[string](s.tab, `document.querySelector(".file").dataset.path`))
	s.do(chromedp.EmulateViewport(360, 700, chromedp.EmulateMobile))
	assert.Equal(t, 360, eval[int](s.tab, "document.documentElement.scrollWidth"))
	s.click("[value=Approve]")
	s.sees("Approved.")
	assert.Equal(t, task.Completed, s.get("tea").Task.Status)
	s.expected = "/live" // the server ends first
}
