//nolint:revive // temporary
package task

import (
	"github.com/longhaul/longhaul/task/check"
	"github.com/longhaul/longhaul/task/plan"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/store"
)

type CheckResult = check.Result

var SubtaskStatuses = plan.SubtaskStatuses

type Purpose = check.Purpose

const ForCheck = check.ForCheck
const ForSetup = check.ForSetup
const ForHook = check.ForHook

type Proof = check.Proof
type Head = repo.Head
type Commit = repo.Commit
type Draft = repo.Draft
type SyncDraft = repo.SyncDraft
type File = repo.File
type Screen = repo.FileFilter
type Content = repo.Content
type Snapshot = repo.Snapshot
type ChangeKind = repo.ChangeKind

const Added = repo.Added
const Modified = repo.Modified
const Deleted = repo.Deleted

type Change = repo.Change
type Preview = repo.Preview
type Location = repo.Location
type BranchRepo = repo.BranchRepo
type Presence = repo.WorkPresence

const WorkPresent = repo.WorkPresent
const WorkEdited = repo.WorkEdited
const WorkUnclear = repo.WorkUnclear
const WorkAbsent = repo.WorkAbsent

type Survey = repo.SyncState
type PullRequest = repo.PullRequest
type PullRequestState = repo.PullRequestState

const PullRequestOpen = repo.PullRequestOpen
const PullRequestMerged = repo.PullRequestMerged
const PullRequestClosed = repo.PullRequestClosed

type Publication = repo.Publication
type Upstream = repo.Upstream
type Parcel = repo.PackedWork
type Trash = repo.Trash
type Removal = repo.Removal
type EventSeeker = store.EventSeeker
type ProfileLister = store.ProfileLister
type SideFileReader = store.SideFileReader
type SideFile = store.SideFile
type Queue = store.Queue
type Lane = store.Lane

const LaneWork = store.LaneWork
const LaneLand = store.LaneLand
const LaneBudget = store.LaneBudget
const LaneWatch = store.LaneWatch

type QueueEntry = store.QueueEntry
type QueueQuery = store.QueueQuery
type Plan = plan.Plan
type Claim = plan.Claim
