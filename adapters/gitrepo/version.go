package gitrepo

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"sync"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// The oldest git that works.
const leastMajor, leastMinor = 2, 30

func findGit(log *zap.Logger) program {
	path, err := exec.LookPath("git")
	if err != nil {
		path = ""
	}
	return program{path: path, log: cmp.Or(log, zap.NewNop()), version: sync.OnceValue(func() string {
		out, _ := exec.Command(path, "version").Output() // a git that cannot run says why when it is used
		return text.Line(string(out))
	})}
}

// checkVersion refuses a git that is known to be too old.
func (p program) checkVersion() error { return p.require("Longhaul", leastMajor, leastMinor) }

// checkMergeTree refuses a git that cannot merge without a work tree.
func (p program) checkMergeTree(feature string) error { return p.require(feature, 2, 38) }

func (p program) require(feature string, major, minor int) error {
	if p.olderThan(major, minor) {
		return task.Errorf(task.ErrUnsupported, "%s is %s, and %s needs %d.%d or later; put a newer git first on PATH",
			p.path, p.version(), feature, major, minor)
	}
	return nil
}

// olderThan reports whether git is known to be older than a release. A vendor may word its version in another way.
func (p program) olderThan(leastMajor, leastMinor int) bool {
	if p.version == nil { // the program is not git
		return false
	}
	var major, minor int
	parsed, _ := fmt.Sscanf(p.version(), "git version %d.%d", &major, &minor)
	return parsed == 2 && (major < leastMajor || major == leastMajor && minor < leastMinor)
}

// hashOf returns git's name for the hash function that made an object id.
func hashOf(id string) string {
	if len(id) == 64 {
		return "sha256"
	}
	return "sha1"
}

// newHash returns the hash function for a task's new repository. This machine's
// default does not count, since SHA-1 is the one that every forge and go-git read.
func (w *Workspace) newHash(ctx context.Context, taskID string) string {
	var hash string
	if w.remote != nil && w.remote.owner == "" && w.git.path != "" && exists(w.remote.pathOf(taskID)) {
		hash, _ = w.git.in(w.remote.pathOf(taskID)).run(ctx, "rev-parse", "--show-object-format") // pushing reports a remote that is broken
	}
	return cmp.Or(hash, "sha1")
}
