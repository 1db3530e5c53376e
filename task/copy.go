package task

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/longhaul/longhaul/internal/format/sagfile"
)

// Copy stores one task of src in dst, with its events, and reads it back to
// check it. What SagTask keeps in side files becomes part of the document; any
// other document is copied byte for byte. Repositories are not touched.
//
// It never overwrites. Copying the same task again does nothing, and if dst has
// another with that id the error matches [ErrExists].
func Copy(ctx context.Context, dst, src Store, id string) error {
	u, err := export(ctx, src, id)
	if err != nil {
		return refusal(err)
	}
	_, err = dst.Save(ctx, u)
	wasThere := errors.Is(err, ErrConflict)
	if err != nil && !wasThere {
		return refusal(err)
	}
	record, err := dst.Load(ctx, id)
	if err != nil {
		return refusal(err)
	}
	events, err := allEvents(ctx, dst, id)
	switch same := bytes.Equal(record.Doc, u.Doc) && slices.EqualFunc(events, u.Events, bytes.Equal); {
	case err != nil || same:
		return refusal(err)
	case wasThere:
		return Errorf(ErrExists, "the other store has a task %s that differs from this one, and it is left as it is; that is as it should be if it has been worked on there since an earlier copy", id)
	}
	return Errorf(ErrCorrupt, "the copy of task %s does not read back as it was written", id)
}

// export returns the update that creates a task in a store without side files.
func export(ctx context.Context, src Store, id string) (u Update, err error) {
	c := &call{Service: &Service{store: src}, id: id}
	if err := c.load(ctx); err != nil {
		return u, err
	}
	u = Update{Summary: c.task.Summary(), Doc: c.raw}
	if c.tookSideFiles {
		if err := c.recount(ctx); err != nil {
			return u, err
		}
		if u.Doc, err = sagfile.EncodeState(c.raw, c.file, c.task.stateFile()); err != nil {
			return u, err
		}
	}
	u.Events, err = allEvents(ctx, src, id)
	return u, err
}

func allEvents(ctx context.Context, store Store, id string) (events [][]byte, err error) {
	for event, err := range store.Events(ctx, id) {
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}
