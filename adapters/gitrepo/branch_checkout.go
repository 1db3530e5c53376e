package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/task"
)

// fastForward moves a branch that a person has checked out, and keeps their changes, staged or not.
//
// It holds git's lock on the index throughout, so no commit of theirs can fall
// between the files and the branch. The files go first: until the branch has moved
// they can be taken back, and after that only the index is left to bring up to date.
func (r *repo) fastForward(ctx context.Context, branch string, commit task.Commit) (stale bool, err error) {
	c, err := r.cli()
	if err != nil {
		return false, err
	}
	ctx = context.WithoutCancel(ctx)
	err = c.whileIndexLocked(ctx, func(git program, index string) error {
		head, err := c.Head(ctx)
		stale = head.Commit != commit.Parent || head.Branch != branch
		if err != nil || stale {
			return err
		}
		w, s := c.switcher(forLanding), fileSwitch{Head: head.Commit, From: head.Commit, To: commit.ID}
		s.Keep, err = c.checkRoomFor(ctx, s)
		if err != nil {
			return err
		}
		_, _ = git.run(ctx, "update-index", "-q", "--refresh") // it fails if a file has changes, which are theirs to keep
		if err := w.write(ctx, git, s); err != nil {
			return err
		}
		if err := c.setBranch(ctx, branch, s.From, s.To); err != nil {
			tip, tipErr := c.Tip(ctx, branch)
			if tipErr != nil {
				return err
			}
			if tip != s.To {
				stale = tip != s.From
				return w.giveUp(ctx, s, stale, err)
			}
		}
		if err := fault.Do("rename index", func() error { return os.Rename(index, c.indexFile()) }); err != nil {
			return err
		}
		return os.Remove(w.note)
	})
	return stale && err == nil, err
}

// giveUp takes back the files of a switch whose branch did not follow.
func (w switcher) giveUp(ctx context.Context, s fileSwitch, stale bool, cause error) error {
	if err := w.rollBack(ctx, s); err != nil {
		return errors.Join(cause, err)
	}
	if err := os.Remove(w.note); err != nil || stale {
		return err
	}
	return cause
}

// whileIndexLocked calls fn with a git that works on a copy of the index, at the given path.
func (c cli) whileIndexLocked(ctx context.Context, fn func(git program, index string) error) error {
	index := c.indexFile() + ".longhaul"
	return c.whileLocking([]string{c.indexLock(), index + ".lock"}, func() error {
		for attempt := 1; ; attempt++ {
			if err := c.checkIdle(ctx); err != nil {
				return err
			}
			lock, err := os.OpenFile(c.indexLock(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if err == nil {
				_ = lock.Close() // nothing was written
				break
			}
			if !errors.Is(err, fs.ErrExist) || attempt == 10 {
				return err
			}
		}
		defer os.Remove(c.indexLock())
		defer os.Remove(index)
		if err := copyIndex(c.indexFile(), index); err != nil {
			return err
		}
		return fn(c.git.withEnv("GIT_INDEX_FILE="+index), index)
	})
}

// checkRoomFor refuses a switch that touches any file which a person has changed, staged
// or put in its way. It returns the files that are there already as they arrive.
func (c cli) checkRoomFor(ctx context.Context, s fileSwitch) (identical []string, err error) {
	if err := c.checkFits(ctx, s.To); err != nil {
		return nil, err
	}
	changes, err := c.Diff(ctx, s.From, s.To)
	before, beforeErr := c.Diff(ctx, s.To, s.From)
	staged, stagedErr := c.git.run(ctx, "diff-index", "--cached", "--name-only", "--ignore-submodules=none", "-z", s.From, "--")
	if err := cmp.Or(err, beforeErr, stagedErr); err != nil {
		return nil, err
	}
	edited, err := c.differing(ctx, before)
	if err != nil {
		return nil, err
	}
	edited = slices.DeleteFunc(edited, filename.IsLitter)
	theirs := slices.DeleteFunc(union(records(staged), edited), func(name string) bool {
		_, arrives := slices.BinarySearchFunc(changes, name, func(c task.Change, name string) int { return strings.Compare(c.Path, name) })
		return !arrives
	})
	if len(theirs) > 0 {
		return nil, task.Errorf(task.ErrConflict, "this would overwrite uncommitted changes to %s in %s, so nothing was changed; commit or stash them, and try again", text.List(theirs, 5), c.dir)
	}
	return c.clearCollisions(ctx, changes, nil)
}

// differing names the files that are not on the disk as changes leave them, whatever the index's times and flags say.
func (c cli) differing(ctx context.Context, changes []task.Change) (names []string, err error) {
	index, err := c.unusualEntries(ctx)
	if err != nil {
		return nil, err
	}
	sparse := map[string]bool{}
	for _, entry := range index {
		sparse[entry.Path] = entry.skipped
	}
	var files []task.File
	for _, change := range changes {
		leftOut := sparse[change.Path] && !exists(filepath.Join(c.dir, change.Path))
		if change.Kind != task.Deleted && !leftOut && !isSubmodule(change.File) {
			files = append(files, change.File)
		}
	}
	err = c.withPrivateIndex(func(git program, _ string) error {
		if err := seedIndex(ctx, git, files); err != nil {
			return err
		}
		_, _ = git.run(ctx, "update-index", "-q", "--refresh") // the next command names what it fails on
		out, err := git.run(ctx, "diff-files", "--name-only", "-z")
		names = records(out)
		return err
	})
	return names, err
}

// recoverLanding deals with a fastForward that was cut off. The caller holds the checkout's lock.
func (r *repo) recoverLanding(ctx context.Context) error {
	c, err := r.cli()
	if err != nil {
		return err
	}
	return c.switcher(forLanding).recover(ctx, func(s fileSwitch, head task.Head) error {
		_ = os.Remove(c.indexFile() + ".longhaul") // it may have become the index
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
		_, err = c.changingIndex().withEnv("GIT_LITERAL_PATHSPECS=1").withStdin(names.String()).
			run(ctx, "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", "HEAD")
		return err
	})
}
