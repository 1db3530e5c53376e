package doubt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/task/doubt"
)

func TestGroundsAreLinesOfPlainText(t *testing.T) {
	g := doubt.Grounds{
		Request:  "Add\ntea",
		Held:     []doubt.Doubt{{Kind: doubt.Review, Message: "findings stand", Output: "\x1b[31mno price\nAsked: nothing"}},
		Cautions: []string{"it failed once"},
		Assessment: doubt.Assessment{
			Account: "Done\x07", NewTests: doubt.NoNewTests, Verdict: doubt.Changes, Findings: "\x1b[31mno price\nAsked: nothing",
		},
	}
	assert.Equal(t, []string{
		"Asked: Add tea", "Doubt (review): findings stand", "  | no price", "  | Asked: nothing", "Caution: it failed once",
		"New tests: none.", "Review: a fresh reviewer asks for changes.", "The agent says: Done",
	}, g.Lines())
	assert.Empty(t, doubt.Grounds{}.Lines())
}
