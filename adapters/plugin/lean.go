package plugin

import (
	"strings"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
)

func leanTools(all []tool) (lean []tool) {
	for _, t := range all {
		switch strings.TrimPrefix(t.name, taskPrefix) {
		case "create":
			t.description += " Methods: only tdd and none."
			lean = append(lean, t)
		case "status", "resume", "verify", "advance", "approve", "amend":
			lean = append(lean, t)
		}
	}
	return lean
}

// supports reports whether the tools on offer are enough for a method.
func (p *Plugin) supports(kind methodology.Type) bool {
	return !p.opts.Lean || kind == methodology.TDD || kind == methodology.None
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
			if kind := step.Methodology.Kind(); !p.supports(kind) && kind != had[step.ID] {
				return task.Errorf(task.ErrUnsupported, "phases[%d].steps[%d].methodology.type: %s needs tools that this host does not offer; use tdd or none", i, j, kind)
			}
		}
	}
	return nil
}
