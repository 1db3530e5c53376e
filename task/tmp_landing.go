//nolint:revive // temporary
package task

import (
	"context"

	"github.com/longhaul/longhaul/task/repo"
)

type Footprint = repo.Effects

var trace = repo.TrackEffects

func Trace(ctx context.Context, checkout Repo, byProducts []repo.File, run func()) (repo.Effects, error) {
	return repo.TrackEffects(ctx, checkout, byProducts, func(repo.Snapshot) { run() })
}
