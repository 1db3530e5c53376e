package task

import (
	"path"
	"slices"

	"github.com/longhaul/longhaul/task/spec"
)

// Checks returns all that a step is held to as one value: its own verification,
// with the commands, globs and setup that the task, its policy and later steps
// add. Dir and TimeoutSeconds are the step's; an added command keeps its own.
func (t Task) Checks(step Step) Verification {
	all, set := step.Verification, t.checksOf(step)
	for _, v := range set[1:] {
		all.Commands, all.Setup = with(all.Commands, v.Commands...), with(all.Setup, v.Setup...)
		all.MustPass = new(set.Required())
	}
	all.Protect = t.protectedGlobs(step)
	return all
}

func (t Task) checksOf(step Step) spec.CheckSet {
	set := spec.CheckSet{step.Verification}
	for _, v := range t.sharedVerifications() {
		if step.ID != t.lastStep().ID {
			v.Commands = nil
		}
		// What the step runs anyway need not run twice.
		for _, earlier := range set {
			if path.Clean(earlier.Dir) == path.Clean(v.Dir) {
				v.Setup = without(v.Setup, func(c string) bool { return slices.Contains(earlier.Setup, c) })
				v.Commands = without(v.Commands, func(c string) bool { return earlier.Required() && slices.Contains(earlier.Commands, c) })
			}
		}
		set = append(set, v)
	}
	return set
}

// checks returns those of the current step.
func (t Task) checks() spec.CheckSet { return t.checksOf(t.Step()) }

// sharedVerifications returns those that every step shares.
func (t Task) sharedVerifications() (shared []Verification) {
	if !t.Verification.Empty() {
		shared = append(shared, t.Verification)
	}
	if t.Policy != nil {
		shared = append(shared, t.Policy.Verification)
	}
	return shared
}

func (t Task) lastStep() Step { return spec.LastStep(t.Phases) }

// protectedGlobs gives a step that an amendment added the globs of those after
// it too, or adding a step would be a way round them.
func (t Task) protectedGlobs(step Step) []string {
	globs := step.Verification.Protect
	add := func(v Verification) {
		globs = with(globs, without(v.Protect, func(glob string) bool { return slices.Contains(globs, glob) })...)
	}
	for _, v := range t.sharedVerifications() {
		add(v)
	}
	if slices.Contains(t.meta.Added, step.ID) {
		steps := spec.Flatten(t.Phases)
		for _, later := range steps[1+slices.IndexFunc(steps, func(s spec.PhaseStep) bool { return s.ID == step.ID }):] {
			add(later.Verification)
		}
	}
	return globs
}
