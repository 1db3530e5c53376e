package spec

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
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

// Recommended suggests a method for a step that names none. For any other step it returns [methodology.None].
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
	// Choices are shown with the question. A person may pick one, and still approves or rejects.
	Choices []string `json:"choices,omitempty"`
}

// Verification says how a step's work is checked.
type Verification struct {
	// Commands are shell commands. All of them run, and all must exit 0.
	Commands []string `json:"commands"`
	// MustPass says whether the step needs a pass to close. Nil means true.
	MustPass *bool `json:"must_pass,omitempty"`
	// Dir is where the commands run, relative to the checkout. Empty is its root.
	Dir string `json:"cwd,omitempty"`
	// TimeoutSeconds limits each command. Zero means 600.
	TimeoutSeconds int `json:"timeout_seconds,omitempty"`
	// Protect lists files that the step may change only with a person's
	// approval. The globs read like lines of .gitignore, with {a,b} added.
	Protect []string `json:"protect,omitempty"`
	// Setup lists commands that prepare a fresh copy of the checkout.
	Setup []string `json:"setup,omitempty"`
}

const defaultTimeout = 10 * time.Minute

// Required reports whether the step needs a proof to close.
func (v Verification) Required() bool {
	return len(v.Commands) > 0 && (v.MustPass == nil || *v.MustPass)
}

// Empty reports whether v has no commands, globs or setup.
func (v Verification) Empty() bool { return len(v.Commands)+len(v.Protect)+len(v.Setup) == 0 }

// Timeout returns how long each command may run.
func (v Verification) Timeout() time.Duration {
	return cmp.Or(time.Duration(v.TimeoutSeconds)*time.Second, defaultTimeout)
}

// Digest identifies the commands and their directory. It leaves out the timeout, so that raising that keeps a proof
// valid.
func (v Verification) Digest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%+q %+q", v.Dir, v.Commands))
	return hex.EncodeToString(sum[:8])
}

// A PhaseStep is a step with the phase that it belongs to.
type PhaseStep struct {
	PhaseID string
	Step
}

// CountSteps returns the number of steps in all the phases.
func CountSteps(phases []Phase) (n int) {
	for _, phase := range phases {
		n += len(phase.Steps)
	}
	return n
}

// Flatten returns the steps of all the phases, in order.
func Flatten(phases []Phase) []PhaseStep {
	steps := make([]PhaseStep, 0, CountSteps(phases))
	for _, phase := range phases {
		for _, step := range phase.Steps {
			steps = append(steps, PhaseStep{PhaseID: phase.ID, Step: step})
		}
	}
	return steps
}

// LastStep returns the last step of the phases, or the zero Step if they have none.
func LastStep(phases []Phase) Step {
	for _, phase := range slices.Backward(phases) {
		if n := len(phase.Steps); n > 0 {
			return phase.Steps[n-1]
		}
	}
	return Step{}
}

// A Definition is the part of a task that an amendment can change.
type Definition struct {
	Phases       []Phase      `json:"phases"`
	Verification Verification `json:"verification,omitzero"`
	Description  string       `json:"-"`
}

// Equal reports whether amending d to other would change nothing.
func (d Definition) Equal(other Definition) bool {
	return len(PhaseEdits(d.Phases, other.Phases))+len(EditsByID(Flatten(d.Phases), Flatten(other.Phases)))+len(TaskEdits(d, other)) == 0
}
