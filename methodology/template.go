package methodology

import (
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A Granularity says how finely a plan template splits a step.
type Granularity string

// The granularities.
const (
	Fine   Granularity = "fine"
	Medium Granularity = "medium"
	Coarse Granularity = "coarse"
)

// Granularities returns every granularity, finest first.
func Granularities() []Granularity { return []Granularity{Fine, Medium, Coarse} }

// A Part is one subtask of a plan template.
type Part struct {
	Title   string
	Context string
}

// Template returns a plan for a step with this method, as parts to be done in
// order: three of them, a fourth for [Fine], or two for [Coarse].
func (m Method) Template(g Granularity) ([]Part, error) {
	if all := Granularities(); !slices.Contains(all, g) {
		return nil, fmt.Errorf("granularity: %q is not one of %s", g, text.List(all, len(all)))
	}
	parts := finePlan(m.Kind())
	switch g {
	case Medium:
		return parts[:3], nil
	case Coarse:
		rest := Part{parts[1].Title + "; " + parts[2].Title, parts[1].Context + " " + parts[2].Context}
		return []Part{parts[0], rest}, nil
	default:
		return parts, nil
	}
}

func finePlan(kind Type) []Part {
	switch kind {
	case TDD:
		return []Part{
			{"Red: write a failing test", "Write a test for the behaviour that the step asks for, and see it fail for the right reason."},
			{"Green: make it pass", "Write the least code that makes the test pass."},
			{"Refactor: tidy up", "Improve names and structure while the tests stay green."},
			{"Cover the edges", "Read the coverage report and test the branches that matter."},
		}
	case Brainstorm:
		return []Part{
			{"Explore options", "Work out designs that really differ, each with its costs."},
			{"Select one", "Put the options to the user and record their choice."},
			{"Implement the choice", "Build the chosen design and nothing of the others."},
			{"Write down why", "Record the choice and what ruled out the rest."},
		}
	case Debug:
		return []Part{
			{"Reproduce the fault", "Find the smallest command or test that shows it every time."},
			{"Diagnose the cause", "Test one hypothesis at a time until one explains all the evidence."},
			{"Fix the cause", "Change the cause, not the symptom, and keep the reproduction as a test."},
			{"Look for its siblings", "Search for the same mistake elsewhere."},
		}
	case Review:
		return []Part{
			{"Review the requirements", "Compare the work with all that was asked for."},
			{"Review the quality", "Look for faults, gaps in the tests and needless complexity."},
			{"Resolve the findings", "Mend what blocks, then review again."},
			{"Note what is left", "Write down the findings that were accepted as they are."},
		}
	default:
		return []Part{
			{"Analyse", "Read the code involved and decide what must change."},
			{"Implement", "Make the change."},
			{"Test", "Add tests for the change and run the step's checks."},
			{"Document", "Bring the docs and comments that the change outdates up to date."},
		}
	}
}
