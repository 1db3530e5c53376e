package task

import (
	"cmp"
	"context"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/spec"
)

// A checkRun runs commands for a step.
type checkRun struct {
	*call
	step      Step
	subtaskID string
	// root is a copy of the work tree, or empty for the task's own.
	root     string
	progress func(Progress)
	// before, if set, is given the content that a run in the work tree begins with.
	before func(repo.Snapshot)
	// between, if set, is called after each command but the last.
	between func()
}

// all runs every command, even after one fails. An error cuts the results short.
func (r checkRun) all(ctx context.Context, scripts []spec.Script) (results []check.Result, err error) {
	for i, script := range scripts {
		command, err := r.command(script)
		if err != nil {
			return results, err
		}
		if i > 0 && r.between != nil {
			r.between()
		}
		if r.progress != nil {
			r.progress(Progress{StepID: r.step.ID, Command: script.Source, Done: i, Total: len(scripts)})
		}
		result, err := r.one(ctx, command)
		if err != nil {
			return results, err
		}
		result.Advisory = script.Advisory
		results = append(results, result)
	}
	return results, nil
}

// command returns all of a [Command] but its output.
func (r checkRun) command(s spec.Script) (Command, error) {
	dir, err := spec.RelativeDir(r.repo.Dir(), s.Of.Dir)
	if err != nil {
		return Command{}, invalidf("%w", err).then(ActionAmend)
	}
	c := r.anyCommand()
	c.StepID, c.SubtaskID = r.step.ID, r.subtaskID
	if s.Setup {
		c.Purpose = check.ForSetup
	}
	c.Script, c.Root, c.Dir, c.Timeout = s.Source, cmp.Or(r.root, r.repo.Dir()), dir, s.Of.Timeout()
	return c, nil
}

func (r checkRun) one(ctx context.Context, command Command) (check.Result, error) {
	if r.opts.OnOutput != nil {
		described := command
		command.Stdout = outputFunc(func(p []byte) { r.opts.OnOutput(ctx, described, p) })
	}
	result, warning, err := check.Capture(ctx, sandboxGuard{r.runner}, command, r.workspace.Environ())
	if warning != "" {
		r.warnf("%s", warning)
	}
	return result, err
}

// An outputFunc is a writer that feeds [Options.OnOutput].
type outputFunc func([]byte)

func (f outputFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

// A workTreeRun is a run of commands in the task's own work tree.
type workTreeRun struct {
	footprint Footprint
	results   []check.Result
	// swapped names files that differed while a later command ran, and were then put back.
	swapped []string
	// err says why the run was cut short. It still leaves by-products, which must not become content.
	err error
}

// inWorkTree is all, with a record of what the commands did to the task's files.
func (r checkRun) inWorkTree(ctx context.Context, scripts []spec.Script) (run workTreeRun, err error) {
	var before repo.Snapshot
	var betweenErr error
	r.between = func() {
		changed, err := changedSince(ctx, r.repo, before)
		run.swapped, betweenErr = append(run.swapped, changed...), cmp.Or(betweenErr, err)
	}
	run.footprint, err = trace(ctx, r.repo, r.task.byProductFiles(), func(s repo.Snapshot) {
		before = s
		if r.before != nil {
			r.before(s)
		}
		run.results, run.err = r.all(ctx, scripts)
	})
	run.err = cmp.Or(run.err, betweenErr)
	if err != nil {
		return run, cmp.Or(run.err, err)
	}
	return run, nil
}

// changedSince names the files of a snapshot that have been edited or removed.
func changedSince(ctx context.Context, checkout Repo, before repo.Snapshot) ([]string, error) {
	now, err := checkout.Snapshot(ctx, before.Omitted)
	if err != nil || now.Tree == before.Tree {
		return nil, err
	}
	changes, err := checkout.Diff(ctx, before.Tree, now.Tree)
	return paths(without(changes, func(c repo.Change) bool { return c.Kind == repo.Added })), err
}

// checkFailure returns a refusal that shows the first failure in results, or nil if there is none.
func checkFailure(lead string, next Action, results []check.Result) error {
	failure := check.FirstFailure(results)
	if failure == nil {
		return nil
	}
	refused := blockedBy(lead, blocker(BlockFailed, next, "%s", failure))
	if output := strings.TrimSpace(failure.Stdout + failure.Stderr); output != "" {
		refused.Message += ", saying:\n" + text.Tail(output, 2*storedOutput) + "\n"
	}
	return refused
}
