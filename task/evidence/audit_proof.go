package evidence

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/internal/pure/testoutput"
	"github.com/longhaul/longhaul/internal/pure/text"
)

// checkProof decides whether the record shows enough, and runs the checks again if that is asked for.
func (a *auditor) checkProof(ctx context.Context, e *entry) error {
	r := e.Record
	var checks []Check
	if r.Outcome == outcomeProven {
		checks = r.Checks
	}
	var unproven string // why it is a fault unless the checks pass now
	if missing := e.policy.missingFrom(checks); e.ends && len(missing) > 0 {
		lacks := "the task ended without the policy's checks (" + text.Brief(text.List(missing, 3), 300) + ")"
		if r.Kind != Step && r.Outcome != outcomeWaived {
			e.faultf("%s", lacks)
		} else { // it was waived, is unfinished, or is of a release that did not say
			unproven = "as far as its record shows, " + lacks
		}
		checks = slices.Concat([]Check{{Dir: e.policy.Check.Dir, Setup: e.policy.Check.Setup, Commands: missing, Timeout: e.policy.Check.Timeout}}, checks)
	}
	if e.Class == Moved {
		unproven = "its record is for another tree"
	}
	hasCommands := slices.ContainsFunc(checks, func(c Check) bool { return !c.Advisory && len(c.Commands) > 0 })
	switch {
	case a.opts.Rerun && hasCommands:
		return a.rerun(ctx, e, checks)
	case unproven == "":
	case !a.opts.Rerun:
		e.faultf("%s; running the checks again (--rerun) can prove it", unproven)
	case r.Outcome == outcomeProven:
		e.faultf("%s, and names no commands to run again", unproven)
	}
	return nil
}

// missingFrom returns the policy's commands that are not among those which had to pass.
func (p *Policy) missingFrom(checks []Check) []string {
	if p == nil || p.Check.Advisory {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Check.Commands), func(command string) bool {
		return slices.ContainsFunc(checks, func(c Check) bool {
			return !c.Advisory && path.Clean(c.Dir) == path.Clean(p.Check.Dir) && slices.Contains(c.Commands, command)
		})
	})
}

const (
	defaultTimeout = 10 * time.Minute
	keptOutput     = 2000
)

type rerunOutput struct {
	tail    *clip.Buffer
	scanner testoutput.Scanner
}

func (a *auditor) rerun(ctx context.Context, e *entry, checks []Check) error {
	var commands []Command
	var outputs []*rerunOutput
	add := func(c Check, scripts []string, setup bool) {
		for _, script := range scripts {
			out := &rerunOutput{tail: clip.New(0, keptOutput)}
			outputs, commands = append(outputs, out), append(commands, Command{
				Task: e.Record.Task, Step: path.Base(e.Record.Step), Base: a.base, Setup: setup, Script: script, Dir: c.Dir,
				Timeout: cmp.Or(c.Timeout, defaultTimeout), Output: io.MultiWriter(out.tail, &out.scanner),
			})
		}
	}
	for _, c := range slices.Backward(checks) { // the policy's is last on record, and the others may build on it
		add(c, c.Setup, true)
	}
	setup := len(commands)
	for _, c := range checks {
		if !c.Advisory {
			add(c, c.Commands, false)
		}
	}
	if a.opts.Progress != nil {
		a.opts.Progress(e.Finding)
	}
	passed, err := a.Run(ctx, e.Commit, commands)
	if err != nil {
		return err
	}
	e.PassedAgain = passed == len(commands)
	if !e.PassedAgain {
		e.faultf("on a clean copy, `%s` fails", text.Brief(commands[passed].Script, 100))
		e.Output = strings.TrimSpace(text.StripEscapes(outputs[passed].tail.String()))
	}
	for i := setup; i < passed; i++ {
		if testoutput.RanNoTests(&outputs[i].scanner) {
			e.notef("on a clean copy, `%s` passes, but runs no tests", text.Brief(commands[i].Script, 100))
		}
	}
	return nil
}
