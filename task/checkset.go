package task

import (
	"fmt"
	"path"
	"slices"
)

// A checkSet is all that a step is held to: its own verification first, then
// what the task and the policy add.
type checkSet []Verification

// Checks returns all that a step is held to as one value: its own verification,
// with the commands, globs and setup that the task, its policy and later steps
// add. Dir and TimeoutSeconds are the step's; an added command keeps its own.
func (t Task) Checks(step Step) Verification {
	all, set := step.Verification, t.checksOf(step)
	for _, v := range set[1:] {
		all.Commands, all.Setup = with(all.Commands, v.Commands...), with(all.Setup, v.Setup...)
		all.MustPass = new(set.required())
	}
	all.Protect = t.protectedGlobs(step)
	return all
}

func (t Task) checksOf(step Step) checkSet {
	set := checkSet{step.Verification}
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
func (t Task) checks() checkSet { return t.checksOf(t.Step()) }

// sharedVerifications returns those that every step shares.
func (t Task) sharedVerifications() (shared []Verification) {
	if !t.Verification.empty() {
		shared = append(shared, t.Verification)
	}
	if t.Policy != nil {
		shared = append(shared, t.Policy.Verification)
	}
	return shared
}

func (t Task) lastStep() Step { return lastStepOf(t.Phases) }

func lastStepOf(phases []Phase) Step {
	for _, phase := range slices.Backward(phases) {
		if n := len(phase.Steps); n > 0 {
			return phase.Steps[n-1]
		}
	}
	return Step{}
}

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
		steps := flatten(t.Phases)
		for _, later := range steps[1+slices.IndexFunc(steps, func(s phaseStep) bool { return s.ID == step.ID }):] {
			add(later.Verification)
		}
	}
	return globs
}

func (s checkSet) required() bool { return slices.ContainsFunc(s, Verification.Required) }

// digest is the step's own if nothing adds a command to it.
func (s checkSet) digest() string {
	digest := s[0].digest()
	for _, v := range s[1:] {
		if len(v.Commands) > 0 {
			digest = Verification{Commands: []string{digest, v.digest(), fmt.Sprint(s[0].Required(), v.Required())}}.digest()
		}
	}
	return digest
}

// A script is one command, with the verification that says where and how long it runs.
type script struct {
	source string
	of     Verification
	// advisory is set if the step needs other commands to pass, and not this one.
	advisory bool
	purpose  Purpose
}

func (v Verification) scripts(sources []string) []script {
	return convert(sources, func(source string) script { return script{source: source, of: v} })
}

func (s checkSet) commands() (scripts []script) {
	for _, v := range s {
		for _, source := range v.Commands {
			scripts = append(scripts, script{source: source, of: v, advisory: s.required() && !v.Required()})
		}
	}
	return scripts
}

// setup runs the policy's commands first, since the others may build on them.
func (s checkSet) setup() (scripts []script) {
	for _, v := range slices.Backward(s) {
		for _, source := range v.Setup {
			scripts = append(scripts, script{source: source, of: v, purpose: ForSetup})
		}
	}
	return scripts
}
