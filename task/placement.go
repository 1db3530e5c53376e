package task

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A placement is where a task's work is. All that differs between the kinds of
// placement is behind this interface, so no other code asks which one a task has.
type placement interface {
	// repo returns the task's repository.
	repo(Workspace) Repo
	// admit refuses a place that the host does not allow, and returns it in canonical form.
	admit(context.Context, Workspace) (placement, error)
	// setUp readies the place for a new task. The caller holds the lock.
	setUp(context.Context, *call) error
	// workdir is [Task.Workdir], and so the project that the task belongs to, if any.
	workdir() string

	// managed reports whether the repository is Longhaul's: one that it may
	// create, push, and move to another machine.
	managed() bool
	// branchAfter returns the branch that t should be on once its current step has closed.
	branchAfter(t Task) string
	// checkBranch refuses a branch name that makes no sense in this place.
	checkBranch(t Task, name string) error
}

func placementOf(taskID, workdir string) placement {
	if workdir == "" {
		return ownRepository{taskID}
	}
	return inPlace{workdir}
}

func (t Task) placement() placement { return placementOf(t.ID, t.Workdir) }

// projects returns the work tree that the task belongs to, if there is one.
func (t Task) projects() []string {
	if t.Workdir == "" {
		return nil
	}
	return []string{t.Workdir}
}

// isOutside reports whether the task belongs to a project that is none of workTrees.
func (t Task) isOutside(workTrees []string) bool {
	return t.Workdir != "" && !slices.Contains(workTrees, t.Workdir)
}

// ownRepository is a repository in the pool, with a branch for each step.
type ownRepository struct{ taskID string }

func (p ownRepository) repo(w Workspace) Repo { return w.Own(p.taskID) }

func (p ownRepository) admit(context.Context, Workspace) (placement, error) { return p, nil }

func (ownRepository) setUp(ctx context.Context, c *call) error { return c.repo.Init(ctx) }

func (ownRepository) workdir() string { return "" }

func (ownRepository) managed() bool { return true }

func (ownRepository) branchAfter(t Task) string {
	if next, more := t.next(); more {
		return next.branch()
	}
	return cmp.Or(t.meta.FirstBranch, t.Branch)
}

func (ownRepository) checkBranch(Task, string) error { return nil }

// inPlace is someone's checkout, whose current branch gets every commit.
type inPlace struct{ dir string }

func (p inPlace) repo(w Workspace) Repo { return w.InPlace(p.dir) }

func (p inPlace) admit(ctx context.Context, w Workspace) (placement, error) {
	dir, err := w.Admit(ctx, p.dir)
	return inPlace{dir}, err
}

// setUp refuses a checkout in which a new task would commit someone else's work.
func (p inPlace) setUp(ctx context.Context, c *call) error {
	tasks, err := c.store.List(ctx)
	if err != nil {
		return err
	}
	for _, other := range tasks {
		if other.Workdir == p.dir && c.owner.couldHold(other) && !other.Status.Finished() {
			return Errorf(ErrConflict, "workdir: task %s is still working in %s; finish it, or have a person cancel it", other.ID, p.dir).then(ActionResume)
		}
	}
	seen, err := c.preview(ctx)
	switch {
	case errors.Is(err, ErrNotFound):
		return invalidf("workdir: %s has no commit yet; make one first", p.dir)
	case err != nil:
		return err
	case seen.head.Branch == "":
		return invalidf("workdir: HEAD is detached in %s; check out a branch first", p.dir)
	case len(seen.surprises) > 0:
		return Errorf(ErrConflict, "workdir: %s differs from its last commit: %s", p.dir, strings.Join(seen.surprises, "; and "))
	case len(seen.changes) > 0:
		return Errorf(ErrConflict, "workdir: %s has uncommitted changes (%s); commit, stash or ignore them first", p.dir, text.List(paths(seen.changes), 5))
	}
	return nil
}

func (p inPlace) workdir() string { return p.dir }

func (inPlace) managed() bool { return false }

func (inPlace) branchAfter(t Task) string { return t.Branch }

func (inPlace) checkBranch(t Task, name string) error {
	if name == t.stepBranch() {
		return invalidf("branch_name: a task with a workdir has no step branches; give a name")
	}
	return nil
}
