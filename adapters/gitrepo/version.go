package gitrepo

import (
	"cmp"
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
func (p program) checkVersion() error {
	var major, minor int
	parsed, _ := fmt.Sscanf(p.version(), "git version %d.%d", &major, &minor) // a vendor may word it otherwise
	if parsed == 2 && (major < leastMajor || major == leastMajor && minor < leastMinor) {
		return task.Errorf(task.ErrUnsupported, "%s is %s, and Longhaul needs %d.%d or later; put a newer git first on PATH", p.path, p.version(), leastMajor, leastMinor)
	}
	return nil
}

// hashOf returns git's name for the hash function that made an object id.
func hashOf(id string) string {
	if len(id) == 64 {
		return "sha256"
	}
	return "sha1"
}

// portableHash is that of a new task's repository, whatever this machine's git
// defaults to, since it is the one that every forge and go-git can read.
const portableHash = "sha1"
