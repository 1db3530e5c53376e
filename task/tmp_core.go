//nolint:revive // temporary
package task

import (
	"context"

	"github.com/longhaul/longhaul/task/metrics"
	"github.com/longhaul/longhaul/task/store"
)

type InboxItem = Need
type Backlog = Runs

func (s *Service) List(ctx context.Context) ([]Summary, error) { return s.summaries(ctx) }

func (s *Service) claim(ctx context.Context, req ClaimRequest, how ClaimOptions) (SubtaskResult, error) {
	req.InWorktree, req.Driver = how.InWorktree, how.Driver
	return s.Claim(ctx, req)
}

func Copy(ctx context.Context, dst, src Store, id string) error { return copyTask(ctx, dst, src, id) }

func QueueEntryOf(id string, doc []byte) (store.QueueEntry, error) {
	u, err := UpdateOf(id, doc)
	return u.Entry, err
}

func (co Coordinator) Backlog() *Runs { return co.tasks.Runs() }

func (co Coordinator) BeginCall(ctx context.Context, taskID, subtaskID, job string) (Event, error) {
	return co.tasks.Runs().BeginCall(ctx, taskID, subtaskID, job)
}

func (co Coordinator) EndCall(ctx context.Context, begun Event, took metrics.Usage, failure string) (Result, error) {
	return co.tasks.Runs().EndCall(ctx, begun, took, failure)
}

func (co Coordinator) EndLostCalls(ctx context.Context, t Task) error {
	return co.tasks.Runs().EndLostCalls(ctx, t)
}

func (co Coordinator) AppendTranscript(ctx context.Context, begun Event, offset int64, data []byte) error {
	return co.tasks.Runs().AppendTranscript(ctx, begun, offset, data)
}

func (co Coordinator) Stop(ctx context.Context, taskID string, kind NeedKind, reason string) (bool, error) {
	return co.tasks.Runs().Stop(ctx, taskID, kind, reason)
}

func (co Coordinator) Announce(ctx context.Context, taskID string) (bool, error) {
	return co.tasks.Runs().Announce(ctx, taskID)
}

func (co Coordinator) Remind(ctx context.Context, taskID string) (*Need, error) {
	return co.tasks.Runs().Remind(ctx, taskID)
}

func (co Coordinator) Take(ctx context.Context, taskID, silent string) (Result, bool, error) {
	return co.tasks.Runs().Take(ctx, taskID, silent)
}

func (co Coordinator) Yield(ctx context.Context, taskID string) (Result, error) {
	return co.tasks.Runs().Yield(ctx, taskID)
}
