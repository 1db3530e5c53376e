package task

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/longhaul/longhaul/methodology"
)

// A Phase is a named run of steps.
type Phase struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Steps []Step `json:"steps"`
}

// A Step is a piece of work that ends in one commit. Its ID is unique in the task.
type Step struct {
	ID           string             `json:"id"`
	Name         string             `json:"name"`
	Description  string             `json:"description,omitempty"`
	Gate         *Gate              `json:"gate,omitempty"`
	Methodology  methodology.Method `json:"methodology,omitzero"`
	Verification Verification       `json:"verification,omitzero"`
}

// Goal returns the step's name, and its description if it has one.
func (s Step) Goal() string {
	if s.Description == "" {
		return s.Name
	}
	return s.Name + ": " + s.Description
}

// Recommended returns a method that would suit a step which names none. It is
// advice only, and [methodology.None] for any other step.
func (s Step) Recommended() methodology.Type {
	if s.Methodology.Type != "" {
		return methodology.None
	}
	return methodology.Recommend(s.Name, s.Description)
}

// A Gate keeps its step open until a person approves. Its ID is unique in the task.
type Gate struct {
	ID       string `json:"id"`
	Question string `json:"question"`
	// Choices are shown with the question. The answer is still a [Verdict].
	Choices []string `json:"choices,omitempty"`
}

// Verification says how a step's work is checked.
type Verification struct {
	// Commands are shell commands. All of them run, and all must exit 0.
	Commands []string `json:"commands"`
	// MustPass says whether the step needs a pass to close. Nil means true.
	MustPass *bool `json:"must_pass,omitempty"`
	// Dir is where the commands run, relative to the work tree. Empty is its root.
	Dir string `json:"cwd,omitempty"`
	// TimeoutSeconds limits each command. Zero means 600.
	TimeoutSeconds int `json:"timeout_seconds,omitempty"`
	// Protect lists files that the step may change only with a person's
	// approval. The globs read like lines of .gitignore, with {a,b} added.
	Protect []string `json:"protect,omitempty"`
	// Setup lists commands that prepare a fresh copy of the work tree.
	Setup []string `json:"setup,omitempty"`
}

const defaultTimeout = 10 * time.Minute

// Required reports whether the step needs a proof to close.
func (v Verification) Required() bool {
	return len(v.Commands) > 0 && (v.MustPass == nil || *v.MustPass)
}

func (v Verification) empty() bool { return len(v.Commands)+len(v.Protect)+len(v.Setup) == 0 }

func (v Verification) timeout() time.Duration {
	return cmp.Or(time.Duration(v.TimeoutSeconds)*time.Second, defaultTimeout)
}

// digest covers what decides a run's meaning, so a longer timeout keeps a proof.
func (v Verification) digest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%+q %+q", v.Dir, v.Commands))
	return hex.EncodeToString(sum[:8])
}

// A phaseStep is a step with the phase that it belongs to.
type phaseStep struct {
	phaseID string
	Step
}

func countSteps(phases []Phase) (n int) {
	for _, phase := range phases {
		n += len(phase.Steps)
	}
	return n
}

func flatten(phases []Phase) []phaseStep {
	steps := make([]phaseStep, 0, countSteps(phases))
	for _, phase := range phases {
		for _, step := range phase.Steps {
			steps = append(steps, phaseStep{phase.ID, step})
		}
	}
	return steps
}

func (s phaseStep) branch() string { return "step/" + s.phaseID + "/" + s.ID }
