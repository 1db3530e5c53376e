package bench

import (
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/adapters/sandbox"
	"github.com/longhaul/longhaul/adapters/shell"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
	"github.com/longhaul/longhaul/task"
)

func BenchmarkSandbox(b *testing.B) {
	testenv.NeedsSandbox(b, sandbox.Probe)
	tree := testenv.NewRepo(b, "go.mod", "module shop\n", "a_test.go", "package shop\nimport \"testing\"\nfunc TestA(*testing.T) {}\n")
	newRunner := func() task.Runner { return sandbox.New(&sandbox.Options{Caches: b.TempDir()}) }
	timed := func(b *testing.B, runner task.Runner, script string, out io.Writer) time.Duration {
		start := time.Now()
		exit, err := runner.Run(b.Context(), task.Command{Script: script, Root: tree.Path, Stdout: out, Stderr: io.Discard})
		require.NoError(b, err)
		require.Zero(b, exit)
		return time.Since(start)
	}
	bare := func(b *testing.B, command ...string) time.Duration {
		start := time.Now()
		require.NoError(b, exec.Command(command[0], command[1:]...).Run())
		return time.Since(start)
	}

	// What the sandbox adds is measured against our own shell, and what bubblewrap adds against a bare one.
	b.Run("overhead", func(b *testing.B) {
		confined, plain := newRunner(), shell.New(nil)
		var ours, ourShell, bwrap, sh time.Duration
		for b.Loop() {
			ours, ourShell = ours+timed(b, confined, "true", io.Discard), ourShell+timed(b, plain, "true", io.Discard)
			sh += bare(b, "/bin/sh", "-c", "true")
			bwrap += bare(b, "bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", tree.Path, tree.Path,
				"--unshare-all", "--die-with-parent", "/bin/sh", "-c", "true")
		}
		b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N), "ns/op")
		b.ReportMetric(float64(ours-ourShell)/float64(bwrap-sh), "x-added")
		b.ReportMetric(float64(ours)/float64(bwrap), "x-whole")
	})
	b.Run("warm", func(b *testing.B) {
		var cold, warm time.Duration
		for b.Loop() {
			var out strings.Builder
			runner := newRunner()
			cold += timed(b, runner, "go test ./...", io.Discard)
			warm += timed(b, runner, "go test ./...", &out)
			require.Contains(b, out.String(), "(cached)")
		}
		b.ReportMetric(float64(warm.Nanoseconds())/float64(b.N), "ns/op")
		b.ReportMetric(float64(warm)/float64(cold), "x-cold")
	})
}
