//nolint:revive // temporary
package task

import (
	"context"

	"github.com/longhaul/longhaul/task/repo"
)

func Trace(ctx context.Context, checkout Repo, byProducts []repo.File, run func()) (repo.Effects, error) {
	return repo.TrackEffects(ctx, checkout, byProducts, func(repo.Snapshot) { run() })
}

// ClaimOptions says how a subtask will be worked on.
type ClaimOptions struct {
	// InWorktree sets [Subtask.InWorktree], so that only FinishMerge makes it done.
	InWorktree bool
	// Driver says that the caller is the task's only driver, so it may take over an earlier driver's claims at once.
	Driver bool
}

// Claim is [Service.Claim] for a worktree or a driver.
func (co Coordinator) Claim(ctx context.Context, req ClaimRequest, how ClaimOptions) (SubtaskResult, error) {
	return co.tasks.claim(ctx, req, how)
}
