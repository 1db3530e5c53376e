package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func TestASignedTaskFromGateToAudit(t *testing.T) {
	owner, intruder := testenv.NewKey(t), testenv.NewKey(t)
	m := newTeam(t, task.PolicyFile, "signers:\n  - owner@example.com "+owner.Public+"\nverification: {protect: [accept]}\n")
	tree := m.begin("t", step("a", check("true")), step("b", check("true")))
	tree.Write("one", "1")
	m.closeStep("t")
	tree.Write("accept", "2")
	m.passes()
	m.blocked(task.BlockGate, task.BlockGate)
	m.do("approve", "t", "protect:1", "--key", owner.File)
	assert.Contains(t, m.blocked(task.BlockGate).Error, "--key")

	const command = "longhaul approve t gate-b"
	assert.Contains(t, m.fails("approve", "t", "gate-b"), command+" --key")
	assert.Contains(t, m.fails("approve", "t", "gate-b", "--via", "hermes slash command", "--key", owner.File), command+" --key")
	assert.Contains(t, m.with("--approvals", "relay").refused(task.ErrForbidden, "approve",
		member("gate_id", "gate-b"), member("decision", "Approve")).Error, command)
	assert.Contains(t, m.fails("waive", "t", "--reason", "x"), "longhaul waive t --reason x --key")
	assert.Contains(t, m.fails("approve", "t", "gate-b", "--key", intruder.File), "is not among the signers")
	assert.Contains(t, m.fails("approve", "t", "gate-b", "--key", owner.File, "--fingerprint", "0123abc"),
		"it is for the content 0123abc, and gate-b now asks about")
	own := testenv.NewDir(t)
	own.Write("signers", "owner@example.com "+intruder.Public)
	assert.Contains(t, m.fails("approve", "t", "gate-b", "--key", intruder.File, "--signers", own.Join("signers")), "is not among the signers")

	assert.Regexp(t, `(?s)whole result of task t.*accept.*one.*Statement: task=t step=b visit=1 request=gate-b verdict=approve ends=task`, m.do("approve", "t", "gate-b", "--key", owner.File))
	commit(m.project, "theirs", "x")
	assert.Contains(t, m.do("land", "t"), "signed by owner@example.com")

	clone := cloneOf(m.project)
	audit := func(flags ...string) output {
		return auditIn(t, clone, append([]string{"HEAD~1..HEAD"}, flags...)...)
	}
	out := audit()
	assert.Zero(t, out.status, out.stdout)
	assert.Equal(t, 3, strings.Count(out.stdout, "signed by owner@example.com"), out.stdout)
	assert.Contains(t, auditIn(t, clone, "HEAD..HEAD").stderr, "nothing was checked")
	own.Write("signers", `owner@example.com valid-before="20200101" `+owner.Public)
	out = audit("--signers", own.Join("signers"))
	assert.Equal(t, 1, out.status)
	assert.Contains(t, out.stdout, "expired")

	t.Run("the manual's commands", func(t *testing.T) {
		testenv.NeedsPrograms(t, "ssh-keygen")
		manual, err := os.ReadFile("../../../../../docs/signers.md")
		require.NoError(t, err)
		_, script, _ := strings.Cut(string(manual), "```sh\ntrailer()")
		script, _, _ = strings.Cut("trailer()"+script, "```")
		for key, accepted := range map[string]bool{owner.Public: true, intruder.Public: false} {
			own.Write("signers", "owner@example.com "+key+"\n")
			cmd := exec.Command("sh", "-ec", script)
			cmd.Dir, cmd.Env = clone.Path, append(os.Environ(), "COMMIT=HEAD^2", "SIGNERS="+own.Join("signers"))
			out, err := cmd.CombinedOutput()
			assert.Equal(t, accepted, err == nil, "%s", out)
			assert.Equal(t, accepted, strings.Contains(string(out), `Good "longhaul" signature for owner@example.com`), "%s", out)
		}
	})
}

func TestSignersForAWholePool(t *testing.T) {
	p, owner, dir := newPool(t), testenv.NewKey(t), testenv.NewDir(t)
	dir.Write("signers", "owner "+owner.Public+"\n")
	tree := p.with("--signers", dir.Join("signers")).create(step("a"))
	assert.Contains(t, tree.Read(".sag_task_state.json"), `"signers"`)
	p.blocked(task.BlockGate)
	assert.Contains(t, p.fails("waive", "t", "--reason", "x"), "needs a signature")
	p.do("waive", "t", "--reason", "x", "--key", owner.File)
	out := auditIn(t, cloneOf(tree), "HEAD~1..HEAD", "--signers", dir.Join("signers"))
	assert.Zero(t, out.status, out.stdout)
	assert.Contains(t, out.stdout, "signed by owner")
}

func TestAWorkerAsksASignerForWorkThatPredatesTheSigners(t *testing.T) {
	m, owner := newTeam(t), testenv.NewKey(t)
	m.begin("t", step("a", check("test -f confirmed")))
	agent := newAgent(t, "echo x >confirmed")
	work := []string{"work", "--agent-cmd", "'" + agent.Join("my agent") + "'", "--until-idle"}
	m.run(work...)
	commit(m.project, task.PolicyFile, "signers: [owner "+owner.Public+"]\n")
	assert.Contains(t, m.run(append(work, "--land")...).stdout, "Approve the result of")
	assert.Len(t, agent.calls(), 1, "there is nothing for an agent to fix")
	m.do("approve", "t", "gate-mend-1", "--key", owner.File)
	assert.Contains(t, m.do("land", "t"), "signed by owner")
}
