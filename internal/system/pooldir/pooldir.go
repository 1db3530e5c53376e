// Package pooldir keeps a pool private, since it holds copies of projects and the output of their checks.
//
// A directory that holds only what Longhaul made is made private as a whole. Any other, such as a home directory or a pool
// of SagTask's, keeps its mode, and what Longhaul makes in it is private.
package pooldir

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// The modes of what Longhaul creates in a pool, apart from the files of a work tree.
const (
	DirMode  fs.FileMode = 0o700
	FileMode fs.FileMode = 0o600
)

const (
	ownDir       = ".longhaul"
	workTreesDir = ".worktrees"
	// sharedMark marks a pool that also holds files which Longhaul did not make. Without it, such a pool would
	// look like Longhaul's own once Longhaul had written to all of its tasks.
	sharedMark = ownDir + "/shared"
)

// Make creates a pool if it is missing, and denies other users access to it. Call it before writing there.
func Make(pool string) error {
	if err := os.MkdirAll(pool, DirMode); err != nil {
		return err
	}
	if closeRoot(pool) {
		return nil
	}
	// Git would make the directory of the work trees with its usual mode.
	for _, name := range []string{ownDir, workTreesDir} {
		if err := os.MkdirAll(filepath.Join(pool, name), DirMode); err != nil {
			return err
		}
	}
	closeInside(pool)
	if exists(pool, sharedMark) {
		return nil
	}
	return os.WriteFile(filepath.Join(pool, sharedMark), nil, FileMode)
}

// Protect denies other users access to a pool that Longhaul has already written to. It creates nothing.
func Protect(pool string) {
	if exists(pool, ownDir) && !closeRoot(pool) {
		closeInside(pool)
	}
}

// closeRoot makes the pool's directory private if it holds only Longhaul's files. It reports whether that is all
// that is needed.
func closeRoot(pool string) bool {
	info, err := os.Stat(pool)
	if err != nil || !isOpen(info) {
		return true
	}
	return isOursAlone(pool, info) && os.Chmod(pool, DirMode) == nil
}

func closeInside(pool string) {
	for _, name := range []string{ownDir, workTreesDir} {
		dir := filepath.Join(pool, name)
		if info, err := os.Stat(dir); err == nil && info.IsDir() && isOpen(info) {
			_ = os.Chmod(dir, DirMode) // some file systems have no modes, and a pool must still work there
		}
	}
}

// isOpen reports whether other users have any access to a directory. It is false on Windows, where modes do not
// show that.
func isOpen(info fs.FileInfo) bool {
	return runtime.GOOS != "windows" && info.Mode().Perm()&^DirMode != 0
}

func isOursAlone(pool string, info fs.FileInfo) bool {
	if filepath.Base(pool) == ownDir {
		return true
	}
	if isForSeveral(info.Mode()) || isHome(info) || filepath.Base(pool) == "sag_tasks" || exists(pool, sharedMark) {
		return false
	}
	entries, err := os.ReadDir(pool)
	return err == nil && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !isOurEntry(pool, entry.Name()) })
}

// isForSeveral reports whether a directory is set up for others to write in, as /tmp or a team's folder is.
// The group's right to write does not show that by itself, since many systems give each user a group and a umask of 002.
func isForSeveral(mode fs.FileMode) bool {
	const groupFolder = fs.ModeSetgid | 0o020
	return mode&0o002 != 0 || mode&groupFolder == groupFolder
}

func isHome(dir fs.FileInfo) bool {
	home, _ := os.UserHomeDir() // without one, the next line fails
	info, err := os.Stat(home)
	return err == nil && os.SameFile(dir, info)
}

// isOurEntry reports whether a name in a pool is one of its own files, or a task that the file store or git has worked on.
func isOurEntry(pool, name string) bool {
	switch {
	case name == ownDir, name == workTreesDir, name == ".DS_Store":
		return true
	case strings.HasPrefix(name, ".active_task"), strings.HasPrefix(name, ".rules.json"):
		return true
	}
	return exists(pool, ownDir+"/tasks/"+name) || exists(pool, ownDir+"/locks/repo-"+name)
}

func exists(pool, name string) bool {
	_, err := os.Lstat(filepath.Join(pool, name))
	return err == nil
}
