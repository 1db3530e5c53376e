package sagfile

import (
	"encoding/json"
)

// The files and directories of a task's record, within its directory.
const (
	StateName      = ".sag_task_state.json"
	LogName        = ".sag_metrics.jsonl"
	TranscriptsDir = ".sag_transcripts"
	WorktreesDir   = ".sag_worktrees"
	PlansDir       = ".sag_plans"
	SnapshotsDir   = ".sag_executions"
)

// PlanName returns the path of a step's plan within the task's directory.
func PlanName(stepID string) string { return PlansDir + "/" + stepID + ".json" }

// A Plan is the file of a step's subtasks.
type Plan struct {
	Version     int       `json:"plan_version"`
	StepID      Text      `json:"step_id"`
	GeneratedAt Time      `json:"generated_at"`
	Methodology Text      `json:"methodology"`
	Granularity Text      `json:"granularity"`
	Subtasks    []Subtask `json:"subtasks"`
}

// A Subtask is an entry of a [Plan].
type Subtask struct {
	ID        Text     `json:"id"`
	Title     Text     `json:"title"`
	Status    Text     `json:"status"`
	DependsOn []string `json:"depends_on"`
	Context   Text     `json:"context"`
	Result    Text     `json:"result,omitempty"`
}

// SnapshotName returns the path of a pause's snapshot within the task's directory.
func SnapshotName(executionID string) string { return SnapshotsDir + "/" + executionID + ".json" }

// A Snapshot is the file that a pause leaves.
type Snapshot struct {
	ExecutionID        Text   `json:"execution_id"`
	TaskID             Text   `json:"sag_task_id"`
	Status             Text   `json:"status"`
	PausedAt           Time   `json:"paused_at"`
	Reason             Text   `json:"reason"`
	GateID             Text   `json:"gate_id"`
	StepID             Text   `json:"step_id"`
	PhaseID            Text   `json:"phase_id"`
	PendingToolCalls   []Text `json:"pending_tool_calls"`
	PendingToolResults []Text `json:"pending_tool_results"`
	ArtifactsSummary   Text   `json:"artifacts_summary"`
	ContextSummary     Text   `json:"session_context_summary"`
	ResumedAt          Time   `json:"resumed_at,omitzero"`
}

// RulesVersion is the format of the global rules that this release reads and writes.
const RulesVersion = 1

// Rules is the file of global rules.
type Rules[Rule any] struct {
	Version json.Number `json:"version"`
	Rules   []Rule      `json:"rules"`
}
