package task_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task"
)

func withMethod(id string, kind methodology.Type) task.Step {
	return task.Step{ID: id, Name: id, Methodology: methodology.Method{Type: kind}}
}

// findings returns the designs, hypotheses and fixes in the log, each after its step.
func (f *fixture) findings() (found []string) {
	for e, err := range f.Reader().Events(f.ctx, "t", 0) {
		require.NoError(f.t, err)
		if e.Kind == task.EventChoice || e.Kind == task.EventDebug {
			found = append(found, e.StepID+": "+e.Reason)
		}
	}
	return found
}

func TestWhatSagTaskRecordedIsLoggedOnceWhereverItHasMoved(t *testing.T) {
	for current, debugStep := range map[string]string{"idea": "idea", "bug": "bug", "build": "bug"} {
		f := start(t, withMethod("idea", methodology.Brainstorm), withMethod("bug", methodology.Debug), plain("build"))
		f.editDocument(`"current_step_id": "idea"`, `"current_step_id": "`+current+`"`, `"brainstorm_phase": "explore"`,
			`"brainstorm_selected": 2, "brainstorm_selected_design": {"title": "Queue", "description": "One for each tenant"},
			"debug_hypothesis": "A race", "debug_fix": "A lock"`)
		f.status()
		for _, note := range []string{"one", "two"} {
			_, err := f.Note(f.ctx, task.NoteRequest{Text: note})
			require.NoError(t, err)
		}
		assert.Equal(t, []string{"idea: option 2: Queue\nOne for each tenant",
			debugStep + ": A race", debugStep + ": A lock"}, f.findings())
	}
}

func TestOurOwnFindingsOutlastTheirSteps(t *testing.T) {
	f := start(t, withMethod("idea", methodology.Brainstorm), withMethod("bug", methodology.Debug))
	design := methodology.Option{Title: "Queue", Description: "One for each tenant"}
	_, err := f.Brainstorm(f.ctx, task.BrainstormRequest{Choice: &methodology.Choice{Option: design}})
	require.NoError(t, err)
	f.advance()
	_, err = f.Debug(f.ctx, task.DebugRequest{Hypothesis: "A race", Fix: "A lock"})
	require.NoError(t, err)
	f.advance()
	assert.Equal(t, []string{"idea: own design: Queue\nOne for each tenant", "bug: A race", "bug: A lock"}, f.findings())
}

func TestADesignThatAnEarlierReleaseChoseIsLoggedWithItsDescription(t *testing.T) {
	f := start(t, withMethod("idea", methodology.Brainstorm))
	design := `{"number": 1, "title": "Queue", "description": "One for each tenant"}`
	f.editDocument(`"format": 3`, `"format": 1`, `"work": {`, `"work": {"method": {"brainstorm": {"choice": `+design+`}},`,
		`"brainstorm_phase": "explore"`, `"brainstorm_selected": 1, "brainstorm_selected_design": `+design)
	f.advance()
	assert.Equal(t, []string{"idea: option 1: Queue\nOne for each tenant"}, f.findings())
}
