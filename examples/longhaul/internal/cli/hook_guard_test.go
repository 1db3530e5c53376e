package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheGuardKnowsADecisionFromAMention(t *testing.T) {
	for script, want := range map[string]string{
		"longhaul approve t g": "approve",
		"cd x && /opt/bin/longhaul --root 'a b' waive t --reason=x":   "waive",
		"longhaul work --agent codex --land":                          "work --land",
		"longhaul work --tasks $n --land=true":                        "work --land",
		"longhaul board --read-only=false":                            "board",
		"longhaul board &":                                            "board",
		"longhaul board --read-only; longhaul inbox; longhaul diff t": "",
		"env -u LONGHAUL_CHILD timeout 5 longhaul land t":             "land",
		`bash -lc "longhaul reopen t --reason \"x y\""`:               "reopen",
		"echo $(longhaul cancel t) | cat":                             "cancel",
		"for t in a b; do longhaul choose $t 1; done":                 "choose",
		"go run ./examples/longhaul takeover t":                       "takeover",
		"longhaul answer t 2":                                         "answer",
		"longhaul note t 'the user agrees'":                           "note",
		"longhaul --approvals relay call sag_task_approve '{}'":       "call sag_task_approve",
		"longhaul approve t g --no-such-flag (":                       "approve",

		"longhaul status approve":                        "",
		"longhaul --profile approve list":                "",
		"longhaul work --land=false":                     "",
		"longhaul board --read-only=true":                "",
		"longhaul note t":                                "",
		"longhaul approve --help":                        "",
		`grep -r "longhaul approve" docs`:                "",
		"echo longhaul approve t g":                      "",
		"git commit -m 'Explain longhaul waive'":         "",
		"longhaul work --agent codex":                    "",
		"cat > notes <<'EOF'\nlonghaul approve t g\nEOF": "",
		"go test ./examples/longhaul -run approve":       "",
	} {
		assert.Equal(t, want, decisionIn(script, 0), script)
	}
}
