package tasktest

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/longhaul/longhaul/internal/pure/expect"
	"github.com/longhaul/longhaul/task"
)

// TestRunner checks the contract of [task.Runner], for one that runs any script
// of a POSIX shell in a temporary directory. open returns the runner.
func TestRunner(t *testing.T, open func(*testing.T) task.Runner) {
	for _, test := range []struct {
		name string
		run  func(runnerSuite)
	}{
		{"Exit", runnerSuite.exit},
		{"Dir", runnerSuite.dir},
		{"Timeout", runnerSuite.timeout},
		{"Cancel", runnerSuite.cancel},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(runnerSuite{t, open(t), t.TempDir()}) })
	}
}

type runnerSuite struct {
	t      *testing.T
	runner task.Runner
	root   string
}

type ran struct {
	Exit           task.Exit
	Stdout, Stderr string
}

func (s runnerSuite) run(c task.Command) ran {
	s.t.Helper()
	var stdout, stderr strings.Builder
	c.Root, c.Stdout, c.Stderr = s.root, &stdout, &stderr
	exit, err := s.runner.Run(s.t.Context(), c)
	expect.NoError(s.t, err)
	return ran{exit, stdout.String(), stderr.String()}
}

func (s runnerSuite) exit() {
	expect.Equal(s.t, s.run(task.Command{Script: "cat"}), ran{}, "a command gets no input")
	expect.Equal(s.t, s.run(task.Command{Script: `printf 'a\377'; printf b >&2; exit 3`}), ran{task.Exit{Code: 3}, "a\xff", "b"},
		"a failure is an Exit, with the bytes of each stream")
}

func (s runnerSuite) dir() {
	s.run(task.Command{Script: "mkdir sub && echo here >sub/file && ln -s .. out"})
	expect.Equal(s.t, s.run(task.Command{Script: "cat file", Dir: "sub"}).Stdout, "here\n", "a command runs in Dir, and finds what the last one wrote")
	for _, dir := range []string{"absent", "..", "out"} {
		_, err := s.runner.Run(s.t.Context(), task.Command{Script: "true", Root: s.root, Dir: dir, Stdout: io.Discard, Stderr: io.Discard})
		expect.Error(s.t, err, task.ErrInvalid, "a Dir that is missing or leads out of Root")
	}
}

func (s runnerSuite) timeout() {
	expect.Equal(s.t, s.run(task.Command{Script: "sleep 3600", Timeout: 100 * time.Millisecond}).Exit, task.Exit{Code: -1, TimedOut: true}, "a timeout is an Exit")
}

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func (s runnerSuite) cancel() {
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	_, err := s.runner.Run(ctx, task.Command{Script: "echo started; sleep 3", Root: s.root, Stdout: cancelOnWrite(cancel), Stderr: io.Discard})
	expect.Error(s.t, err, context.Canceled, "a command whose context ends")
}
