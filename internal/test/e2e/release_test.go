//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/internal/testrig/testpg"
)

func firstRelease(t *testing.T) string {
	program := os.Getenv("FIRST_RELEASE")
	if program == "" {
		t.Skip("needs the first release's longhaul program in FIRST_RELEASE")
	}
	return program
}

func TestWhatTheFirstReleaseLeftInMidTaskIsCompleted(t *testing.T) {
	program := firstRelease(t)
	t.Parallel()
	released := func(p pool) pool {
		p.program, p.flags = program, testpg.Direct(p.flags) // its prepared statements do not survive a pooler
		return p.inProcesses()
	}
	t.Run("files", func(t *testing.T) {
		p := newPool(t)
		fill(released(p))
		finishAll(p)
	})
	t.Run("database", func(t *testing.T) {
		p := newFleet(t).a
		fill(released(p))
		p.do("migrate")
		finishAll(p)
	})
}

func TestTheFirstReleaseFinishesAPlainTaskAndLeavesAnyOtherUntouched(t *testing.T) {
	program := firstRelease(t)
	t.Parallel()
	released := func(p pool, tool string) (string, error) {
		out, err := exec.Command(program, "--root", p.Path, "call", "sag_task_"+tool, "{"+id("t")+"}").CombinedOutput()
		return string(out), err
	}
	create := func(p pool, members ...string) {
		p.ok("create", append(members, id("t"), `"name":"T"`, phases(step("a", check("true"))))...)
	}

	t.Run("plain", func(t *testing.T) {
		p := newPool(t)
		create(p)
		for _, tool := range []string{"verify", "advance"} {
			out, err := released(p, tool)
			require.NoError(t, err, out)
		}
		assert.EqualValues(t, "completed", p.ok("status", id("t")).Status)
	})
	for name, begin := range map[string]func(*testing.T) pool{
		"checks of its own": func(t *testing.T) pool {
			p := newPool(t)
			create(p, verification(`"commands":["true"]`))
			return p
		},
		"a policy": func(t *testing.T) pool { return newPool(t).createIn(underPolicy(t), step("a")) },
		"signers": func(t *testing.T) pool {
			p, dir := newPool(t), testenv.NewDir(t)
			dir.Write("signers", "owner "+testenv.NewKey(t).Public)
			create(p.with("--signers", dir.Join("signers")))
			return p
		},
		"a dependency": func(t *testing.T) pool {
			p := newPool(t)
			p.ok("create", id("first"), `"name":"First"`, phases(step("a")))
			create(p, `"after":["first"]`)
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := begin(t)
			before := p.Files()
			for _, tool := range []string{"status", "verify", "advance", "pause"} {
				out, err := released(p, tool)
				require.Error(t, err, out)
				assert.Contains(t, out, "format 2")
			}
			assert.Equal(t, before, p.Files())
		})
	}
}
