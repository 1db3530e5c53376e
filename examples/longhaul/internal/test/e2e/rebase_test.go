package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const asColleague = "set -e; git config user.name C; git config user.email c@example.com; "

func TestPullWithRebaseKeepsTheWorkOfAStepThatSynced(t *testing.T) {
	for name, conflicts := range map[string]bool{"a clean merge": false, "a conflict": true} {
		t.Run(name, func(t *testing.T) {
			m, remote := newTeam(t, "gone", "x").withRemote()
			m.base = "trunk"
			tree := m.begin("t", step("a"), step("b"))
			tree.Write("a", "x")
			tree.Write("shared", "ours\n")
			m.ok("advance")
			commit(m.project, "theirs", "x")
			if conflicts {
				commit(m.project, "shared", "theirs\n")
			}
			m.project.Git("push", "--quiet", "origin", "trunk")
			assert.Equal(t, conflicts, m.run("sync", "t").status != 0)
			tree.Write("shared", "both\n")
			tree.Write("b", "x")
			tree.Remove("gone")
			m.ok("advance")
			synced := m.project.Git("rev-parse", "trunk")
			m.do("land", "t")
			out := auditIn(t, cloneOf(m.project), synced+"..HEAD")
			assert.Zero(t, out.status, out)

			colleague := cloneOf(remote)
			commit(colleague, "late", "x")
			colleague.Git("push", "--quiet")
			// With -X ours, git settles the conflict of the first step for the base.
			require.True(t, succeeds(m.project, asColleague+"git pull -q --rebase -X ours origin trunk"))
			assert.Equal(t, "a\nb\nlate\nshared\ntheirs", m.project.Git("ls-files"))
			assert.Equal(t, "both\n", m.project.Read("shared"))
		})
	}
}
