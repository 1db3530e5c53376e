// Package backstage admits package orchestrate to calls of package task that
// are no part of the API.
package backstage

// A Door gives the type that embeds it a method which only [Open] can call,
// and which no documentation shows.
type Door[Calls any] struct{ calls Calls }

// To returns a Door to calls.
func To[Calls any](calls Calls) Door[Calls] { return Door[Calls]{calls} }

func (d Door[Calls]) open() Calls { return d.calls }

// Open returns the calls behind a value's [Door].
func Open[Calls any](owner interface{ open() Calls }) Calls { return owner.open() }

// Taker says who claims a subtask, where that is not a plain caller of the service.
type Taker struct {
	// InWorktree marks the subtask as done in a worktree, until that is merged.
	InWorktree bool
	// Driver is the task's only driver, which takes over an earlier driver's claims at once.
	Driver bool
}
