package task

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/task/doubt"
	"github.com/longhaul/longhaul/task/evidence"
)

func TestAPullRequestShowsTheGrounds(t *testing.T) {
	markdown := describeRecord(evidence.Record{
		Held:       []doubt.Doubt{{Kind: doubt.Review, Message: "ask @ada"}},
		Assessment: doubt.Assessment{Account: "closes #1", NewTests: doubt.Bite, Verdict: doubt.Changes, Findings: "no price"},
	})
	assert.Regexp(t, "(?s)`review`: `ask @ada`.*New tests bite.*asks for changes.*```text\nno price\n.*```text\ncloses #1\n", markdown)
}

func TestAPullRequestKeepsTextInert(t *testing.T) {
	markdown := describeRecord(evidence.Record{Doubts: "`a` closes #1",
		Checks: []evidence.Check{{Commands: []string{"a\n```\n@everyone"}}}})
	assert.Contains(t, markdown, "Look twice: `` `a` closes #1 ``")
	assert.Contains(t, markdown, "``````sh\na\n```\n@everyone\n``````")
}
