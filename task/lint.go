package task

import (
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/lazy"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task/spec"
)

// lint warns of what is valid in a task's definition, and unlikely to be meant.
func (t Task) lint() (warnings []string) {
	warnf := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	steps := spec.Flatten(t.Phases)
	var piped []string
	for _, s := range steps[max(0, t.position(steps)):] {
		m, commands := s.Methodology, t.checksOf(s.Step).Commands()
		if len(commands) == 0 && (m.Config.CoverageThreshold > 0 || m.Config.TestFirst && m.Type == methodology.TDD) {
			warnf("step %s asks for test_first or coverage but has no verification commands; it cannot close until amend adds some", s.ID)
		}
		for _, command := range commands {
			if pipeHidesStatus(command.Source) {
				piped = append(piped, "`"+text.Brief(command.Source, 100)+"`")
			}
		}
	}
	if len(piped) > 0 {
		warnf("in %s the pipe hides the exit status of all but its last command, so a failure would pass; leave the pipe out, since long output is shortened anyway", text.List(slices.Compact(piped), 3))
	}
	if last := t.lastStep(); !t.checksOf(last).Required() && slices.ContainsFunc(steps, func(s spec.PhaseStep) bool { return s.Verification.Required() }) {
		warnf("nothing checks the final content, so step %s could break what earlier steps proved; give the task a verification of its own", last.ID)
	}
	return warnings
}

var (
	// quoted matches the parts of a command in which a | is no pipe of its own.
	quoted = lazy.Regexp(`\\.|'[^']*'|"(\\.|[^"\\])*"|\$\([^()]*\)|` + "`[^`]*`")
	// endsInFilter matches a pipeline whose last command succeeds whatever it is given.
	endsInFilter = lazy.Regexp(`(?m)[^|]\|&?\s*(\S*/)?((tail|head|tee|cat|sed|sort|uniq|wc|cut|tr|less|more|column)\b|grep\s+-[a-zA-Z]*v)[^|;&\n]*($|;|&|\|\|)`)
)

func pipeHidesStatus(command string) bool {
	return strings.Contains(command, "|") && !strings.Contains(command, "pipefail") && !strings.Contains(command, "PIPESTATUS") &&
		!strings.HasPrefix(strings.TrimSpace(command), "!") && endsInFilter().MatchString(quoted().ReplaceAllString(command, "x"))
}
