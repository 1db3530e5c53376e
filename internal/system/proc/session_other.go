//go:build unix && !linux

package proc

import "syscall"

// leaderAttr starts a session.
func leaderAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// liveGroups returns the only process group of a session that is known here.
func liveGroups(session int) []int { return []int{session} }
