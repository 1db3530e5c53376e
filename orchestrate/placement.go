package orchestrate

import (
	"context"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// wantsSync reports whether a branch task is at the start of its last step. Any
// later, a sync would outdate a proof or what a person has been asked about.
func wantsSync(t task.Task) bool {
	steps := t.Steps()
	begun := t.Work.Submission != nil || t.Work.Proof != nil || len(t.Requests) > 0 || t.Work.Plan.Count(task.SubtaskInProgress) > 0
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
