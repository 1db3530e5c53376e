package task

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul/longhaul/task/evidence"
)

func TestAPullRequestKeepsTextInert(t *testing.T) {
	markdown := describeRecord(evidence.Record{Doubts: "`a` closes #1",
		Checks: []evidence.Check{{Commands: []string{"a\n```\n@everyone"}}}})
	assert.Contains(t, markdown, "Look twice: `` `a` closes #1 ``")
	assert.Contains(t, markdown, "``````sh\na\n```\n@everyone\n``````")
}
