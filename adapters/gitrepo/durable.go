package gitrepo

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/task"
)

// A task's state is synced to the disk, and names commits and branches. By default git
// syncs neither loose objects nor refs, and on a Mac it does not flush the disk's cache.

// syncSettings returns the variable that makes git, and any git that it starts, sync all that it writes.
// The values are the strictest that git has, so they cannot weaken the user's own. An option -c outranks them.
func (p program) syncSettings() string {
	settings := "'core.fsync=all' 'core.fsyncMethod=fsync'"
	if p.olderThan(2, 36) {
		settings = "'core.fsyncObjectFiles=true'"
	}
	if !p.neutral {
		settings = strings.TrimSpace(os.Getenv("GIT_CONFIG_PARAMETERS") + " " + settings)
	}
	return "GIT_CONFIG_PARAMETERS=" + settings
}

const noSync = "core.fsync=none"

// withoutSync returns a git for files that are thrown away afterwards.
func (p program) withoutSync() program {
	if p.olderThan(2, 36) {
		return p.withConfig("core.fsyncObjectFiles=false")
	}
	return p.withConfig(noSync)
}

// withoutIndexSync returns a git for a temporary index, whose objects last.
func (p program) withoutIndexSync() program {
	if slices.Contains(p.options, noSync) {
		return p
	}
	return p.withConfig("core.fsync=objects,derived-metadata,reference")
}

// syncContent syncs the trees and files that a commit adds to its parent. Git does not write an object that it
// has already, so it would leave unsynced those that an agent's git add has stored.
func (c cli) syncContent(ctx context.Context, commit task.Commit) error {
	args := []string{"rev-list", "--objects", "--no-object-names", "--missing=allow-any", commit.ID}
	if commit.Parent != "" {
		args = append(args, "^"+commit.Parent)
	}
	out, err := c.git.run(ctx, append(args, "--")...)
	if err != nil {
		return err
	}
	return c.syncObjects(strings.Fields(out)...)
}

// syncObjects syncs loose objects and their directories. It passes over packed ones, which git always syncs.
func (l layout) syncObjects(ids ...string) error {
	dirs := map[string]bool{}
	for _, id := range ids {
		dir := filepath.Join(l.commonDir, "objects", id[:2])
		err := syncPath(filepath.Join(dir, id[2:]))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		dirs[dir], dirs[filepath.Dir(dir)] = true, true
	}
	for dir := range dirs {
		if err := syncPath(dir); err != nil && !errors.Is(err, fs.ErrNotExist) { // git gc removes one that it has emptied
			return err
		}
	}
	return nil
}

// syncPath syncs a file or a directory. Like git, it does nothing under GIT_TEST_FSYNC=0.
// Windows cannot sync what is open only for reading.
func syncPath(path string) error {
	if runtime.GOOS == "windows" || os.Getenv("GIT_TEST_FSYNC") == "0" {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	err = fault.Do("sync "+path, file.Sync)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) { // some file systems cannot sync a directory
		err = nil
	}
	return errors.Join(err, file.Close())
}
