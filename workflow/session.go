package workflow

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// A Session follows one conversation, to remind it of TODO.md at most once. The
// zero Session is new. It can be saved as JSON.
type Session struct {
	// Turns counts the user's turns so far.
	Turns int `json:"turns,omitempty"`
	// Reminded is set once the reminder has been given.
	Reminded bool `json:"reminded,omitempty"`
	// WroteFiles and KeptTodo describe the current turn.
	WroteFiles bool `json:"wrote_files,omitempty"`
	KeptTodo   bool `json:"kept_todo,omitempty"`
	// TodoVersion identifies TODO.md as it was when the turn began, so that any edit of it is noticed.
	TodoVersion string `json:"todo_version,omitempty"`
}

// Wrote records that the current turn wrote a file of the project. The path need not be relative to the root,
// because an edit of TODO.md is also noticed from the file itself.
func (s *Session) Wrote(file string) {
	s.WroteFiles = true
	s.KeptTodo = s.KeptTodo || strings.EqualFold(path.Clean(file), todoName)
}

// UsedTodoTool notes that the current turn used the host's own to-do list.
func (s *Session) UsedTodoTool() { s.KeptTodo = true }

// BeginTurn starts a user's turn. It returns the reminder if the previous turn called for one, and otherwise "".
func (w *Workflow) BeginTurn(s *Session) (reminder string) {
	reminder = w.Reminder(s)
	*s = Session{Turns: s.Turns + 1, Reminded: s.Reminded}
	if w.enabled && !s.Reminded {
		s.TodoVersion = w.todoVersion()
	}
	return reminder
}

// Reminder returns a reminder if the current turn is not the first, wrote files,
// and touched neither TODO.md nor the host's to-do tool. A host calls it at the
// end of a turn, or leaves that to [Workflow.BeginTurn]. It is advice: never
// block a turn or force another because of it.
func (w *Workflow) Reminder(s *Session) string {
	if !w.enabled || s.Reminded || s.Turns < 2 || !s.WroteFiles || s.KeptTodo {
		return ""
	}
	todo := cmp.Or(w.nearestTodo(), w.find(w.todo))
	if todo == "" || w.todoVersion() != s.TodoVersion {
		return ""
	}
	s.Reminded = true
	return "Reminder: files have changed, but " + todo + " has not. If that work finished or revealed an item, update it."
}

// todoVersion changes when the project's or the package's TODO.md does, since updating either is enough.
func (w *Workflow) todoVersion() string {
	return w.version(w.find(w.todo)) + w.version(w.nearestTodo())
}

func (w *Workflow) version(name string) string {
	info, err := fs.Stat(w.fsys, name)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), "@", info.ModTime().UnixNano())
}
