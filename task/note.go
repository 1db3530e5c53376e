package task

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// A Note is something that must outlive the conversation: a constraint of the
// user's, a decision, a thing that was learnt. It comes with every full context
// and every brief.
type Note struct {
	ID   string `json:"id"`
	Text string `json:"text"`
	// Actor is the person who made it, and zero for an agent's.
	Actor
	// RequestID is set if it was a comment or a choice on that request.
	RequestID string    `json:"gate_id,omitempty"`
	At        time.Time `json:"at"`
}

// FromPerson reports whether a person made the note.
func (n Note) FromPerson() bool { return n.By != "" }

// NotesByRank returns the notes in the order in which to show them: a person's first.
func (t Task) NotesByRank() []Note {
	return slices.Concat(t.notesOf(true), t.notesOf(false))
}

func (t Task) notesOf(person bool) []Note {
	return without(t.Notes, func(n Note) bool { return n.FromPerson() != person })
}

// The limits on notes. People and agents each have their own, so neither crowds out the other.
const (
	maxNote      = 1000 // bytes
	maxNotes     = 30
	maxNotesText = 3000 // bytes
)

func (t Task) hasRoomFor(n Note) bool {
	same, size := t.notesOf(n.FromPerson()), len(n.Text)
	for _, other := range same {
		size += len(other.Text)
	}
	return len(same) < maxNotes && size <= maxNotesText
}

func (t Task) withNote(n Note) Task {
	t.meta.Noted++
	n.ID = fmt.Sprint("n", t.meta.Noted)
	t.Notes = with(t.Notes, n)
	return t
}

func (t Task) hasNote(n Note) bool {
	return slices.ContainsFunc(t.notesOf(n.FromPerson()), func(other Note) bool { return other.Text == n.Text })
}

// editNotes removes first, so that one call can replace a note.
func (t Task) editNotes(req NoteRequest, now time.Time) (_ Task, events []Event, err error) {
	if err := t.checkUnfinished(); err != nil {
		return t, nil, err
	}
	if req.Remove != "" {
		i := slices.IndexFunc(t.Notes, func(n Note) bool { return n.ID == req.Remove })
		switch {
		case i < 0:
			return t, nil, Errorf(ErrNotFound, "remove: task %s has no note %q; give an id such as n1", t.ID, text.Head(req.Remove, 80))
		case t.Notes[i].FromPerson() && req.By == "":
			return t, nil, Errorf(ErrForbidden, "remove: note %s is a person's, and only a person can remove it", req.Remove)
		}
		t.Notes = slices.Delete(slices.Clone(t.Notes), i, i+1)
		events = append(events, t.event(now, Event{Kind: EventNote, Actor: req.Actor, Reason: "remove " + req.Remove}))
	}
	n := Note{Text: strings.TrimSpace(req.Text), Actor: req.Actor, At: now}
	switch {
	case n.Text == "" || t.hasNote(n):
		return t, events, nil
	case !t.hasRoomFor(n):
		return t, nil, invalidf("text: the notes would be over the limit of %d, with %d bytes in all; remove or shorten one, and put long material in a file", maxNotes, maxNotesText)
	}
	t = t.withNote(n)
	return t, append(events, t.event(now, Event{Kind: EventNote, Actor: req.Actor, Reason: n.Text})), nil
}

// noteDecision keeps a person's words on a request. A decision is never refused
// for want of room: older notes of its kind make way, and stay in the decisions.
func (t Task) noteDecision(d Decision) Task {
	said := strings.TrimSpace(d.Comment)
	if d.Choice != "" {
		said = strings.TrimSuffix("chose "+d.Choice+". "+said, ". ")
	}
	n := Note{Text: text.Head(fmt.Sprintf("%s on %s: %s", d.Verdict, d.GateID, said), maxNote), Actor: d.Actor, RequestID: d.GateID, At: d.At}
	if said == "" || !n.FromPerson() || t.hasNote(n) {
		return t
	}
	// What was sent back has been dealt with since, so it goes before what was approved.
	for _, approved := range []bool{false, true} {
		for _, old := range t.Notes {
			if old.RequestID != "" && strings.HasPrefix(old.Text, string(Approve)) == approved && !t.hasRoomFor(n) {
				t.Notes = without(t.Notes, func(other Note) bool { return other.ID == old.ID })
			}
		}
	}
	return t.withNote(n)
}
