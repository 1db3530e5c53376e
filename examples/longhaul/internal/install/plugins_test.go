//go:build unix

package install

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

// slowBinary is a stand-in for longhaul that starts late, and then gives the size of its input as a hook's refusal.
func slowBinary(t *testing.T) testenv.Dir {
	dir := testenv.NewDir(t)
	dir.Script("slow", `sleep 0.5; echo "{\"hookSpecificOutput\":{\"permissionDecisionReason\":\"read $(($(wc -c) / 1000)) KB\"}}"`)
	return dir
}

func interpret(t *testing.T, dir testenv.Dir, program string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir.Path
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestTheHermesPluginGivesLargeInputToASlowBinary(t *testing.T) {
	testenv.NeedsPrograms(t, "python3")
	dir := slowBinary(t)
	dir.Write("plugin.py", string(hermesPlugin))
	dir.Write("longhaul.json", "{}")
	script := `import plugin; print(plugin.run(["./slow"], "\u00e9" * 500_000, 30))`
	assert.Contains(t, interpret(t, dir, "python3", "-c", script), "read 1000 KB")
}

func TestTheOpenCodePluginGivesLargeInputToASlowBinary(t *testing.T) {
	testenv.NeedsPrograms(t, "node")
	dir := slowBinary(t)
	dir.Write("plugin.mjs", strings.Replace(openCodePlugin, "COMMAND", `["./slow"]`, 1)+`
const before = (await Longhaul())["tool.execute.before"];
await before({ tool: "bash" }, { args: { command: "x".repeat(1e6) } }).catch((error) => console.log(error.message));`)
	assert.Contains(t, interpret(t, dir, "node", "plugin.mjs"), "read 1000 KB")
}
