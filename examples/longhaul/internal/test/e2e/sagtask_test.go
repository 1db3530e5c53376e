package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/task"
)

// sagTaskPool returns a pool with a task in each shape that SagTask, its older
// releases and its users have written. None has a repository.
func sagTaskPool(t *testing.T) pool {
	p := newPool(t)
	require.NoError(t, os.CopyFS(p.Path, os.DirFS("testdata/pool")))
	return p
}

func TestSagTaskPoolOpensWithoutBeingRewritten(t *testing.T) {
	p := sagTaskPool(t)
	before := p.Files()
	var lines []string
	for _, listed := range p.ok("list").Tasks {
		lines = append(lines, strings.Join([]string{listed.ID, listed.Name, string(listed.Status), listed.Step}, " | "))
		assert.Equal(t, listed.Step, p.ok("status", id(listed.ID), `"verbose":true`).Step)
		p.do("status", listed.ID)
	}
	assert.Equal(t, []string{
		"crack | Cracked mugs | active | Cause",
		"glaze | Glaze recipes | paused | Choose a base",
		"kiln | Kiln controller — 窑炉 | active | Hold a temperature",
		"muddle | Repeated ids | active | Step a",
		"notes | Written by hand | active | Draft",
		"stall | Market stall | active | 1",
	}, lines)

	kiln := p.status()
	assert.Equal(t, "kiln", kiln.ID, "the old .active_task counts for the default profile")
	assert.Equal(t, "tdd", kiln.Methodology, "the method is the current step's")
	assert.Len(t, kiln.Subtasks, 3)
	assert.Equal(t, "glaze", p.ok("status", id("stall")).Related[0].ID)
	assert.Contains(t, p.fails("doctor"), "fault: muddle")
	assert.Equal(t, before, p.Files())
}

func TestSagTaskTaskCarriesOnAndKeepsUnknownKeys(t *testing.T) {
	p := sagTaskPool(t)
	tree := p.Sub("kiln")
	p.blocked(task.BlockFailed, task.BlockSubtasks)
	tree.Write("hold.ok", "")
	p.passes()
	p.blocked(task.BlockCoverage, task.BlockSubtasks)
	tree.Write("report.txt", "TOTAL 50 5 90%\n")
	p.ok("plan_update", `"subtask_id":"st-2"`, `"status":"done"`)
	p.ok("plan_update", `"subtask_id":"st-3"`, `"status":"skipped"`)
	assert.Contains(t, tree.Read(".sag_plans/hold.json"), "dispatched_at")
	p.passes()
	p.ok("advance")

	amended := p.status().Phases
	assert.True(t, p.ok("amend", `"phases":`+strings.Replace(string(amended), `"Front panel"`, `"Touch panel"`, 1)).Applied)
	tree.Write("panel.ok", "")
	p.passes()
	p.do("approve", "kiln", "gate-panel")
	assert.Equal(t, task.Completed, p.status().Status)
	p.do("audit", "kiln", "--rerun")

	state := tree.Read(stateFile)
	for _, kept := range []string{
		`"budget": 12345678901234567890`, `"status": "done"`, `"colour": "orange"`, `"estimate": "2d"`, `"runner": "pytest"`,
		`"witness": "ticket 4"`, `"experiment": true`, `"since": "March"`, `Ramp <slowly> & hold 🔥`, `"2026-03-01T09:00:00.120000Z"`,
	} {
		assert.Contains(t, state, kept)
	}
	assert.NotContains(t, state, "brainstorm_selected", "another step's method state is dropped")
}

func TestPlansThatSagTaskCommittedLeaveGitAndStayOnDisk(t *testing.T) {
	p := sagTaskPool(t)
	tree := p.Sub("crack")
	tree.Write(".gitignore", stateFile+"\n")
	tree.Write(".sag_plans/earlier.json", "{}")
	tree.Git("init", "--quiet", "--initial-branch=master")
	tree.CommitAll("Initial commit")

	p.ok("resume", id("crack"))
	p.passes()
	p.ok("advance")
	assert.Equal(t, "## master", tree.Git("status", "--short", "--branch"))
	assert.Empty(t, tree.Git("ls-files", ".sag_plans"))
	assert.True(t, tree.Exists(".sag_plans/earlier.json"))
}

func TestEveryShapeCanBeCompleted(t *testing.T) {
	p := sagTaskPool(t)
	completed := func() { t.Helper(); assert.Equal(t, task.Completed, p.status().Status) }

	p.ok("resume", id("crack"))
	assert.Empty(t, p.status().Subtasks, "the plan is an earlier step's")
	p.blocked(task.BlockUnverified) // SagTask's pass is no proof
	p.passes()
	p.ok("advance")
	completed()

	assert.Contains(t, p.ok("resume", id("glaze")).Recovery, "Out of feldspar")
	p.ok("advance")
	p.ok("advance")
	completed()

	p.ok("resume", id("notes"))
	p.ok("advance")
	completed()

	p.ok("resume", id("stall"))
	p.passes()
	assert.Equal(t, "2", p.ok("advance").Step, "an empty phase is passed over")
	p.blocked(task.BlockGate)
	p.do("approve", "stall", "Ready to open?")
	completed()
}

func TestAmendRepairsInvalidPhasesButNotPastAGate(t *testing.T) {
	p := sagTaskPool(t)
	p.ok("resume", id("muddle"))
	assert.Equal(t, "sag_task_amend", p.refused(task.ErrInvalid, "advance").Next)
	assert.False(t, p.ok("amend", phases(step("a"), step("a2"))).Applied)
	assert.True(t, p.ok("amend", phases(step("a"), step("a2", gate("g")))).Applied)
	assert.Contains(t, p.Read("muddle/"+stateFile), `"estimate": "1h"`)
	p.ok("advance")
	p.blocked(task.BlockGate)
}

func TestTaskThatSagTaskMovedStartsItsStepAfresh(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", check("true"), gate("g")), step("b", check("true"), method("tdd", `"test_first":true`)))
	p.passes()
	p.blocked(task.BlockGate)

	// What SagTask's advance does.
	tree.Write("theirs", "x")
	tree.CommitAll("WIP: [a] Step a")
	tree.Git("checkout", "--quiet", "-b", "step/p/b")
	tree.Write(stateFile, strings.Replace(tree.Read(stateFile), `"current_step_id": "a"`, `"current_step_id": "b"`, 1))

	assert.Empty(t, p.blocked(task.BlockUnverified).PendingGates)
	tree.Write("ours", "x\n")
	p.passes()
	p.ok("advance")
	assert.Equal(t, "ours: added, +1 -0", p.status().Summary, "HEAD became the base")
	assert.Equal(t, "main", tree.Git("branch", "--show-current"))
}

func TestEditByHandIsHonoured(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", check("true")))
	p.passes()
	edited := strings.NewReplacer(`"name": "T"`, `"name": "Renamed"`, "\n", "\r\n").Replace(tree.Read(stateFile))
	tree.Write(stateFile, inUTF16(strings.Replace(edited, `"true"`, `"true", "false"`, 1)))
	assert.Equal(t, "Renamed", p.status().Name)
	p.blocked(task.BlockStale)
	p.failsChecks()
	assert.Contains(t, tree.Read(stateFile), `"name": "Renamed"`)
}

func TestADemandWrittenByHandNeverVanishes(t *testing.T) {
	p := newPool(t)
	tree := p.create(step("a", check("true"), method("tdd", `"test_first":true`, `"coverage_threshold":80`)))
	clean := tree.Read(stateFile)

	tree.Write(stateFile, strings.NewReplacer(`"test_first": true`, `"test_first": "yes"`, `threshold": 80`, `threshold": "80 %"`).Replace(clean))
	p.passes()
	p.blocked(task.BlockTestFirst, task.BlockCoverage)

	tree.Write(stateFile, strings.Replace(tree.Read(stateFile), `threshold": "80 %"`, `threshold": "high"`, 1))
	assert.Contains(t, strings.Join(p.blocked(task.BlockTestFirst, task.BlockCoverage).Warnings, ""),
		"coverage_threshold: must be a percentage")
}

// SagTask indexes these keys without a default, and loops over the lists.
func TestNewTaskIsInSagTasksFormat(t *testing.T) {
	p := newPool(t)
	state := p.create(step("a")).Read(stateFile)
	var keys map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(state), &keys))
	for key, want := range map[string]string{
		"sag_task_id": `"t"`, "description": `""`, "status": `"active"`, "current_phase_id": `"p"`, "current_step_id": `"a"`,
		"pending_gates": `[]`, "artifacts_summary": `""`, "decisions": `[]`, "executions": `[]`, "relationships": `[]`,
		"artifact_summaries": `[]`, "schema_version": `2`,
		"methodology_state": `{"current_methodology":"none","tdd_phase":null,"plan_file":null,
			"subtask_progress":{"total":0,"completed":0,"in_progress":0},"last_verification":null,"review_state":null}`,
	} {
		assert.JSONEq(t, want, string(keys[key]), key)
		delete(keys, key)
	}
	assert.Regexp(t, `^"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{6})?Z"$`, string(keys["created_at"]))
	assert.Equal(t, 12, strings.Count(string(keys["rules"]), "rule-"))
	assert.Len(t, keys, 6, "beside name, phases, rules and two times, all that is ours is under one key")
	assert.True(t, strings.HasPrefix(state, "{\n  \"") && strings.HasSuffix(state, "}"))
	assert.JSONEq(t, `{"default":"t"}`, p.Read(".active_tasks.json"))
}
