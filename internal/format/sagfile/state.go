package sagfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// The newest formats that this release reads, and the ones that it writes.
const (
	SchemaVersion = 2 // SagTask's schema_version
	Format        = 3 // longhaul.format
)

// State is a task's state file. Its type parameters are the caller's types for a phase, for a rule, and
// for the fields that Longhaul adds in Ext.
type State[Phase, Rule, Ext any] struct {
	ID                Text           `json:"sag_task_id"`
	Name              Text           `json:"name"`
	Description       Text           `json:"description"`
	Status            Text           `json:"status"`
	CreatedAt         Time           `json:"created_at"`
	UpdatedAt         Time           `json:"updated_at"`
	PhaseID           Text           `json:"current_phase_id"`
	StepID            Text           `json:"current_step_id"`
	Phases            []Phase        `json:"phases"`
	PendingGates      []Text         `json:"pending_gates"`
	ArtifactsSummary  Text           `json:"artifacts_summary"`
	Decisions         []Decision     `json:"decisions"`
	Executions        []Text         `json:"executions"`
	Relationships     []Relationship `json:"relationships"`
	ArtifactSummaries []Artifact     `json:"artifact_summaries"`
	SchemaVersion     json.Number    `json:"schema_version"`
	Method            MethodState    `json:"methodology_state"`
	Rules             []Rule         `json:"rules"`
	Longhaul          *Ext           `json:"longhaul,omitempty"`

	// HandPhase is how hand-written files name the current phase.
	HandPhase Text `json:"current_phase,omitempty"`
}

// A Decision is an entry of decisions.
type Decision struct {
	GateID   Text `json:"gate_id"`
	Decision Text `json:"decision"`
	Comment  Text `json:"comment"`
	At       Time `json:"approved_at"`
}

// CrossPollination is the only kind of relationship.
const CrossPollination = "cross-pollination"

// A Relationship is an entry of relationships.
type Relationship struct {
	TaskID       Text `json:"sag_task_id"`
	Relationship Text `json:"relationship"`
}

// UnmarshalJSON also reads the target from task_id, where old releases put it.
func (r *Relationship) UnmarshalJSON(data []byte) error {
	type current Relationship
	var either struct {
		current
		OldID Text `json:"task_id"`
	}
	err := json.Unmarshal(data, &either)
	*r = Relationship{TaskID: cmp.Or(either.TaskID, either.OldID), Relationship: either.Relationship}
	return err
}

// An Artifact is an entry of artifact_summaries.
type Artifact struct {
	Path        Text `json:"path"`
	Summary     Text `json:"summary"`
	GeneratedAt Time `json:"generated_at,omitzero"`
	Source      Text `json:"source,omitempty"`
}

// MethodState is methodology_state. SagTask never resets it, so in a file
// that SagTask wrote any part of it may belong to an earlier step.
type MethodState struct {
	Current          Text             `json:"current_methodology"`
	TDDPhase         *Text            `json:"tdd_phase"`
	PlanFile         *Text            `json:"plan_file"`
	Progress         Progress         `json:"subtask_progress"`
	LastVerification *Verification    `json:"last_verification"`
	ReviewState      *json.RawMessage `json:"review_state"`

	BrainstormPhase  Text    `json:"brainstorm_phase,omitempty"`
	BrainstormOption *int    `json:"brainstorm_selected,omitempty"`
	BrainstormDesign *Design `json:"brainstorm_selected_design,omitempty"`
	DebugPhase       Text    `json:"debug_phase,omitempty"`
	DebugHypothesis  Text    `json:"debug_hypothesis,omitempty"`
	DebugFix         Text    `json:"debug_fix,omitempty"`
}

// Progress counts a plan's subtasks.
type Progress struct {
	Total      int `json:"total"`
	Completed  int `json:"completed"`
	InProgress int `json:"in_progress"`
	Failed     int `json:"failed,omitempty"`
}

// A Design is what a brainstorm chose.
type Design struct {
	Title       Text `json:"title,omitempty"`
	Description Text `json:"description,omitempty"`
}

// A Verification is the last run of a step's commands.
type Verification struct {
	Passed  bool     `json:"passed"`
	At      Time     `json:"timestamp"`
	Results []Result `json:"results"`
}

// A Result is the outcome of one command.
type Result struct {
	Command  Text `json:"command"`
	ExitCode int  `json:"exit_code"`
	Stdout   Text `json:"stdout"`
	Stderr   Text `json:"stderr"`
}

// Versioned is the part of Ext that every format has.
type Versioned struct {
	Format int `json:"format"`
}

// Version returns the format number.
func (v Versioned) Version() int { return v.Format }

// DecodeState reads a state file. A newer format gives [ErrNewer].
func DecodeState[Phase, Rule any, Ext interface{ Version() int }](data []byte) (State[Phase, Rule, Ext], error) {
	data = text.Decode(data)
	var s State[Phase, Rule, Ext]
	err := json.Unmarshal(data, &s)
	if _, mismatch := errors.AsType[*json.UnmarshalTypeError](err); mismatch {
		// The decoder continues after a type mismatch, so the version numbers are known even if it failed.
		if err := s.checkVersions(); err != nil {
			return s, err
		}
		s = State[Phase, Rule, Ext]{}
		err = json.Unmarshal(normalize(data), &s)
	}
	if err != nil {
		return s, explain(data, err)
	}
	if s.ID == "" && s.Name == "" && s.Status == "" && s.Phases == nil {
		return s, errors.New("it has none of the keys of a task")
	}
	return s, s.checkVersions()
}

func (s State[Phase, Rule, Ext]) checkVersions() error {
	if v, _ := s.SchemaVersion.Float64(); v > SchemaVersion {
		return fmt.Errorf("%w (schema_version %s; this release reads up to %d)", ErrNewer, s.SchemaVersion, SchemaVersion)
	}
	if ext, ok := any(s.Longhaul).(interface{ Version() int }); ok && s.Longhaul != nil && ext.Version() > Format {
		return fmt.Errorf("%w (longhaul.format %d; this release reads up to %d)", ErrNewer, ext.Version(), Format)
	}
	return nil
}

// EncodeState returns the file original with the changes from before to after applied to it. before is
// what original decoded to. For a new task, original is nil.
func EncodeState[Phase, Rule, Ext any](original []byte, before, after State[Phase, Rule, Ext]) ([]byte, error) {
	after.SchemaVersion = json.Number(fmt.Sprint(SchemaVersion))
	after.HandPhase = before.HandPhase
	return rewrite(original, before, after)
}

// Older reports whether a state is an earlier version of newest that Longhaul stored for the same task. A
// copy of newest that SagTask or a person has edited does not count as older.
func Older(state, newest []byte) bool {
	type version struct {
		CreatedAt Time `json:"created_at"`
		Longhaul  *struct {
			Serial int `json:"serial"`
		} `json:"longhaul"`
	}
	if bytes.Equal(state, newest) {
		return false
	}
	a, aErr := Decode[version](state)
	b, bErr := Decode[version](newest)
	return aErr == nil && bErr == nil && a.Longhaul != nil && b.Longhaul != nil &&
		a.CreatedAt.Equal(b.CreatedAt.Time) && a.Longhaul.Serial < b.Longhaul.Serial
}
