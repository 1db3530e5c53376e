package task

import (
	"time"

	"github.com/longhaul/longhaul/task/metrics"
)

// An EventKind says what happened.
type EventKind string

// The kinds of event. More may be added.
const (
	EventCreate          EventKind = "task_create"
	EventPause           EventKind = "task_pause"
	EventResume          EventKind = "task_resume"
	EventComplete        EventKind = "task_complete"
	EventCancel          EventKind = "task_cancel"
	EventTakeOver        EventKind = "task_takeover"
	EventAmend           EventKind = "task_amend"
	EventVerify          EventKind = "verify_run" // one for each command
	EventAdvance         EventKind = "step_advance"
	EventRequest         EventKind = "gate_pending"
	EventDecision        EventKind = "gate_decision"
	EventChoice          EventKind = "brainstorm_choice"
	EventOptions         EventKind = "brainstorm_options"
	EventDebug           EventKind = "debug_update"
	EventReview          EventKind = "review_verdict"
	EventDispatch        EventKind = "subtask_dispatch"
	EventSubtaskComplete EventKind = "subtask_complete"
	EventSubtaskUpdate   EventKind = "subtask_update" // it is pending or in progress again
	EventLeaseExpired    EventKind = "subtask_expire"
	EventPlan            EventKind = "step_plan"
	EventSubmit          EventKind = "step_submit"
	EventCommit          EventKind = "task_commit"
	EventBranch          EventKind = "task_branch"
	EventRelate          EventKind = "task_relate"
	EventNote            EventKind = "task_note"
	EventSync            EventKind = "task_sync"
	EventReopen          EventKind = "task_reopen" // by a person, or by a landing that failed
	EventLand            EventKind = "task_land"
	EventLost            EventKind = "task_lost"         // its base no longer has its work
	EventPullRequest     EventKind = "task_pull_request" // it was opened, updated or closed
	EventRules           EventKind = "task_rules"
	EventStart           EventKind = "task_start" // it has taken up its base, after a wait
	EventTake            EventKind = "task_take"  // by a worker
	EventCallBegin       EventKind = "agent_begin"
	EventCallEnd         EventKind = "agent_end"
	EventStop            EventKind = "run_stop"
	EventRemind          EventKind = "run_remind"
	EventRetry           EventKind = "run_retry"
)

// An Event is one line of a task's log. It is stored together with the change
// that it describes. Which of the optional fields are set depends on Kind.
type Event struct {
	// Seq is the event's place in its task's log, from 1. Only [Reader.Events] sets it.
	Seq     int64     `json:"seq,omitempty"`
	At      time.Time `json:"ts"`
	Kind    EventKind `json:"event"`
	StepID  string    `json:"step_id"`
	PhaseID string    `json:"phase_id"`
	// TaskID is left out of the stored line, since each task has a log of its own.
	TaskID string `json:"-"`
	// Holder is the machine that held the task, and FromHolder the one that it was taken from.
	Holder     string `json:"holder,omitempty"`
	FromHolder string `json:"from_holder,omitempty"`

	Command  string   `json:"command,omitempty"`
	ExitCode *int     `json:"exit_code,omitempty"`
	Passed   *bool    `json:"passed,omitempty"`
	Coverage *float64 `json:"coverage_pct,omitempty"`
	// Output is the end of what the command printed, and Fingerprint the content that it ran on.
	Output      string `json:"output,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`

	FromStep string `json:"from_step,omitempty"`
	// ToStep is "__completed__" after the last step.
	ToStep  string  `json:"to_step,omitempty"`
	Outcome Outcome `json:"outcome,omitempty"`
	Commit  string  `json:"commit,omitempty"`

	GateID   string  `json:"gate_id,omitempty"`
	Question string  `json:"question,omitempty"`
	Verdict  Verdict `json:"decision,omitempty"`
	Actor
	// Reason is why it happened, or in a few words what changed.
	Reason string `json:"reason,omitempty"`

	SubtaskID  string        `json:"subtask_id,omitempty"`
	Attempt    int           `json:"attempt,omitempty"`
	InWorktree *bool         `json:"use_worktree,omitempty"`
	OldStatus  SubtaskStatus `json:"old_status,omitempty"`
	NewStatus  SubtaskStatus `json:"new_status,omitempty"`

	// Call is the number of an agent's call within the task, and Usage what it took.
	Call  int            `json:"call,omitempty"`
	Usage *metrics.Usage `json:"usage,omitempty"`
	// Need is what a run has stopped for.
	Need NeedKind `json:"need,omitempty"`
}

// event stamps e with the task, its position and the time.
func (t Task) event(now time.Time, e Event) Event {
	e.At, e.TaskID, e.PhaseID, e.StepID, e.Holder = now, t.ID, t.PhaseID, t.StepID, t.Holder
	return e
}
