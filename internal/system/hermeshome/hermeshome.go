// Package hermeshome finds Hermes's directories the way Hermes does.
package hermeshome

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/lazy"
	"github.com/longhaul/longhaul/internal/system/fspath"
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
	if home == "" || fspath.Within(defaultRoot(), home) {
		return defaultRoot()
	}
	if Profile() != "" {
		return filepath.Dir(filepath.Dir(filepath.Clean(home)))
	}
	return home
}

// Home returns the home of the profile that Hermes would use.
func Home() string {
	if Profile() != "" {
		return os.Getenv("HERMES_HOME")
	}
	active, _ := os.ReadFile(filepath.Join(Root(), "active_profile")) // without it, the default
	if name := strings.TrimSpace(string(active)); ValidProfile(name) && name != "default" {
		return filepath.Join(Root(), profilesDir, name)
	}
	return Root()
}

var profileName = lazy.Regexp(`^[a-z0-9][a-z0-9_-]{0,63}$`)

// ValidProfile reports whether Hermes accepts name as the name of a profile.
func ValidProfile(name string) bool { return profileName().MatchString(name) }

// Profile returns the profile that HERMES_HOME names, or "".
func Profile() string {
	home := filepath.Clean(os.Getenv("HERMES_HOME"))
	if filepath.Base(filepath.Dir(home)) != profilesDir {
		return ""
	}
	return filepath.Base(home)
}
