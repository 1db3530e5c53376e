package task

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/task/internal/tally"
)

// A call is one use of a [Service] on one task: it loads, decides and saves.
type call struct {
	*Service
	document
	id        string
	repo      Repo
	locked    bool     // it holds the repository's lock
	fromAfar  bool     // it is a person's decision, which any machine may record
	hasFiles  bool     // no machine holds the task yet, and its repository is here
	landed    string   // the commit that it has landed in full
	committed []Change // by the step that it has closed
	warnings  []string
	events    []Event // saved, and not yet announced
}

func (c *call) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(c.warnings, warning) {
		c.warnings = append(c.warnings, warning)
	}
}

func (c *call) finish(ctx context.Context) Result {
	if c.opts.OnEvent != nil {
		for _, e := range c.events {
			c.opts.OnEvent(ctx, e)
		}
	}
	result := Result{Task: c.task, Warnings: c.warnings}
	if c.repo != nil {
		result.Dir, result.Away = c.repo.Dir(), c.task.ID != "" && c.away()
	}
	return result
}

// open finds the task that the call is about, and loads it.
func (c *call) open(ctx context.Context) (err error) {
	var sel selection
	if c.id == "" {
		if sel, err = c.selected(ctx); err != nil {
			return err
		}
		if sel.id == "" {
			return c.errNoneSelected()
		}
		c.id = sel.id
	}
	if err := checkTaskID("sag_task_id", c.id); err != nil {
		return err
	}
	if err := c.load(ctx); err != nil {
		return err
	}
	if err := sel.admit(c.task); err != nil {
		c.document = document{}
		return err
	}
	c.repo = c.repoFor(c.id, c.task.Workdir)
	c.findFiles(ctx)
	return nil
}

func (s *Service) repoFor(id, workdir string) Repo {
	if workdir != "" {
		return s.workspace.InPlace(workdir)
	}
	return s.workspace.Own(id)
}

func (c *call) load(ctx context.Context) error {
	record, err := c.store.Load(ctx, c.id)
	if errors.Is(err, ErrNotFound) {
		return Errorf(ErrNotFound, "there is no task %s", c.id).then(ActionList)
	}
	if err != nil {
		return err
	}
	c.warnings = append(c.warnings, record.Warnings...)
	if record.Revision == c.revision && c.raw != nil {
		return nil
	}
	doc, err := decode(c.id, record)
	if err != nil {
		return err
	}
	c.document = doc
	c.takeSideFiles(ctx)
	return nil
}

// takeSideFiles reads the plan and the pause that SagTask keeps outside the state.
func (c *call) takeSideFiles(ctx context.Context) {
	if c.planOutdated() && ident.Part(c.task.StepID) {
		name := sagfile.PlanName(c.task.StepID)
		if plan, err := sagfile.Decode[sagfile.Plan](c.sideFile(ctx, name)); err == nil {
			c.task, c.tookSideFiles = c.task.takePlan(plan), true
		} else {
			c.warnf("the plan in %s is missing or cannot be read, so it is left out", name)
		}
	}
	if n := len(c.task.executions); c.task.Status == Paused && c.task.Pause == nil && n > 0 && ident.Part(c.task.executions[n-1]) {
		pause := Pause{ExecutionID: c.task.executions[n-1]}
		if snapshot, err := sagfile.Decode[sagfile.Snapshot](c.sideFile(ctx, sagfile.SnapshotName(pause.ExecutionID))); err == nil {
			pause.Reason, pause.At = string(snapshot.Reason), snapshot.PausedAt.Time
		}
		c.task.Pause, c.tookSideFiles = &pause, true
	}
}

// sideFile returns nil for a file that cannot be had.
func (c *call) sideFile(ctx context.Context, name string) []byte {
	store, ok := c.store.(SideFileStore)
	if !ok {
		return nil
	}
	data, _ := store.SideFile(ctx, c.id, name)
	return data
}

// recount brings the totals up to date with a log that SagTask has written to.
func (c *call) recount(ctx context.Context) error {
	if !c.uncounted {
		return nil
	}
	totals, err := tally.Recount(c.store.Events(ctx, c.id))
	if err != nil {
		return err
	}
	c.task.books.Totals, c.uncounted = totals, false
	if plan := c.task.Work.Plan; plan != nil {
		c.task = c.task.withPlan(*plan)
	}
	return nil
}

// maxAttempts bounds a loop in which every failure is another caller's success.
const maxAttempts = 1000

// update applies next to the latest state of the task, again if another caller
// gets in first.
func (c *call) update(ctx context.Context, next transition) error {
	for range maxAttempts {
		if err := c.mayChange(); err != nil {
			return err
		}
		if err := c.recount(ctx); err != nil {
			return err
		}
		if !c.away() {
			c.task.Holder = c.opts.Machine // a task from a file pool has none yet
		}
		now := c.now()
		t, events, err := next(c.task, now)
		if err != nil {
			return err
		}
		if len(events) > 0 || !reflect.DeepEqual(t, c.task) {
			if err = c.save(ctx, t, events, now); !errors.Is(err, ErrConflict) {
				return err
			}
		}
		// Doing nothing is an answer too, and must hold for the latest state.
		seen := c.revision
		if err := c.load(ctx); err != nil {
			return err
		}
		if err == nil && c.revision == seen {
			return nil
		}
		if err := c.awaitClosing(ctx); err != nil {
			return err
		}
	}
	return Errorf(ErrConflict, "task %s keeps changing under this call; try again", c.id)
}

// quietly adapts a change that has no events to a transition.
func quietly(change func(Task) (Task, error)) transition {
	return func(t Task, _ time.Time) (Task, []Event, error) {
		t, err := change(t)
		return t, nil, err
	}
}

func (c *call) save(ctx context.Context, t Task, events []Event, now time.Time) error {
	t.UpdatedAt = now
	file := t.stateFile()
	u := Update{Summary: t.Summary(), Revision: c.revision}
	var err error
	if u.Doc, err = sagfile.EncodeState(c.raw, c.file, file); err != nil {
		return err
	}
	for _, e := range events {
		line, err := sagfile.Marshal(e)
		if err != nil {
			return err
		}
		u.Events = append(u.Events, line)
	}
	if u.SideFiles, err = c.sideFiles(ctx, t, now); err != nil {
		return err
	}
	revision, err := c.store.Save(ctx, u)
	if err != nil {
		return err
	}
	file.HandPhase = c.file.HandPhase
	c.document = document{task: t, file: file, raw: u.Doc, revision: revision}
	c.events = append(c.events, events...)
	return nil
}

// sideFiles returns the readable copies that change when the task becomes t.
func (c *call) sideFiles(ctx context.Context, t Task, now time.Time) ([]SideFile, error) {
	if _, wanted := c.store.(SideFileStore); !wanted {
		return nil, nil
	}
	var files []SideFile
	if t.Work.Plan != nil && (t.Work.Plan != c.task.Work.Plan || t.StepID != c.task.StepID) {
		name := sagfile.PlanName(t.StepID)
		data, err := sagfile.Encode(c.sideFile(ctx, name), t.planFile())
		if err != nil {
			return nil, err
		}
		files = append(files, SideFile{name, data})
	}
	// SagTask resumes at the snapshot's position, so it follows every change.
	pause := t.Pause
	if pause == nil {
		pause = c.task.Pause
	}
	if pause != nil && ident.Part(pause.ExecutionID) {
		name := sagfile.SnapshotName(pause.ExecutionID)
		data, err := sagfile.Encode(c.sideFile(ctx, name), t.snapshotFile(*pause, now))
		if err != nil {
			return nil, err
		}
		files = append(files, SideFile{name, data})
	}
	return files, nil
}
