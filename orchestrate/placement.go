package orchestrate

import (
	"context"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// wantsSync reports whether a branch task is at its last step, with no pass or question that a
// sync would outdate. After a failure it is worth one, since the base may have mended the cause.
func wantsSync(t task.Task) bool {
	steps := t.Steps()
	failed := t.Work.Proof != nil && t.Work.Proof.Failure() != nil
	begun := !failed && (t.Work.Submission != nil || t.Work.Proof != nil) || len(t.Requests) > 0 || t.Work.Plan.Count(task.SubtaskInProgress) > 0
	return t.BaseBranch != "" && steps[len(steps)-1].State == task.StepCurrent && !begun
}

func canLand(t task.Task) bool { return t.BaseBranch != "" }

func (s *shift) turnToLand(t task.Task) chan struct{} {
	turn, _ := s.landings.LoadOrStore([2]string{t.Workdir, t.BaseBranch}, make(chan struct{}, 1))
	return turn.(chan struct{})
}

// sync only reports a failure. Conflicts then block the step, and without the base the work can go on.
func (r *run) sync(ctx context.Context) {
	res, err := r.tasks.Sync(ctx, r.taskID)
	r.warn("", res.Warnings)
	switch {
	case len(res.Conflicts) > 0:
		r.progressf("", "merged %s, with conflicts in %s", res.Task.BaseBranch, text.List(res.Conflicts, 5))
	case err != nil:
		r.warn("", []string{"the base is not merged: " + err.Error()})
	case res.Commits > 0:
		r.progressf("", "merged %s of %s", text.Count(res.Commits, "commit"), res.Task.BaseBranch)
		if res.Task.Work.Proof != nil { // no agent is to be sent after a failure that may be gone
			_, _ = r.verify(ctx) // what stops it will stop the next job too, and be reported there
		}
	}
}

// withoutSynced returns what a review of so many steps compares with, in place of the commit
// that they began from. Otherwise it would show what syncs have brought as the task's.
func withoutSynced(t task.Task, steps int, from string) string {
	if t.BaseBranch != "" && steps > 1 {
		return t.Origin()
	}
	return from
}
