package task

import (
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/plan"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/spec"
	"github.com/longhaul/longhaul/task/store"
)

// These are the names from the sub-packages that nearly every host uses, so that one import serves the common path.

// What a task is to do. Package spec has the fields.
type (
	Phase        = spec.Phase
	Step         = spec.Step
	Gate         = spec.Gate
	Verification = spec.Verification
	Policy       = spec.Policy
	Sandbox      = spec.Sandbox
)

// PolicyFile is ".longhaul.yaml", the name of a repository's [Policy] in its root.
const PolicyFile = spec.PolicyFile

// The port that runs checks. Package check has its contract.
type (
	Runner   = check.Runner
	Confiner = check.Confiner
	Command  = check.Command
	Exit     = check.Exit
)

// The ports to git. Package repo has their contracts.
type (
	Workspace = repo.Workspace
	Repo      = repo.Repo
	Remote    = repo.Remote
	Carrier   = repo.Carrier
	Forge     = repo.Forge
)

// The port that keeps tasks. Package store has its contract.
type (
	Store           = store.Store
	Record          = store.Record
	Revision        = store.Revision
	Update          = store.Update
	Summary         = store.Summary
	Stamper         = store.Stamper
	TranscriptStore = store.TranscriptStore
)

// A Status is a stage in a task's life.
type Status = store.Status

// The statuses. Only an active task accepts work, and Unreadable appears only in a [Summary].
const (
	Active     = store.Active
	Paused     = store.Paused
	Completed  = store.Completed
	Cancelled  = store.Cancelled
	Unreadable = store.Unreadable
)

// A part of a step's plan, and a stage in its life. Package plan has the fields.
type (
	Subtask       = plan.Subtask
	SubtaskStatus = plan.SubtaskStatus
)

// The statuses of a subtask.
const (
	SubtaskPending    = plan.SubtaskPending
	SubtaskInProgress = plan.SubtaskInProgress
	SubtaskDone       = plan.SubtaskDone
	SubtaskFailed     = plan.SubtaskFailed
	SubtaskSkipped    = plan.SubtaskSkipped
)
