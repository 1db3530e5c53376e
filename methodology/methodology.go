// Package methodology describes the ways of working that a step can ask for.
//
// A [Method] is part of a step's definition. The methods that have stages keep
// them in a [State], which belongs to one step and starts as its zero value.
// Every transition returns a new value and leaves the old one as it was.
package methodology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A Type names a method.
type Type string

// The methods.
const (
	TDD            Type = "tdd"             // a failing test, then the code, then tidying
	Brainstorm     Type = "brainstorm"      // options first, then one choice
	Debug          Type = "debug"           // reproduce, diagnose, fix
	PlanExecute    Type = "plan-execute"    // a plan, one subtask at a time
	ParallelAgents Type = "parallel-agents" // a plan, independent subtasks at once
	Review         Type = "review"          // a verdict on the content
	None           Type = "none"
)

// Types returns every method.
func Types() []Type {
	return []Type{TDD, Brainstorm, Debug, PlanExecute, ParallelAgents, Review, None}
}

// A Method is a step's way of working. The zero Method names none.
type Method struct {
	Type   Type   `json:"type"`
	Config Config `json:"config,omitzero"`
}

// Config tunes a [Method].
type Config struct {
	// CoverageThreshold is the percentage that the step's checks must report.
	// Zero demands none.
	CoverageThreshold float64 `json:"coverage_threshold,omitempty"`
	// TestFirst makes a TDD step see its checks fail before it may close.
	TestFirst bool `json:"test_first,omitempty"`
	// MinOptions is how many options a brainstorm must offer. Zero means 3.
	MinOptions int `json:"min_options,omitempty"`
}

const (
	defaultOptions = 3
	maxOptions     = 50
)

// Kind returns the method's type, and [None] for the zero Method.
func (m Method) Kind() Type { return cmp.Or(m.Type, None) }

// MinOptions returns how many options a brainstorm must offer.
func (m Method) MinOptions() int { return cmp.Or(m.Config.MinOptions, defaultOptions) }

// Validate returns an error that starts with the name of the first bad field.
func (m Method) Validate() error {
	switch c := m.Config; {
	case !slices.Contains(Types(), m.Kind()):
		return fmt.Errorf("type: %q is not one of %s", m.Type, text.List(Types(), len(Types())))
	case !(c.CoverageThreshold >= 0 && c.CoverageThreshold <= 100):
		return errors.New("config.coverage_threshold: must be a percentage from 0 to 100")
	case c.MinOptions < 0 || c.MinOptions > maxOptions:
		return fmt.Errorf("config.min_options: must be from 1 to %d", maxOptions)
	}
	return nil
}

// State is how far one step has come in its method. Only the field for that
// method is used.
type State struct {
	TDD        TDDState        `json:"tdd,omitzero"`
	Brainstorm BrainstormState `json:"brainstorm,omitzero"`
	Debug      DebugState      `json:"debug,omitzero"`
}
