package plugin

import (
	"slices"
	"strings"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
)

func isLean(name string) bool {
	return slices.Contains([]string{"create", "status", "resume", "verify", "advance", "approve", "amend"}, strings.TrimPrefix(name, taskPrefix))
}

// checkMethods refuses a step whose method the lean tools could never satisfy,
// unless it had that method before.
func (p *Plugin) checkMethods(phases, before []task.Phase) error {
	had := map[string]methodology.Type{}
	for _, phase := range before {
		for _, step := range phase.Steps {
			had[step.ID] = step.Methodology.Type
		}
	}
	for i, phase := range phases {
		for j, step := range phase.Steps {
			if kind := step.Methodology.Kind(); p.opts.Lean && kind != methodology.TDD && kind != methodology.None && kind != had[step.ID] {
				return task.Errorf(task.ErrUnsupported, "phases[%d].steps[%d].methodology.type: %s needs tools that this host does not offer; use tdd or none", i, j, kind)
			}
		}
	}
	return nil
}
