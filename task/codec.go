package task

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/task/internal/tally"
	"github.com/longhaul/longhaul/task/store"
)

// A codec turns tasks into what a [Store] keeps, and back. Only the codec knows
// the stored format, and that SagTask may have written to the pool.
type codec struct{ store Store }

// A document is a task together with the bytes that it was read from.
type document struct {
	task     Task
	file     stateFile
	raw      []byte
	revision Revision
	// sideFiles is nil for a task that is not stored yet, and in a store that keeps none.
	sideFiles store.SideFileReader
	// uncounted is set while the totals may lack events that SagTask logged.
	uncounted bool
	// hasSideFiles is set if the task holds more than raw does.
	hasSideFiles bool
	// sealHolds is set if the definition is known to be the one that was sealed.
	sealHolds bool
	// editWarnings and editEvents tell of what was made of an edit from outside. The events are logged with the next update.
	editWarnings []string
	editEvents   []Event
}

// load reads a task. It returns known, without decoding, if that is still the latest.
func (c codec) load(ctx context.Context, id string, known document) (_ document, warnings []string, err error) {
	record, err := c.store.Load(ctx, id)
	if errors.Is(err, ErrNotFound) {
		return document{}, nil, errNoTask(id)
	}
	if err != nil {
		return document{}, nil, err
	}
	if record.Revision == known.revision && known.raw != nil {
		return known, record.Warnings, nil
	}
	doc, err := decode(id, record)
	if err != nil {
		return document{}, record.Warnings, err
	}
	warnings = doc.readSideFiles(ctx)
	return doc, slices.Concat(record.Warnings, doc.editWarnings, warnings), nil
}

func errNoTask(id string) error {
	return Errorf(ErrNotFound, "there is no task %s", id).then(ActionList)
}

// readSideFiles adds the plan and the pause that SagTask keeps outside the state.
func (d *document) readSideFiles(ctx context.Context) (warnings []string) {
	t := &d.task
	if d.planOutdated() && ident.Part(t.StepID) {
		name := sagfile.PlanName(t.StepID)
		if plan, err := sagfile.Decode[sagfile.Plan](d.sideFile(ctx, name)); err == nil {
			*t, d.hasSideFiles = t.adoptPlan(plan), true
		} else {
			warnings = append(warnings, "the plan in "+name+" is missing or cannot be read, so it is left out")
		}
	}
	if n := len(t.executions); t.Status == Paused && t.Pause == nil && n > 0 && ident.Part(t.executions[n-1]) {
		pause := Pause{ExecutionID: t.executions[n-1]}
		if snapshot, err := sagfile.Decode[sagfile.Snapshot](d.sideFile(ctx, sagfile.SnapshotName(pause.ExecutionID))); err == nil {
			pause.Reason, pause.At = string(snapshot.Reason), snapshot.PausedAt.Time
		}
		t.Pause, d.hasSideFiles = &pause, true
	}
	return warnings
}

// sideFile returns nil for a file that cannot be had.
func (d document) sideFile(ctx context.Context, name string) []byte {
	if d.sideFiles == nil {
		return nil
	}
	data, _ := d.sideFiles.SideFile(ctx, d.task.ID, name)
	return data
}

// updateTotals brings a task's metrics up to date with a log that SagTask has written to.
func (c codec) updateTotals(ctx context.Context, doc *document) error {
	if !doc.uncounted {
		return nil
	}
	totals, err := tally.Recount(c.store.Events(ctx, doc.task.ID))
	if err != nil {
		return err
	}
	doc.task.meta.Totals, doc.uncounted = totals, false
	if plan := doc.task.Work.Plan; plan != nil {
		doc.task = doc.task.withPlan(*plan)
	}
	return nil
}

// storeUpdate returns an [Update] of doc, with all that a store indexes about the task.
func (t Task) storeUpdate(doc []byte) Update {
	return Update{Summary: t.Summary(), Entry: t.queueEntry(), Doc: doc}
}

// UpdateOf returns the [Update] that would create a task from its stored document. A [Store] uses it to rebuild an index.
func UpdateOf(id string, doc []byte) (Update, error) {
	d, err := decode(id, Record{Doc: doc})
	if err != nil {
		return Update{}, err
	}
	return d.task.storeUpdate(doc), nil
}

// save replaces old with t, and logs events.
func (c codec) save(ctx context.Context, old document, t Task, events []Event) (_ document, err error) {
	file := t.stateFile()
	file.Longhaul.Seal, file.Longhaul.Serial = reseal(old, t), cmp.Or(old.file.Longhaul, &extension{}).Serial+1
	u := t.storeUpdate(nil)
	u.Revision = old.revision
	u.Doc, err = sagfile.EncodeState(old.raw, old.file, file)
	if err != nil {
		return document{}, err
	}
	for _, e := range events {
		line, err := sagfile.Marshal(e)
		if err != nil {
			return document{}, err
		}
		u.Events = append(u.Events, line)
	}
	u.SideFiles, err = old.changedSideFiles(ctx, t)
	if err != nil {
		return document{}, err
	}
	revision, err := c.store.Save(ctx, u)
	file.HandPhase = old.file.HandPhase
	return document{task: t, file: file, raw: u.Doc, revision: revision, sideFiles: old.sideFiles, sealHolds: true}, err
}

// changedSideFiles returns the readable copies that change when the document's task becomes t.
func (d document) changedSideFiles(ctx context.Context, t Task) (files []store.SideFile, err error) {
	if d.sideFiles == nil {
		return nil, nil
	}
	old := d.task
	if t.Work.Plan != nil && (t.Work.Plan != old.Work.Plan || t.StepID != old.StepID) {
		name := sagfile.PlanName(t.StepID)
		data, err := sagfile.Encode(d.sideFile(ctx, name), t.planFile())
		if err != nil {
			return nil, err
		}
		files = append(files, store.SideFile{Name: name, Data: data})
	}
	// SagTask resumes at the snapshot's position, so it follows every change.
	if pause := cmp.Or(t.Pause, old.Pause); pause != nil && ident.Part(pause.ExecutionID) {
		name := sagfile.SnapshotName(pause.ExecutionID)
		data, err := sagfile.Encode(d.sideFile(ctx, name), t.snapshotFile(*pause, t.UpdatedAt))
		if err != nil {
			return nil, err
		}
		files = append(files, store.SideFile{Name: name, Data: data})
	}
	return files, nil
}

// decodeEvent reads a line of the log. It reports false for one that is no
// event, such as one that SagTask left unfinished.
func decodeEvent(line []byte) (Event, bool) {
	var stored struct {
		Event
		At sagfile.Time `json:"ts"`
	}
	_ = json.Unmarshal(line, &stored) // a value of another type is left out, and the rest is still read
	stored.Event.At = stored.At.Time
	return stored.Event, stored.Kind != ""
}
