package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A CreateRequest defines a task.
type CreateRequest struct {
	// ID is up to 64 ASCII letters, digits, - and _, starting with a letter or digit.
	ID          string
	Name        string
	Description string
	Phases      []Phase
	// Workdir, if set, is an existing repository to work in, instead of a new
	// one. The [Workspace] must allow it, and it must have no uncommitted
	// changes and no other unfinished task. Commits go to its current branch.
	Workdir string
}

// Create makes a task and selects it as the caller's active one. It never
// overwrites: if the id is taken the error matches [ErrExists].
func (s *Service) Create(ctx context.Context, req CreateRequest) (Result, error) {
	c := &call{Service: s, id: req.ID}
	err := c.create(ctx, req)
	return c.finish(ctx), refusal(err)
}

func (c *call) create(ctx context.Context, req CreateRequest) (err error) {
	err = cmp.Or(checkTaskID("sag_task_id", req.ID), checkRequired("name", req.Name, maxName), checkText("description", req.Description, maxText))
	if err != nil {
		return err
	}
	if req.Workdir != "" {
		if req.Workdir, err = c.workspace.Admit(ctx, req.Workdir); err != nil {
			return err
		}
	}
	c.repo = c.repoFor(req.ID, req.Workdir)
	if err := checkNewPhases(req.Phases, nil, c.repo.Dir()); err != nil {
		return err
	}
	if err := c.saveNew(ctx, req); err != nil {
		return err
	}
	c.warnings = append(c.warnings, unmeetable(req.Phases)...)
	if err := c.selectTask(ctx, c.task); err != nil {
		c.warnf("task %s is created, but is not the active task: %v", req.ID, err)
	}
	c.push(ctx, "task "+req.ID+" is created", c.task.Branch)
	return nil
}

func (c *call) saveNew(ctx context.Context, req CreateRequest) error {
	// The lock also keeps two new tasks out of one workdir.
	unlock, err := c.repo.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	taken := Errorf(ErrExists, "sag_task_id: task %s already exists; choose another id, or select it with resume", req.ID).then(ActionResume)
	if exists, err := c.exists(ctx, req.ID); err != nil {
		return err
	} else if exists {
		return taken
	}
	if req.Workdir == "" {
		err = c.repo.Init(ctx)
	} else {
		err = c.checkVacant(ctx, req.Workdir)
	}
	if err != nil {
		return err
	}
	anchor, err := c.anchorAtHead(ctx)
	if err != nil {
		return err
	}
	now := c.now()
	t, events := newTask(req, c.opts.Machine, now)
	if t = anchor(t); req.Workdir == "" && c.carrier() != nil {
		if t.Published, err = c.publish(ctx, t); err != nil {
			return fmt.Errorf("task %s is not created: %w", req.ID, err)
		}
	}
	if err = c.save(ctx, t, events, now); errors.Is(err, ErrConflict) {
		return taken
	}
	return err
}

// checkVacant refuses a workdir where a new task would commit someone else's work.
func (c *call) checkVacant(ctx context.Context, workdir string) error {
	tasks, err := c.store.List(ctx)
	if err != nil {
		return err
	}
	for _, other := range tasks {
		if other.Workdir == workdir && cmp.Or(other.Holder, c.opts.Machine) == c.opts.Machine && !other.Status.Finished() {
			return Errorf(ErrConflict, "workdir: task %s is still working in %s; finish it, or have a person cancel it", other.ID, workdir).then(ActionResume)
		}
	}
	v, err := c.preview(ctx)
	switch {
	case errors.Is(err, ErrNotFound):
		return invalidf("workdir: %s has no commit yet; make one first", workdir)
	case err != nil:
		return err
	case v.head.Branch == "":
		return invalidf("workdir: HEAD is detached in %s; check out a branch first", workdir)
	case len(v.surprises) > 0:
		return Errorf(ErrConflict, "workdir: %s differs from its last commit: %s", workdir, strings.Join(v.surprises, "; and "))
	case len(v.changes) > 0:
		return Errorf(ErrConflict, "workdir: %s has uncommitted changes (%s); commit, stash or ignore them first", workdir, text.List(paths(v.changes), 5))
	}
	return nil
}
