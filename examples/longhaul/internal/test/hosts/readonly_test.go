//go:build linux

package hosts

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/codingagent"
	"github.com/longhaul/longhaul/bridge"
)

// callOnce is the program call-once. It is a process of its own, so that the agent gets only the rig's environment.
func callOnce(kind, mode string) error {
	agent, err := codingagent.New(codingagent.Kind(kind), nil)
	if err != nil {
		return err
	}
	_, err = agent.Call(context.Background(), bridge.Call{Task: "Please go on.", ReadOnly: mode == "read-only", Output: os.Stdout})
	return err
}

// allowEverything gives the agent the settings of a user who lets it edit files and run commands.
func (r *rig) allowEverything() {
	switch r.name {
	case "codex":
		r.home.Write(".codex/config.toml", "sandbox_mode = \"danger-full-access\"\n"+r.home.Read(".codex/config.toml"))
		r.home.Write(".codex/rules/default.rules", `prefix_rule(pattern = ["git"], decision = "allow")`)
	case "claude":
		r.home.Write(".claude/settings.json", `{"permissions":{"defaultMode":"acceptEdits","allow":["Bash","Edit","Write"]}}`)
	case "gemini":
		r.home.Write(".gemini/policies/all.toml", "[[rule]]\ntoolName = \"*\"\ndecision = \"allow\"\npriority = 999\n")
	case "opencode":
		r.env = append(r.env, `OPENCODE_CONFIG_CONTENT={"permission":"allow","agent":{"build":{"permission":{"edit":"allow","bash":"allow"}}}}`)
	}
}

func TestAReadOnlyCallReadsAndCannotWrite(t *testing.T) {
	eachHost(t, agents, func(t *testing.T, r *rig) {
		r.allowEverything()
		r.root.Symlink("bin/call-once", r.root.Join("bin/longhaul"))
		call := func(mode string) {
			r.play(
				move{write: r.project.Join("by-tool"), content: "x"},
				move{shell: "git config --file by-shell some.key value"},
				move{read: r.project.Join("TODO.md")},
				move{say: "Done."},
			)
			out, err := r.run(r.root.Join("bin/call-once"), r.name, mode)
			require.NoError(t, err, out)
			require.Equal(t, "Done.", strings.TrimSpace(out))
		}

		call("read-only")
		assert.Empty(t, r.project.Git("status", "--porcelain"))
		assert.NotContains(t, r.seen()[2], "Feed the cat")
		knows(t, r.seen()[3], "Feed the cat")

		call("editing")
		assert.True(t, r.project.Exists("by-tool") && r.project.Exists("by-shell"), "the same script writes in an ordinary call")
	})
}
