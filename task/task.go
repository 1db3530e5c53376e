package task

import (
	"cmp"
	"slices"
	"time"

	"github.com/longhaul/longhaul/methodology"
	"github.com/longhaul/longhaul/rules"
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/internal/tally"
	"github.com/longhaul/longhaul/task/metrics"
	"github.com/longhaul/longhaul/task/plan"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/spec"
)

// A Task is a task as it stood at one moment. It is there to be read: only a
// [Service] changes what is stored.
type Task struct {
	ID          string
	Name        string
	Description string
	Status      Status
	CreatedAt   time.Time
	UpdatedAt   time.Time
	Phases      []Phase
	// Verification is the task's own. Its globs and setup apply to every step, and
	// its commands join the last step's, so that they judge the final content.
	Verification Verification
	// Policy is its repository's, as of the commit that it began from or last synced with, or nil.
	Policy *Policy
	// Notes outlive any conversation. They are in the order of their making.
	Notes []Note
	// After holds the tasks that must deliver before this one starts.
	After []Dependency

	// PhaseID and StepID are the position. It stays on the last step at the end.
	PhaseID string
	StepID  string
	// Work is the state of that step.
	Work Work

	// Workdir is the existing repository that the task works in, or empty if
	// it has one of its own.
	Workdir string
	// BaseBranch, if set, makes it a branch task: one that has a work tree of its own
	// in that repository, and whose result lands on this branch.
	BaseBranch string
	// Landing says how far that has come.
	Landing Landing
	// Branch is where the next commit goes.
	Branch string
	// Holder is the machine that has the work tree, in a pool that several
	// share. It is empty while a pause leaves the task free for any of them.
	Holder string
	// Published is the latest work that other machines can get.
	Published repo.Parcel

	// Requests wait for a person.
	Requests []Request
	// Decisions and Closures are the task's record, oldest first.
	Decisions []Decision
	Closures  []Closure
	// Pause says why the task is paused. It is nil if it is not.
	Pause *Pause

	// ArtifactsSummary and Artifacts describe what the latest steps produced.
	ArtifactsSummary string
	Artifacts        []Artifact
	// Related holds the ids of tasks to draw on.
	Related []string
	// Rules lies over the pool's global rules.
	Rules []rules.Override

	meta       metadata
	executions []string // the ids of all pauses
}

// Work is all the state that belongs to one step. It starts fresh on the next.
type Work struct {
	// Base is the commit that the step began from. Protection, diffs and
	// reviews compare against it, so commits within the step hide nothing.
	// After a sync it is git's own merge of that commit with the base branch.
	Base string `json:"base,omitempty"`
	// Proof is the last run of the step's checks, passed or not.
	Proof      *check.Proof      `json:"proof,omitempty"`
	Method     methodology.State `json:"method,omitzero"`
	Plan       *plan.Plan        `json:"plan,omitempty"`
	Review     *Review           `json:"review,omitempty"`
	Submission *Submission       `json:"submission,omitempty"`
	// Feedback is the latest request that a person turned down in this step.
	Feedback *Decision `json:"feedback,omitempty"`
}

// A Submission is an agent's word that it has done a whole step. It proves
// nothing: it only tells a driver that starts again not to repeat the work. A
// person's feedback or choice, or a review that asks for changes, withdraws it.
type Submission struct {
	Summary string `json:"summary,omitempty"`
	// CommitMessage, if set, replaces the default for the step's commit.
	CommitMessage string `json:"commit_message,omitempty"`
	// NoChangeReason is the agent's reason for having changed nothing. It goes on record as a doubt.
	NoChangeReason string    `json:"why_unchanged,omitempty"`
	At             time.Time `json:"at"`
}

// metadata is stored with a task, but is no concern of a reader.
type metadata struct {
	// FirstBranch receives the result of a task with its own repository.
	FirstBranch string `json:"first_branch,omitempty"`
	// Inherited counts the steps that were over before Longhaul saw the task.
	Inherited int `json:"inherited_steps,omitempty"`
	// Asked counts the protect and amend requests, which take their ids from it.
	Asked int `json:"asked,omitempty"`
	// Visit counts the times that the task has been reopened.
	Visit int `json:"visit,omitempty"`
	// Delivered counts the closures that have landed.
	Delivered int `json:"delivered,omitempty"`
	// Taken holds the commits of the base that the other closures build on.
	Taken []string  `json:"taken,omitempty"`
	Sync  syncState `json:"sync,omitzero"`
	// Signers are the pool's. SignedFor counts the closures whose result a signer has approved.
	Signers   []string `json:"signers,omitempty"`
	SignedFor int      `json:"signed_for,omitempty"`
	// Noted counts the notes that were ever made, which take their ids from it.
	Noted int `json:"noted,omitempty"`
	// Added holds the ids of the steps that amendments have added.
	Added      []string    `json:"added_steps,omitempty"`
	ByProducts []byProduct `json:"by_products,omitempty"`
	Approvals  approvals   `json:"guard,omitzero"`
	Amendment  []Phase     `json:"amendment,omitempty"`
	// AmendedChecks and AmendedDescription wait with Amendment, if it changes them.
	AmendedChecks      *Verification   `json:"amended_verification,omitempty"`
	AmendedDescription string          `json:"amended_description,omitempty"`
	Closing            *pendingClosure `json:"closing,omitempty"`
	Totals             tally.Totals    `json:"totals,omitempty"`
	// LastHolder is the machine that let go of the task, until one takes it.
	LastHolder string `json:"last_holder,omitempty"`
	// Upstream is set for a branch task whose work travels through its project's remote.
	Upstream repo.Upstream `json:"upstream,omitzero"`
	unattended
}

// unattended is what drivers and workers keep with a task.
type unattended struct {
	// Unstarted is set until the task has taken up its base as that is once its dependencies have delivered.
	Unstarted bool `json:"unstarted,omitempty"`
	// Awaited is the dependency that the store was last told of.
	Awaited string `json:"awaited,omitempty"`
	// Worker is set once a worker has taken the task, and Yielded while any other may.
	Worker  bool `json:"worker,omitempty"`
	Yielded bool `json:"yielded,omitempty"`
	// Edited is set if a worker found that someone had changed files, other than ChangedBySetup.
	Edited         bool     `json:"edited,omitempty"`
	ChangedBySetup []string `json:"changed_by_setup,omitempty"`
	Stop           *stop    `json:"stop,omitempty"`
	// Announced names the completion or the pause that a driver has last told of.
	Announced string `json:"announced,omitempty"`
	// Calls counts the calls of agents, which take their numbers from it.
	Calls     int   `json:"calls,omitempty"`
	OpenCalls []int `json:"open_calls,omitempty"`
}

// approvals holds what people have been asked, have allowed and must be told in the current step.
type approvals struct {
	// IgnoreRules is [Repo.IgnoreRules] as it was when the step began.
	IgnoreRules string `json:"ignore_rules,omitempty"`
	// IgnoreRulesOf holds that for each other machine that the step has been on.
	IgnoreRulesOf map[string]string `json:"ignore_rules_of,omitempty"`
	// Runs counts the latest runs of the checks, by content.
	Runs []runCount `json:"runs,omitempty"`
	// RanSinceAsked is set if the checks have run since the gate was last asked.
	RanSinceAsked bool `json:"ran_since_asked,omitempty"`
	// Refusals holds the latest requests that a person has turned down.
	Refusals []refusedRequest `json:"refusals,omitempty"`
	// Allowed holds protected files in the state that was approved.
	Allowed []repo.File `json:"allowed,omitempty"`
	// Approval is the gate's, given while the task was paused or from another machine.
	Approval *Decision `json:"approval,omitempty"`
	// ProtectTree is the content when the request ProtectID was asked. An earlier
	// release may have asked another since, and left both as they were.
	ProtectTree string `json:"protect_tree,omitempty"`
	ProtectID   string `json:"protect_id,omitempty"`
	// OptionsAt is when a brainstorm's options were put to a person.
	OptionsAt time.Time `json:"options_at,omitzero"`
	// CommitText is what the advance that asked the gate wanted in the commit.
	CommitText commitText `json:"note,omitzero"`
}

// Phase returns the current phase, or the zero Phase if the position is invalid.
func (t Task) Phase() Phase {
	for _, phase := range t.Phases {
		if phase.ID == t.PhaseID {
			return phase
		}
	}
	return Phase{}
}

// Step returns the current step, or the zero Step if the position is invalid.
// It includes the gate that signers give a last step.
func (t Task) Step() Step {
	for _, step := range t.Phase().Steps {
		if step.ID == t.StepID {
			return t.withFinalGate(step)
		}
	}
	return Step{}
}

// Metrics returns the figures for the current step, its phase or the whole task.
func (t Task) Metrics(scope metrics.Scope) metrics.Report {
	return t.meta.Totals.Report(scope, t.key())
}

func (t Task) key() tally.Key { return tally.Key{PhaseID: t.PhaseID, StepID: t.StepID} }

// position returns the index of the current step among steps, or -1.
func (t Task) position(steps []spec.PhaseStep) int {
	return slices.IndexFunc(steps, func(s spec.PhaseStep) bool { return s.PhaseID == t.PhaseID && s.ID == t.StepID })
}

// Fault returns why the stored phases or position cannot be worked on, or nil.
// Only a file written by SagTask or by hand can have one; [Service.Amend] repairs it.
func (t Task) Fault() error {
	if err := asInvalid(spec.ValidatePhases(t.Phases)); err != nil {
		return err
	}
	if t.Step().ID == "" {
		return invalidf("current_step_id: there is no step %q in phase %q", t.StepID, t.PhaseID)
	}
	return nil
}

// checkUnfinished refuses a task that has ended.
func (t Task) checkUnfinished() error {
	switch t.Status {
	case Completed:
		if t.awaitsLanding() {
			return Errorf(ErrConflict, "task %s is %s and cannot change; landing it merges its base, and for further work a person can reopen it", t.ID, t.Status)
		}
		return Errorf(ErrConflict, "task %s is %s and cannot change; create a new task for further work, or have a person reopen it", t.ID, t.Status)
	case Cancelled:
		return Errorf(ErrConflict, "task %s is %s and cannot change; create a new task for further work", t.ID, t.Status)
	default:
		return nil
	}
}

// checkActive refuses a task that is not active.
func (t Task) checkActive() error {
	switch t.Status {
	case Active:
		return nil
	case Paused:
		return Errorf(ErrBlocked, "task %s is paused; resume it first", t.ID).then(ActionResume)
	case Completed, Cancelled:
		return t.checkUnfinished()
	default:
		return Errorf(ErrCorrupt, "task %s has the unknown status %q; set it to active in its state file, or cancel the task", t.ID, t.Status)
	}
}

// checkValid refuses a task with a [Task.Fault].
func (t Task) checkValid() error {
	if fault := t.Fault(); fault != nil {
		return Errorf(ErrInvalid, "task %s is stored with invalid phases (%w); repair them with amend", t.ID, fault).then(ActionAmend)
	}
	return nil
}

// checkWorkable refuses a task on whose current step no work can be done.
func (t Task) checkWorkable() error {
	if err := t.checkActive(); err != nil {
		return err
	}
	return cmp.Or(t.checkValid(), t.checkNotWaiting())
}

// checkAtStep refuses a call that was meant for a step which is over.
func (t Task) checkAtStep(from string) error {
	if t.StepID == from {
		return nil
	}
	for _, s := range spec.Flatten(t.Phases) {
		if s.ID == from {
			return Errorf(ErrConflict, "task %s is at step %s, not %s, so this call had no effect", t.ID, t.StepID, from).then(ActionStatus)
		}
	}
	return invalidf("from_step: task %s has no step %q; it is at step %s", t.ID, from, t.StepID).then(ActionStatus)
}

// checkAtVisit refuses the result of work on a step that has since ended, or been begun again.
func (t Task) checkAtVisit(stepID string, visit int) error {
	if t.meta.Visit != visit {
		return Errorf(ErrConflict, "task %s was reopened meanwhile, so this call had no effect", t.ID).then(ActionStatus)
	}
	return cmp.Or(t.checkUnfinished(), t.checkAtStep(stepID))
}

// enter moves to a step and gives it fresh state.
func (t Task) enter(s spec.PhaseStep, base, ignoreRules string) Task {
	t.PhaseID, t.StepID = s.PhaseID, s.ID
	t.Work = Work{Base: base}
	t.meta.Approvals = approvals{IgnoreRules: ignoreRules}
	return t.withdraw(RequestGate).withdraw(RequestProtect)
}

// with returns s and v in a new slice, so that the task which holds s stays as it was.
func with[T any](s []T, v ...T) []T { return append(slices.Clip(s), v...) }

// without returns the elements of s that do not match, in a new slice.
func without[T any](s []T, match func(T) bool) []T {
	if !slices.ContainsFunc(s, match) {
		return s
	}
	return slices.DeleteFunc(slices.Clone(s), match)
}
