package evidence

import (
	"time"

	"github.com/longhaul/longhaul/task/spec"
)

// PolicyOf returns what an audit holds commits to, or nil if p is. It is for an implementation of [History].
func PolicyOf(p *spec.Policy) *Policy {
	if p == nil {
		return nil
	}
	return &Policy{Check: CheckOf(p.Verification), Protect: p.Verification.Protect, Signers: p.Signers}
}

// CheckOf returns a verification in the form in which a record holds it.
func CheckOf(v spec.Verification) Check {
	return Check{
		Dir: v.Dir, Setup: v.Setup, Commands: v.Commands,
		Timeout: time.Duration(v.TimeoutSeconds) * time.Second, Advisory: len(v.Commands) > 0 && !v.Required(),
	}
}
