package methodology

import (
	"errors"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A DebugPhase is a stage of debugging.
type DebugPhase string

// The stages of debugging.
const (
	Reproduce DebugPhase = "reproduce"
	Diagnose  DebugPhase = "diagnose"
	Fix       DebugPhase = "fix"
)

// maxRejected limits how many rejected hypotheses a task stores.
const maxRejected = 50

// DebugState holds the current explanation of a fault, and those given up.
type DebugState struct {
	Hypothesis string `json:"hypothesis,omitempty"`
	Fix        string `json:"fix,omitempty"`
	// Rejected lists earlier hypotheses, oldest first.
	Rejected []string `json:"rejected,omitempty"`
}

// Phase returns the stage.
func (s DebugState) Phase() DebugPhase {
	switch {
	case s.Fix != "":
		return Fix
	case s.Hypothesis != "":
		return Diagnose
	}
	return Reproduce
}

// Suppose records a new hypothesis and returns to [Diagnose]. The hypothesis that it replaces is remembered as
// rejected, and any fix is withdrawn. A hypothesis that differs only in case, spacing or its full stop does not
// count as new.
func (s DebugState) Suppose(hypothesis string) (DebugState, error) {
	if text.Blank(hypothesis) {
		return s, errors.New("hypothesis: must not be empty")
	}
	if slices.Equal(wordsOf(hypothesis), wordsOf(s.Hypothesis)) && s.Hypothesis != "" {
		s.Hypothesis = hypothesis
		return s, nil
	}
	rejected := slices.Clone(s.Rejected)
	if s.Hypothesis != "" {
		rejected = append(rejected, s.Hypothesis)
	}
	rejected = slices.DeleteFunc(rejected, func(h string) bool { return h == hypothesis })
	return DebugState{Hypothesis: hypothesis, Rejected: rejected[max(0, len(rejected)-maxRejected):]}, nil
}

func wordsOf(sentence string) []string {
	return strings.Fields(strings.ToLower(strings.TrimRight(sentence, ". \n")))
}

// Fixed records the fix for the current hypothesis.
func (s DebugState) Fixed(description string) (DebugState, error) {
	switch {
	case text.Blank(description):
		return s, errors.New("fix_description: must not be empty")
	case s.Hypothesis == "":
		return s, errors.New("hypothesis: record what you think the cause is before you record a fix")
	}
	s.Fix = description
	return s, nil
}
