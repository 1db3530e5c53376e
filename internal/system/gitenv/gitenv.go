// Package gitenv finds the repository around a directory, and removes the environment
// variables that would point a child process's git at another one.
package gitenv

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/system/fspath"
)

// FindRoot returns the root of the checkout around dir, which may be a linked
// worktree, or "" if there is none.
func FindRoot(dir string) string {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return ""
	}
	for dir = fspath.Resolve(dir); ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// Scrub removes, in place, the variables that point git at one repository. A
// host has them when it runs inside a git hook.
func Scrub(env []string) []string {
	return slices.DeleteFunc(env, func(entry string) bool {
		switch name, _, _ := strings.Cut(entry, "="); name {
		case "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE",
			"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH",
			"GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_ATTR_SOURCE",
			"GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS":
			return true
		}
		return false
	})
}

// ScrubSettings removes, in place, every variable of git's that could change a result.
// Those that say where git is installed stay, and so do those for tracing and testing it.
func ScrubSettings(env []string) []string {
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "GIT_") && !strings.HasPrefix(name, "GIT_TRACE") && name != "GIT_EXEC_PATH" && name != "GIT_TEST_FSYNC"
	})
}

// AbsRemote makes a remote absolute if it is a path. Git takes a name with a
// colon before any slash for a URL.
func AbsRemote(remote string) (string, error) {
	if host, _, _ := strings.Cut(remote, "/"); remote == "" || strings.Contains(host, ":") {
		return remote, nil
	}
	return filepath.Abs(remote)
}

// GitDir returns the git directory of the checkout at root.
func GitDir(root string) string {
	dotGit := filepath.Join(root, ".git")
	return follow(dotGit, "gitdir:", dotGit)
}

// Dirs returns the git directory of the checkout at root, and the one that it shares with linked worktrees.
func Dirs(root string) (gitDir, commonDir string) {
	gitDir = GitDir(root)
	return gitDir, follow(filepath.Join(gitDir, "commondir"), "", gitDir)
}

// follow returns the path that is written in a file after prefix. If the file cannot be read, it returns otherwise.
func follow(file, prefix, otherwise string) string {
	content, err := os.ReadFile(file)
	if err != nil {
		return otherwise
	}
	path := strings.TrimSpace(strings.TrimPrefix(string(content), prefix))
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}
