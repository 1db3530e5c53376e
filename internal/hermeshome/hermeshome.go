// Package hermeshome finds Hermes's directories the way Hermes does.
package hermeshome

import (
	"os"
	"path/filepath"
	"runtime"
)

const profilesDir = "profiles"

func defaultRoot() string {
	if local := os.Getenv("LOCALAPPDATA"); runtime.GOOS == "windows" && local != "" {
		return filepath.Join(local, "hermes")
	}
	home, _ := os.UserHomeDir() // without one, nothing is found there
	return filepath.Join(home, ".hermes")
}

// Root returns the directory that all profiles share.
func Root() string {
	home := os.Getenv("HERMES_HOME")
	if rel, err := filepath.Rel(defaultRoot(), home); home == "" || err == nil && filepath.IsLocal(rel) {
		return defaultRoot()
	}
	if Profile() != "" {
		return filepath.Dir(filepath.Dir(filepath.Clean(home)))
	}
	return home
}

// Profile returns the profile that HERMES_HOME names, or "".
func Profile() string {
	home := filepath.Clean(os.Getenv("HERMES_HOME"))
	if filepath.Base(filepath.Dir(home)) != profilesDir {
		return ""
	}
	return filepath.Base(home)
}
