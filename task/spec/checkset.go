package spec

import (
	"fmt"
	"slices"
)

// A CheckSet is all that a step is held to: its own verification first, then
// what the task and the policy add.
type CheckSet []Verification

// Required reports whether the step needs a passing run to close.
func (s CheckSet) Required() bool { return slices.ContainsFunc(s, Verification.Required) }

// Digest identifies the commands of the set and where they run. It equals the digest of the step's own verification if
// nothing adds a command.
func (s CheckSet) Digest() string {
	digest := s[0].Digest()
	for _, v := range s[1:] {
		if len(v.Commands) > 0 {
			digest = Verification{Commands: []string{digest, v.Digest(), fmt.Sprint(s[0].Required(), v.Required())}}.Digest()
		}
	}
	return digest
}

// A Script is one command, with the verification that says where and how long it runs.
type Script struct {
	Source string
	Of     Verification
	// Advisory is set if this command may fail, although others in the set must pass.
	Advisory bool
	// Setup is set if it prepares a checkout, and is no check.
	Setup bool
}

// Scripts returns the given commands, to be run where and for as long as v says.
func (v Verification) Scripts(sources []string) (scripts []Script) {
	for _, source := range sources {
		scripts = append(scripts, Script{Source: source, Of: v})
	}
	return scripts
}

// Commands returns the check commands in the order in which they run.
func (s CheckSet) Commands() (scripts []Script) {
	for _, v := range s {
		for _, source := range v.Commands {
			scripts = append(scripts, Script{Source: source, Of: v, Advisory: s.Required() && !v.Required()})
		}
	}
	return scripts
}

// Setup returns the setup commands. The policy's come first, since the others may build on them.
func (s CheckSet) Setup() (scripts []Script) {
	for _, v := range slices.Backward(s) {
		for _, source := range v.Setup {
			scripts = append(scripts, Script{Source: source, Of: v, Setup: true})
		}
	}
	return scripts
}
