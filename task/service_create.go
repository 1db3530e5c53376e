package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/longhaul/longhaul/task/spec"
)

// A CreateRequest defines a task.
type CreateRequest struct {
	// ID is up to 64 ASCII letters, digits, - and _, starting with a letter or digit.
	ID          string
	Name        string
	Description string
	Phases      []Phase
	// Verification is [Task.Verification].
	Verification Verification
	// Workdir, if set, is an existing repository to work in, instead of a new
	// one. The [Workspace] must allow it. Without a BaseBranch the task works in
	// place: there must be no uncommitted changes and no other task doing so, and
	// commits go to the current branch.
	Workdir string
	// BaseBranch, if set, is a branch of Workdir, such as main or origin/main. The
	// task gets a work tree of its own on the branch longhaul/<id>, and the checkout is
	// left alone. See [Service.Sync] and [Service.Land].
	BaseBranch string
	// After holds the ids of tasks that must be completed first, and have landed if they are
	// branch tasks. Until then this one refuses work. It starts from its base, or its
	// workdir's HEAD, as that is then.
	After []string
}

// Create makes a task and selects it as the caller's active one. It never
// overwrites: if the id is taken the error matches [ErrExists]. The task is bound
// by the [Policy] in the commit that it begins from, if there is one.
func (s *Service) Create(ctx context.Context, req CreateRequest) (Result, error) {
	c := s.newCall(req.ID)
	err := create(ctx, c, req)
	return c.finish(ctx), refusal(err)
}

func create(ctx context.Context, c *call, req CreateRequest) error {
	err := cmp.Or(checkTaskID("sag_task_id", req.ID), checkRequired("name", req.Name, maxName), checkText("description", req.Description, maxText))
	if err != nil {
		return err
	}
	place, err := placementOf(req.ID, req.Workdir, req.BaseBranch).admit(ctx, c.workspace)
	if err != nil {
		return err
	}
	req.Workdir = place.workdir()
	c.attach(ctx, place)
	if err := cmp.Or(asInvalid(spec.ValidateNewPhases(req.Phases, nil, c.repo.Dir())), asInvalid(spec.ValidateShared(req.Verification, c.repo.Dir()))); err != nil {
		return err
	}
	err = saveNewTask(ctx, c, req)
	warnIfPolicyUncommitted(ctx, c)
	if err != nil {
		return err
	}
	c.confineHooks() // only now is its policy known
	if err := readyWorkTree(ctx, c); err != nil {
		c.warnf("task %s is created, but %v; verify tries again", req.ID, err)
	}
	c.warnings = append(c.warnings, c.task.lint()...)
	warnOfUnmatchedGlobs(ctx, c)
	if err := c.selectTask(ctx, c.task); err != nil {
		c.warnf("task %s is created, but is not the active task: %v", req.ID, err)
	}
	c.push(ctx, "task "+req.ID+" is created", c.task.Branch)
	return nil
}

// readyWorkTree comes after the task is saved, so that a crash leaves nothing in a project that no task owns.
func readyWorkTree(ctx context.Context, c *call) error {
	if err := c.place.refresh(ctx, c); err != nil {
		return fmt.Errorf("its work tree could not be made: %w", err)
	}
	if c.task.meta.Unstarted {
		return nil
	}
	return c.requireSetUp(ctx)
}

func saveNewTask(ctx context.Context, c *call, req CreateRequest) error {
	// The lock also keeps two new tasks out of one workdir.
	unlock, err := c.repo.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	taken := Errorf(ErrExists, "sag_task_id: task %s already exists; choose another id, or select it with resume", req.ID).then(ActionResume)
	exists, err := c.exists(ctx, req.ID)
	if err != nil {
		return err
	}
	if exists {
		return taken
	}
	after, err := newDependencies(ctx, c, req.After)
	if err != nil {
		return err
	}
	waits := slices.ContainsFunc(after, func(d Dependency) bool { return d.State != DependencyDelivered })
	withBase, err := c.place.begin(ctx, c, waits)
	if err != nil {
		return err
	}
	now := c.now()
	t, events := newTask(req, c.opts.Machine, now)
	t.After, t.meta.Unstarted, t.meta.Signers = after, waits, c.opts.Signers
	t.meta.Awaited = t.awaited()
	t, err = c.owner.publishWorkTree(ctx, withBase(t))
	if err != nil {
		return fmt.Errorf("task %s is not created: %w", req.ID, err)
	}
	err = c.save(ctx, t, events, now)
	if errors.Is(err, ErrConflict) {
		return taken
	}
	if lost := t.lostDependency(); lost != nil {
		c.warnf("task %s is stuck: %s", t.ID, lost.Message)
	}
	return err
}
