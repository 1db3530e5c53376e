package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// one. The [Workspace] must allow it, and it must have no uncommitted
	// changes and no other unfinished task. Commits go to its current branch.
	Workdir string
}

// Create makes a task and selects it as the caller's active one. It never
// overwrites: if the id is taken the error matches [ErrExists]. The task is bound
// by the [Policy] in the commit that it begins from, if there is one.
func (s *Service) Create(ctx context.Context, req CreateRequest) (Result, error) {
	if err := s.checkInitialized(); err != nil {
		return Result{}, err
	}
	c := s.newCall(req.ID)
	err := create(ctx, c, req)
	return c.finish(ctx), refusal(err)
}

func create(ctx context.Context, c *call, req CreateRequest) error {
	err := cmp.Or(checkTaskID("sag_task_id", req.ID), checkRequired("name", req.Name, maxName), checkText("description", req.Description, maxText))
	if err != nil {
		return err
	}
	place, err := placementOf(req.ID, req.Workdir).admit(ctx, c.workspace)
	if err != nil {
		return err
	}
	req.Workdir = place.workdir()
	c.attach(ctx, place)
	if err := cmp.Or(checkNewPhases(req.Phases, nil, c.repo.Dir()), checkOwnVerification(req.Verification, c.repo.Dir())); err != nil {
		return err
	}
	err = saveNewTask(ctx, c, req)
	warnIfPolicyUncommitted(ctx, c)
	if err != nil {
		return err
	}
	c.warnings = append(c.warnings, c.task.lint()...)
	warnOfIdleGlobs(ctx, c)
	if err := c.selectTask(ctx, c.task); err != nil {
		c.warnf("task %s is created, but is not the active task: %v", req.ID, err)
	}
	c.push(ctx, "task "+req.ID+" is created", c.task.Branch)
	return nil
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
	if err := c.place.setUp(ctx, c); err != nil {
		return err
	}
	withBase, err := baseAtHead(ctx, c.repo)
	if err != nil {
		return err
	}
	now := c.now()
	t, events := newTask(req, c.opts.Machine, now)
	t = withBase(t)
	t.Policy, err = policyAt(ctx, c.repo, t.Work.Base)
	if err != nil {
		return err
	}
	t, err = c.owner.publishWorkTree(ctx, t)
	if err != nil {
		return fmt.Errorf("task %s is not created: %w", req.ID, err)
	}
	err = c.save(ctx, t, events, now)
	if errors.Is(err, ErrConflict) {
		return taken
	}
	return err
}
