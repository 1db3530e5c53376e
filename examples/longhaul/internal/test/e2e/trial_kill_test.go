//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/doubt"
	"github.com/longhaul/longhaul/task/evidence"
)

func TestAKillWhileTheOldTestsRunSwapsNothingAndHidesNoDoubt(t *testing.T) {
	const oldTest, newTest = "grep -q old code\n", "grep -q newer code\n"
	signals := testenv.NewDir(t)
	defer signals.Write("go", "")
	project := testenv.NewRepo(t, "code", "old\n", "code_test.sh", oldTest)
	m := team{pool: newPool(t, "--allow-workdir", project.Path), project: project, base: "trunk"}
	// Only the run of the old test on the new code waits.
	suite := fmt.Sprintf(`if grep -q newer code && grep -q old code_test.sh; then pwd > '%s'; %s; fi; sh code_test.sh`,
		signals.Join("where"), waitFor(signals))
	tree := m.begin("t", step("a", check(suite)))
	tree.Write("code", "newer\n")
	tree.Write("code_test.sh", newTest)
	tree.Write("added_test.sh", "true\n")
	changes := tree.Git("status", "--short")

	verify := m.command("call", "sag_task_verify")
	require.NoError(t, verify.Start())
	defer verify.Process.Kill() //nolint:errcheck // It has ended, unless the test has failed.
	signals.Await("started")
	require.NoError(t, verify.Process.Kill())
	require.ErrorContains(t, verify.Wait(), "killed")
	signals.Write("go", "")

	clean := testenv.Dir{T: t, Path: strings.TrimSpace(signals.Read("where"))}
	require.Equal(t, oldTest, clean.Read("code_test.sh"), "the kill came during the swap")
	assert.Equal(t, newTest, tree.Read("code_test.sh"))
	assert.Equal(t, changes, tree.Git("status", "--short"))
	assert.Empty(t, project.Git("status", "--short"))

	m.blocked(task.BlockUnverified)
	m.passes()
	assert.Equal(t, clean.Path, strings.TrimSpace(signals.Read("where")), "the killed process holds the clean tree no longer")
	assert.Contains(t, m.blocked(task.BlockDoubt).raw, "tests_changed")
	m.do("approve", "t", "doubt:1")
	m.do("land", "t")
	assert.Equal(t, newTest, project.Read("code_test.sh"))
	assert.Equal(t, "true\n", project.Read("added_test.sh"))
	held := evidence.Parse(project.Git("log", "-1", "--format=%B"))[0].Held
	require.Len(t, held, 1)
	assert.Equal(t, doubt.TestsChanged, held[0].Kind)
	m.do("audit", "t")
}
