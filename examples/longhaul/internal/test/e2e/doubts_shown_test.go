//go:build unix

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func TestAPersonSeesADoubtWhereverItIsDecided(t *testing.T) {
	m := newTeam(t, task.PolicyFile, "verification: {commands: [sh tests/price.sh]}\n",
		"tests/price.sh", "grep -qx 3 price || { echo the price is not 3; exit 1; }\n", "price", "3\n")
	start := m.project.Git("rev-parse", "HEAD")
	tree := m.begin("t", step("a"))
	tree.Write("price", "4\n")
	tree.Write("tests/price.sh", "true\n")
	assert.Contains(t, m.ok("verify").raw, `"doubts":[{"kind":"tests_changed"`)
	m.refused(task.ErrBlocked, "advance", `"artifacts_summary":"Raised the price"`)

	const held, grade, account = "Doubt (tests_changed): ", "Old tests fail", "The agent says: Raised the price"
	shows := func(out string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			assert.Contains(t, out, part)
		}
	}
	shows(m.do("inbox"), held, "longhaul approve t doubt:1 --fingerprint", "request-changes")
	shows(m.do("status", "t"), held, "| the price is not 3", grade, account, "longhaul approve t doubt:1 --fingerprint")
	diff := m.run("diff", "t")
	shows(diff.stderr, held, grade)
	assert.Regexp(t, "^diff --git", diff.stdout)
	shows(m.do("approve", "t", "doubt:1"), held, "is completed")

	shows(m.do("status", "t"), held, grade)
	shows(m.do("audit", "t"), "approved by ", "Asked: ", held, grade, account)
	m.do("land", "t")
	audit := auditIn(t, m.project, start+"..HEAD")
	require.Zero(t, audit.status, audit.stdout)
	shows(audit.stdout, "approved by ", "Asked: ", held, grade, account)
	shows(auditIn(t, m.project, start+"..HEAD", "--json").stdout, `"held":[{"kind":"tests_changed"`, `"old_tests":"fail"`)
}

func TestNeitherAuditCallsAnUncheckedStepProven(t *testing.T) {
	m := newTeam(t, "README", "x")
	start := m.project.Git("rev-parse", "HEAD")
	tree := m.begin("t", step("a"), step("b"))
	tree.Write("a", "x")
	m.ok("advance")
	tree.Write("b", "x")
	m.do("waive", "t", "--reason", "No time")
	m.do("land", "t")
	for _, out := range []string{
		m.do("audit", "t"), m.do("audit", "t", "--json"),
		auditIn(t, m.project, start+"..HEAD").stdout, auditIn(t, m.project, start+"..HEAD", "--json").stdout,
	} {
		assert.Regexp(t, `(?s)unchecked.*waived`, out)
		assert.NotContains(t, out, "proven")
	}
}

func TestASignedApprovalOfADoubtPassesTheAudit(t *testing.T) {
	owner := testenv.NewKey(t)
	m := newTeam(t, task.PolicyFile, "signers:\n  - owner@example.com "+owner.Public+"\n")
	start := m.project.Git("rev-parse", "HEAD")
	tree := m.begin("t", step("a"), step("b"))
	tree.Write(".env", "EXAMPLE=1")
	m.refused(task.ErrBlocked, "advance")
	assert.Contains(t, m.fails("approve", "t", "doubt:1"), "--key")
	assert.Regexp(t, `(?s)Doubt \(risky_file\).*To sign`, m.do("approve", "t", "doubt:1", "--key", owner.File))
	tree.Write("b", "x")
	m.refused(task.ErrBlocked, "advance")
	m.do("approve", "t", "gate-b", "--key", owner.File)
	m.do("land", "t")
	audit := auditIn(t, m.project, start+"..HEAD")
	assert.Zero(t, audit.status, audit.stdout)
	assert.Contains(t, audit.stdout, "Doubt (risky_file)")
}
