package task

import (
	"cmp"
	"context"
	"io"
	"strings"
	"sync"

	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/internal/pure/coverage"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// How much of each output stream a run returns. Failures are mostly at the end.
const (
	outputHead = 2000
	outputTail = 6000
)

// A checkRun runs commands in the directory, and with the timeout, that a step defines.
type checkRun struct {
	*call
	step      Step
	subtaskID string
	// root is a copy of the work tree, or empty for the task's own.
	root     string
	progress func(Progress)
}

// all runs every command, even after one fails. An error cuts the results short.
func (r checkRun) all(ctx context.Context, scripts []string) (results []CheckResult, err error) {
	command, err := r.command()
	if err != nil {
		return nil, err
	}
	for i, script := range scripts {
		if r.progress != nil {
			r.progress(Progress{StepID: r.step.ID, Command: script, Done: i, Total: len(scripts)})
		}
		command.Script = script
		result, err := r.one(ctx, command)
		if err != nil {
			return results, err
		}
		results = append(results, result)
	}
	return results, nil
}

// command returns all of a [Command] but its script and output.
func (r checkRun) command() (Command, error) {
	dir, err := relativeDir(r.repo.Dir(), r.step.Verification.Dir)
	if err != nil {
		return Command{}, invalidf("%w", err).then(ActionAmend)
	}
	return Command{
		TaskID: r.id, StepID: r.step.ID, SubtaskID: r.subtaskID,
		Root: cmp.Or(r.root, r.repo.Dir()), Dir: dir, Timeout: r.step.Verification.timeout(),
	}, nil
}

func (r checkRun) one(ctx context.Context, command Command) (CheckResult, error) {
	stdout, stderr := clip.New(outputHead, outputTail), clip.New(outputHead, outputTail)
	var outScan, errScan coverage.Scanner
	live := r.liveOutput(ctx, command)
	command.Stdout, command.Stderr = io.MultiWriter(stdout, &outScan, live), io.MultiWriter(stderr, &errScan, live)
	exit, err := r.runner.Run(ctx, command)
	result := CheckResult{Command: command.Script, ExitCode: exit.Code, TimedOut: exit.TimedOut, Stdout: stdout.String(), Stderr: stderr.String()}
	return result.withCoverage(&errScan).withCoverage(&outScan), err
}

// liveOutput returns the writer that feeds [Options.OnOutput] from both of a command's streams.
func (r checkRun) liveOutput(ctx context.Context, command Command) io.Writer {
	if r.opts.OnOutput == nil {
		return io.Discard
	}
	return &serialWriter{write: func(p []byte) { r.opts.OnOutput(ctx, command, p) }}
}

type serialWriter struct {
	mu    sync.Mutex
	write func([]byte)
}

func (w *serialWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(p) > 0 {
		w.write(p)
	}
	return len(p), nil
}

// A workTreeRun is a run of commands in the task's own work tree.
type workTreeRun struct {
	footprint Footprint
	results   []CheckResult
	// err says why the run was cut short. It still leaves by-products, which must not become content.
	err error
}

// inWorkTree is all, with a record of what the commands did to the task's files.
func (r checkRun) inWorkTree(ctx context.Context, scripts []string) (run workTreeRun, err error) {
	if _, err := r.command(); err != nil {
		return run, err
	}
	run.footprint, err = Trace(ctx, r.repo, r.task.byProductFiles(), func() { run.results, run.err = r.all(ctx, scripts) })
	if err != nil {
		return run, cmp.Or(run.err, err)
	}
	return run, nil
}

// checkFailure returns a refusal that shows the first failure in results, or nil if there is none.
func checkFailure(lead string, results []CheckResult) error {
	failure := firstFailure(results)
	if failure == nil {
		return nil
	}
	refused := blockedBy(lead, blocker(BlockFailed, ActionPlanUpdate, "%s", failure))
	if output := strings.TrimSpace(failure.Stdout + failure.Stderr); output != "" {
		refused.Message += ", saying:\n" + text.Tail(output, 2*storedOutput) + "\n"
	}
	return refused
}
