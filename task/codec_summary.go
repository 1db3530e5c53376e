package task

import (
	"cmp"

	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/task/internal/tally"
	"github.com/longhaul/longhaul/task/spec"
)

// An outline is as much of a stored task as its summary needs.
type (
	outlineStep struct {
		ID   string `json:"id"`
		Name string `json:"name"`
	}
	outlinePhase struct {
		outlineStep
		Steps []outlineStep `json:"steps"`
	}
	outlineExtension struct {
		sagfile.Versioned
		Workdir    string       `json:"workdir"`
		Holder     string       `json:"holder"`
		Position   tally.Key    `json:"position"`
		Visit      int          `json:"visit"`
		Closures   []struct{}   `json:"closures"`
		After      []Dependency `json:"after"`
		BaseBranch string       `json:"base"`
		Landing    Landing      `json:"landing"`
		Unstarted  bool         `json:"unstarted"`
		OpenCalls  []int        `json:"open_calls"`
		// These only show that a person may be needed.
		Stop *struct{} `json:"stop"`
		Work struct {
			Method struct {
				Brainstorm struct {
					Options []struct{} `json:"options"`
				} `json:"brainstorm"`
			} `json:"method"`
		} `json:"work"`
	}
)

// Summarize returns the [Summary] of a stored document, for a [Store] whose
// documents others may write too, so that it cannot keep the summaries that it
// is given. It decodes no more than it needs.
func Summarize(id string, doc []byte) (Summary, error) {
	f, err := sagfile.DecodeState[outlinePhase, struct{}, outlineExtension](doc)
	if err != nil {
		return Summary{}, refusal(err)
	}
	ext := cmp.Or(f.Longhaul, &outlineExtension{})
	phases := convert(f.Phases, func(p outlinePhase) Phase {
		return Phase{ID: p.ID, Name: p.Name, Steps: convert(p.Steps, func(s outlineStep) Step { return Step{ID: s.ID, Name: s.Name} })}
	})
	t := sharedFields(id, stateFile{
		Name: f.Name, Status: f.Status, UpdatedAt: f.UpdatedAt, Phases: phases, PhaseID: f.PhaseID, HandPhase: f.HandPhase, StepID: f.StepID,
	})
	t.Workdir, t.Holder = ext.Workdir, ext.Holder
	// Only the whole task tells whether a move that Longhaul did not make stands, and whether it went round a check.
	moved := f.Longhaul != nil && (ext.Position != t.key() || t.Status == Completed && len(ext.Closures) < spec.CountSteps(phases) || ext.Visit > 0)
	t.After, t.BaseBranch, t.Landing, t.meta.Unstarted, t.meta.OpenCalls = ext.After, ext.BaseBranch, ext.Landing, ext.Unstarted, ext.OpenCalls
	asks := len(f.PendingGates) > 0 || ext.Stop != nil || len(ext.Work.Method.Brainstorm.Options) > 0
	if !moved && !t.awaitsLanding() && (!asks || t.Status.Finished()) {
		return t.Summary(), nil
	}
	whole, err := decode(id, Record{Doc: doc})
	if err != nil {
		summary := t.Summary()
		summary.Outlook = ""
		return summary, nil //nolint:nilerr // without an Outlook, Reader.List reads the task itself and reports the error
	}
	return whole.task.Summary(), nil
}
