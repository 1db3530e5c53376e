// Package checkout changes the files of a checkout from one tree to another without losing anything. It refuses to
// replace a file that git could not restore, and it undoes a change that was cut off.
//
// Start with [Of]. A [Switcher] changes files, and [Checkout.FastForward] moves a branch that a person has checked
// out.
package checkout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/internal/system/gitenv"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// A Checkout is a repository whose files are to be changed.
type Checkout struct{ git.Repo }

// Of returns the checkout of a repository.
func Of(r git.Repo) Checkout { return Checkout{r} }

// lockTimeout is long enough to wait for another caller's slow commit hooks.
const lockTimeout = 10 * time.Minute

// Lock takes the lock of the checkout at loc. It then repairs whatever a fast-forward that was cut off has left there.
func Lock(ctx context.Context, loc git.Location) (unlock func(), err error) {
	name := "repo-" + loc.TaskID
	if loc.TaskID == "" {
		name = fmt.Sprintf("workdir-%.8x", sha256.Sum256([]byte(fspath.Resolve(loc.Dir))))
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	unlock, err = loc.Lock(ctx, name)
	if err != nil || !NeedsRepair(loc.Dir) {
		return unlock, err
	}
	r, err := loc.Open()
	if err == nil {
		err = Of(r).recoverLanding(ctx)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// NeedsRepair reports whether a fast-forward of the checkout in dir has begun and not ended. [Lock] repairs one that
// was cut off.
func NeedsRepair(dir string) bool { return git.Exists(filepath.Join(gitenv.GitDir(dir), forLanding)) }

// FastForward moves the branch that a person has checked out to commit, and keeps their changes, staged or not. It
// reports stale, and changes nothing, if the checkout is not on that branch at the commit's parent.
//
// It holds git's lock on the index throughout, so the person cannot commit between the change of the files and that of
// the branch. The files go first: until the branch has moved they can be put back, and after that only the index is
// left to update.
func (c Checkout) FastForward(ctx context.Context, branch string, commit repo.Commit) (stale bool, err error) {
	ctx = context.WithoutCancel(ctx)
	err = c.whileIndexLocked(ctx, func(prog git.Program, index string) error {
		head, err := c.Head(ctx)
		stale = head.Commit != commit.Parent || head.Branch != branch
		if err != nil || stale {
			return err
		}
		w, s := c.Switcher(forLanding), Switch{Head: head.Commit, From: head.Commit, To: commit.ID}
		s.Keep, err = c.checkRoomFor(ctx, s)
		if err != nil {
			return err
		}
		_, _ = prog.Run(ctx, "update-index", "-q", "--refresh") // it fails if the person has changed a file, which is allowed
		if err := w.Write(ctx, prog, s); err != nil {
			return err
		}
		if err := c.SetBranch(ctx, branch, s.From, s.To); err != nil {
			tip, tipErr := c.Tip(ctx, branch)
			if tipErr != nil {
				return err
			}
			if tip != s.To {
				stale = tip != s.From
				return w.abandon(ctx, s, stale, err)
			}
		}
		if err := fault.Do(ctx, "rename index", func() error { return os.Rename(index, c.IndexFile()) }); err != nil {
			return err
		}
		return w.Finish()
	})
	return stale && err == nil, err
}

// abandon puts back the files of a switch whose branch could not be moved. It returns cause, unless the branch was
// merely stale.
func (sw Switcher) abandon(ctx context.Context, s Switch, stale bool, cause error) error {
	if err := sw.rollBack(ctx, s); err != nil {
		return errors.Join(cause, err)
	}
	if err := sw.Finish(); err != nil || stale {
		return err
	}
	return cause
}

// whileIndexLocked takes git's lock on the index, and calls fn with a git that works on a copy of the index at the
// given path.
func (c Checkout) whileIndexLocked(ctx context.Context, fn func(prog git.Program, index string) error) error {
	index := c.IndexFile() + ".longhaul"
	return c.WhileLocking([]string{c.IndexLock(), index + ".lock"}, func() error {
		for attempt := 1; ; attempt++ {
			if err := c.CheckIdle(ctx); err != nil {
				return err
			}
			lock, err := os.OpenFile(c.IndexLock(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if err == nil {
				_ = lock.Close() // nothing was written
				break
			}
			if !errors.Is(err, fs.ErrExist) || attempt == 10 {
				return err
			}
		}
		defer os.Remove(c.IndexLock())
		defer os.Remove(index)
		if err := git.CopyIndex(c.IndexFile(), index); err != nil {
			return err
		}
		return fn(c.Git.WithEnv("GIT_INDEX_FILE="+index), index)
	})
}

// checkRoomFor refuses a switch that touches a file which a person has changed, staged or put in its way. It returns
// the files that already have their new content.
func (c Checkout) checkRoomFor(ctx context.Context, s Switch) (identical []string, err error) {
	if err := c.checkFits(ctx, s.To); err != nil {
		return nil, err
	}
	changes, err := c.Diff(ctx, s.From, s.To)
	if err != nil {
		return nil, err
	}
	before, err := c.Diff(ctx, s.To, s.From)
	if err != nil {
		return nil, err
	}
	staged, err := c.Git.Run(ctx, "diff-index", "--cached", "--name-only", "--ignore-submodules=none", "-z", s.From, "--")
	if err != nil {
		return nil, err
	}
	edited, err := c.differing(ctx, before)
	if err != nil {
		return nil, err
	}
	edited = slices.DeleteFunc(edited, filename.IsLitter)
	theirs := slices.DeleteFunc(git.Union(git.Records(staged), edited), func(name string) bool {
		_, arrives := slices.BinarySearchFunc(changes, name, func(c repo.Change, name string) int { return strings.Compare(c.Path, name) })
		return !arrives
	})
	if len(theirs) > 0 {
		return nil, task.Errorf(task.ErrConflict, "this would overwrite uncommitted changes to %s in %s, so nothing was changed; "+
			"commit or stash them, and try again", text.List(theirs, 5), c.Dir)
	}
	return c.clearCollisions(ctx, changes, nil)
}

// differing names the files whose content on the disk is not the one that changes give them. It reads each, and does
// not trust the index's times and flags.
func (c Checkout) differing(ctx context.Context, changes []repo.Change) (names []string, err error) {
	index, err := c.UnusualEntries(ctx)
	if err != nil {
		return nil, err
	}
	sparse := map[string]bool{}
	for _, entry := range index {
		sparse[entry.Path] = entry.Skipped
	}
	var files []repo.File
	for _, change := range changes {
		leftOut := sparse[change.Path] && !git.Exists(filepath.Join(c.Dir, change.Path))
		if change.Kind != repo.Deleted && !leftOut && !git.IsSubmodule(change.File) {
			files = append(files, change.File)
		}
	}
	err = c.WithPrivateIndex(func(prog git.Program, _ string) error {
		if err := git.SeedIndex(ctx, prog, files); err != nil {
			return err
		}
		_, _ = prog.Run(ctx, "update-index", "-q", "--refresh") // it fails on the files that the next command lists
		out, err := prog.Run(ctx, "diff-files", "--name-only", "-z")
		names = git.Records(out)
		return err
	})
	return names, err
}

// recoverLanding finishes or undoes a fast-forward that was cut off. The caller holds the checkout's lock.
func (c Checkout) recoverLanding(ctx context.Context) error {
	return c.Switcher(forLanding).Recover(ctx, func(s Switch, head repo.Head) error {
		_ = os.Remove(c.IndexFile() + ".longhaul") // it may have become the index
		if moved, err := c.Contains(ctx, head.Commit, s.To); err != nil || !moved {
			return err
		}
		changes, err := c.Diff(ctx, s.From, s.To)
		if err != nil || len(changes) == 0 {
			return err
		}
		var names strings.Builder
		for _, change := range changes {
			names.WriteString(change.Path + "\x00")
		}
		_, err = c.ChangingIndex().WithEnv("GIT_LITERAL_PATHSPECS=1").WithStdin(names.String()).
			Run(ctx, "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", "HEAD")
		return err
	})
}
