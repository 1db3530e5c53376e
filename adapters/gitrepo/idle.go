package gitrepo

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// An operation is something that git can stop in the middle of.
type operation struct {
	name string
	// marker is there until the operation ends.
	marker string
}

var (
	// These markers are refs, which a reftable repository keeps in no file of their own.
	markedByRef = []operation{{"merge", "MERGE_HEAD"}, {"cherry-pick", "CHERRY_PICK_HEAD"}, {"revert", "REVERT_HEAD"}}
	// These are in the git directory, however it stores refs. No command reports them to a program.
	markedByFile = []operation{{"rebase", "rebase-merge"}, {"am", "rebase-apply/applying"}, {"rebase", "rebase-apply"}, {"cherry-pick or revert", "sequencer/todo"}}
)

func (l layout) errInProgress(op operation) error {
	return task.Errorf(task.ErrConflict, "a git %s is in progress in %s; finish or abort it first", op.name, l.dir)
}

func (c cli) checkIdle(ctx context.Context) error { return c.checkNoneOf(ctx, markedByRef) }

func (c cli) checkNoneOf(ctx context.Context, operations []operation) error {
	hasFile := func(op operation) bool { return exists(filepath.Join(c.gitDir, op.marker)) }
	if !exists(filepath.Join(c.commonDir, "reftable")) && !slices.ContainsFunc(operations, hasFile) {
		return c.checkGitDir(ctx, markedByFile) // git could find none of those refs
	}
	var refs strings.Builder
	for _, op := range operations {
		refs.WriteString(op.marker + "\n")
	}
	out, err := c.git.withStdin(refs.String()).run(ctx, "cat-file", "--batch-check=%(objecttype)")
	if err != nil {
		return err
	}
	if i := slices.Index(strings.Split(out, "\n"), "commit"); i >= 0 {
		return c.errInProgress(operations[i])
	}
	return c.checkGitDir(ctx, markedByFile)
}

func (p pure) checkIdle(ctx context.Context) error {
	return p.checkGitDir(ctx, slices.Concat(markedByRef, markedByFile))
}

// indexTimeout allows for an editor that runs git status in the background.
const indexTimeout = 2 * time.Second

// checkGitDir refuses if the git directory has an operation's marker, or the index stays locked.
func (l layout) checkGitDir(ctx context.Context, operations []operation) error {
	for _, op := range operations {
		if exists(filepath.Join(l.gitDir, op.marker)) {
			return l.errInProgress(op)
		}
	}
	for deadline := time.Now().Add(indexTimeout); exists(l.indexLock()); time.Sleep(20 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return errLocked(l.indexLock())
		}
	}
	return nil
}

func errLocked(lock string) error {
	return task.Errorf(task.ErrConflict, "another git command holds %s; wait for it, or if none is running remove that file", lock)
}

// checkCommittable refuses to commit a snapshot while git is in the middle of
// something, or if it holds a conflict or an edit that was meant to stay local.
// A caller that is concluding a merge judges that merge's conflicts itself.
func (c cli) checkCommittable(ctx context.Context, tree string, concludingMerge bool) error {
	operations := markedByRef
	if concludingMerge {
		operations = markedByRef[1:]
	}
	var asking sync.WaitGroup
	var busy error
	asking.Go(func() { busy = c.checkNoneOf(ctx, operations) })
	index, err := c.unusualEntries(ctx)
	asking.Wait()
	if err := cmp.Or(busy, err); err != nil {
		return err
	}
	var unmerged []string
	for _, entry := range index {
		if entry.unmerged && !concludingMerge {
			unmerged = append(unmerged, entry.Path)
		}
	}
	if len(unmerged) > 0 {
		return task.Errorf(task.ErrConflict, "git has unresolved conflicts in %s (%s); resolve them and git add those files first", c.dir, text.List(slices.Compact(unmerged), 5))
	}
	hidden, err := c.hiddenEdits(ctx, index, tree)
	if len(hidden) > 0 {
		return task.Errorf(task.ErrConflict, "nothing was committed, because %s", strings.Join(hidden, "; and "))
	}
	return err
}

// unusualEntries returns the index, or nothing if no entry is flagged or unmerged, which is much quicker to find out.
func (c cli) unusualEntries(ctx context.Context) ([]indexEntry, error) {
	tags, err := c.git.run(ctx, "ls-files", "-v", "-z")
	if err != nil || strings.Count("\x00"+tags, "\x00H ") == strings.Count(tags, "\x00") {
		return nil, err
	}
	return listIndex(ctx, c.git)
}

// checkCommittable has little to do, since a snapshot by go-git refuses all but an idle repository's plain index.
func (p pure) checkCommittable(ctx context.Context, _ string, _ bool) error { return p.checkIdle(ctx) }

// hiddenEdits explains, in a sentence for each flag, where a snapshot differs
// from files that git has been told not to look at. People set those flags to
// keep local settings out of commits, and yet the checks would see the edits.
func (c cli) hiddenEdits(ctx context.Context, index []indexEntry, tree string) (sentences []string, err error) {
	flagged := slices.DeleteFunc(slices.Clone(index), func(e indexEntry) bool { return !e.skipped && !e.assumed })
	if len(flagged) == 0 {
		return nil, nil
	}
	s, err := c.settings(ctx)
	if err != nil {
		return nil, err
	}
	files, err := c.listTree(ctx, tree)
	if err != nil {
		return nil, err
	}
	content := fileSet(files)
	edited := map[string][]string{}
	for _, entry := range flagged {
		switch {
		case content[entry.File]:
		case entry.skipped:
			edited["skip-worktree"] = append(edited["skip-worktree"], entry.Path)
		case !isTrue(s["core.ignorestat"]): // with which git itself flags every file
			edited["assume-unchanged"] = append(edited["assume-unchanged"], entry.Path)
		}
	}
	for _, flag := range []string{"skip-worktree", "assume-unchanged"} {
		if names := edited[flag]; len(names) > 0 {
			sentences = append(sentences, fmt.Sprintf(
				"a local edit of %s is hidden from git status by --%s; undo the edit, or if the user wants it committed run git update-index --no-%[2]s on that file",
				text.List(names, 5), flag))
		}
	}
	return sentences, nil
}
