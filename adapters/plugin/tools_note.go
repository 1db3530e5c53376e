package plugin

import (
	"context"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

type noteInput struct {
	target
	Text   string `json:"text,omitempty" jsonschema:"A sentence or two"`
	Remove string `json:"remove,omitempty" jsonschema:"A note's id"`
}

type noteEntry struct {
	ID   string `json:"id"`
	Text string `json:"text"`
	By   string `json:"by,omitempty"`
}

type noteResult struct {
	about
	Notes []noteEntry `json:"notes"`
}

// note lists the notes if it is given nothing to change.
func note(ctx context.Context, x *exchange, in noteInput) (_ noteResult, err error) {
	if in.Text == "" && in.Remove == "" {
		err = x.track(x.tasks.Get(ctx, in.TaskID))
	} else {
		err = x.track(x.tasks.Note(ctx, task.NoteRequest{TaskID: in.TaskID, Text: in.Text, Remove: in.Remove}))
	}
	return noteResult{x.about(), notesOf(x.task)}, err
}

func notesOf(t task.Task) []noteEntry {
	return each(t.NotesByRank(), func(n task.Note) noteEntry { return noteEntry{n.ID, n.Text, n.By} })
}

// noteLines returns the notes as lines for a tool's result. If a host adds no context to a turn, that is
// the only way for its model to see them.
func noteLines(t task.Task) []string {
	return each(t.NotesByRank(), func(n task.Note) string {
		if n.FromPerson() {
			return "Note from the user: " + text.Line(n.Text)
		}
		return "Note: " + text.Line(n.Text)
	})
}
