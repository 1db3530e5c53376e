package sagfile

import (
	"cmp"
	"slices"
	"time"
)

// A Summary is what a listing shows of a task.
type Summary struct {
	Name, Status, Phase, Step, Workdir, Holder string
	UpdatedAt                                  time.Time
}

type outlineStep struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

type outlinePhase struct {
	outlineStep
	Steps []outlineStep `json:"steps"`
}

type outlineExt struct {
	Versioned
	Workdir string `json:"workdir"`
	Holder  string `json:"holder"`
}

// Summarize reads as much of a state file as a listing needs.
func Summarize(data []byte) (Summary, error) {
	s, err := DecodeState[outlinePhase, struct{}, outlineExt](data)
	if err != nil {
		return Summary{}, err
	}
	sum := Summary{Name: string(s.Name), Status: string(cmp.Or(s.Status, "active")), UpdatedAt: s.UpdatedAt.Time}
	if s.Longhaul != nil {
		sum.Workdir, sum.Holder = s.Longhaul.Workdir, s.Longhaul.Holder
	}
	phaseID := string(cmp.Or(s.PhaseID, s.HandPhase))
	sum.Phase, sum.Step = cmp.Or(phaseID, NoName), NoName
	p := slices.IndexFunc(s.Phases, func(p outlinePhase) bool { return p.ID == phaseID })
	if p < 0 {
		return sum, nil
	}
	phase := s.Phases[p]
	sum.Phase = cmp.Or(phase.Name, sum.Phase)
	if len(phase.Steps) > 0 {
		step := phase.Steps[max(0, slices.IndexFunc(phase.Steps, func(st outlineStep) bool { return st.ID == string(s.StepID) }))]
		sum.Step = cmp.Or(step.Name, step.ID, NoName)
	}
	return sum, nil
}

// NoName stands for the name of a phase or step that cannot be found.
const NoName = "—"
