package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/task/plan"
)

func subtask(id string, dependsOn ...string) plan.Subtask {
	return plan.Subtask{ID: id, Title: "Do " + id, DependsOn: dependsOn}
}

func idsOf(subtasks []plan.Subtask) (ids []string) {
	for _, s := range subtasks {
		ids = append(ids, s.ID)
	}
	return ids
}

func TestAdmitRefusesABrokenGraph(t *testing.T) {
	for says, added := range map[string][]plan.Subtask{
		"already used by the plan": {subtask("X")},
		`no subtask "z"`:           {subtask("y", "z")},
		"cycle: y, y":              {subtask("y", "y")},
		"cycle: z, w, z":           {subtask("y", "x", "z"), subtask("z", "w"), subtask("w", "z")},
		"subtasks[0].id":           {subtask("../y")},
		"subtasks[1].title":        {subtask("y"), {ID: "z"}},
	} {
		assert.ErrorContains(t, plan.Admit([]plan.Subtask{subtask("x")}, added), says)
	}
}

func TestAdmitGivesFreeIDsAndDropsAnyProgress(t *testing.T) {
	added := []plan.Subtask{{Title: "Claimed", Status: plan.SubtaskDone, Claim: plan.Claim{Attempt: 3}}, subtask("st-2", "x")}
	require.NoError(t, plan.Admit([]plan.Subtask{subtask("x")}, added))
	assert.Equal(t, plan.Subtask{ID: "st-3", Title: "Claimed", Status: plan.SubtaskPending}, added[0])
}

func TestASubtaskIsReadyOnceItsDependenciesAreSettled(t *testing.T) {
	p := &plan.Plan{Subtasks: plan.FromTemplate([]methodology.Part{{Title: "A"}, {Title: "B"}, {Title: "C"}})}
	require.NoError(t, plan.Admit(nil, p.Subtasks))
	assert.Equal(t, []string{"st-1"}, idsOf(p.Ready()))

	later := p.Clone()
	later.Subtasks[0].Status, later.Subtasks[1].Status = plan.SubtaskSkipped, plan.SubtaskFailed
	assert.Empty(t, later.Ready())
	assert.Equal(t, []string{"st-2"}, idsOf(later.Unblocked()), "a failed subtask still needs work")
	assert.Equal(t, []string{"st-2"}, later.Unsettled([]string{"st-1", "st-2"}))
	later.Subtasks[1].Status = plan.SubtaskDone
	assert.Equal(t, []string{"st-3"}, idsOf(later.Ready()))
	assert.Equal(t, 3, p.Count(plan.SubtaskPending), "the original is as it was")
}

func TestANilPlanIsEmpty(t *testing.T) {
	var p *plan.Plan
	assert.Empty(t, p.Ready())
	assert.Zero(t, p.Count(plan.SubtaskPending))
}

func TestALeaseIsDueForItsHolderAtHalfTimeAndForAnyoneAtItsEnd(t *testing.T) {
	end := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	s := plan.Subtask{Status: plan.SubtaskInProgress, Claim: plan.Claim{Attempt: 1, Profile: "ada", LeaseSeconds: 60, Until: end}}
	assert.False(t, s.LeaseDue("ada", end.Add(-30*time.Second)))
	assert.True(t, s.LeaseDue("ada", end.Add(-29*time.Second)))
	assert.False(t, s.LeaseDue("bob", end.Add(-time.Second)))
	assert.True(t, s.LeaseDue("bob", end))
	s.Status = plan.SubtaskDone
	assert.False(t, s.LeaseDue("ada", end))
}
