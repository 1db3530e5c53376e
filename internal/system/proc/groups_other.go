//go:build unix && !linux

package proc

// liveGroups returns the only process group of a session that is known here.
func liveGroups(session int) []int { return []int{session} }
