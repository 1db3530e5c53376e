package worktree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/checkout"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/task/repo"
)

// Merge merges a commit of the base into a branch task's worktree, or a commit of the task into a subtask's. It
// returns the files that conflict.
func (w *Worktree) Merge(ctx context.Context, commit string, byProducts []repo.File) (conflicts []string, err error) {
	c, err := w.open(ctx)
	if err := errors.Join(err, git.CheckIDs(commit)); err != nil {
		return nil, err
	}
	if w.lasting {
		return c.merge(ctx, w.branch, commit, "Merge "+w.owner.BaseBranch, byProducts)
	}
	byProducts = slices.Concat(c.ByProducts, byProducts)
	var intact repo.Snapshot // only unedited by-products may be replaced
	if len(byProducts) > 0 {
		intact, err = c.Snapshot(ctx, byProducts)
		if err != nil {
			return nil, err
		}
	}
	conflicts, err = c.merge(ctx, w.branch, commit, "Merge the task's latest work", intact.Omitted)
	if err == nil {
		_, err = c.fillSubmodules(ctx, w.project) // warnings are dropped, since the checks will fail on a missing one
	}
	return conflicts, err
}

// merge does what git merge would do to the worktree, with the result of [git.Repo.ComputeMerge]. It returns the files
// that conflict. If there are any, the merge is left in progress.
func (c *openWorktree) merge(ctx context.Context, branch, commit, message string, byProducts []repo.File) (conflicts []string, err error) {
	if err := c.CheckIdle(ctx); err != nil {
		if open, _ := c.noteConflicts(ctx); len(open) > 0 { // an earlier merge still waits for these
			return open, nil
		}
		return nil, err
	}
	head, err := c.Head(ctx)
	if err != nil {
		return nil, err
	}
	m, err := c.ComputeMerge(ctx, head.Commit, commit)
	if err != nil || m.Base == commit {
		return nil, err
	}
	tip := repo.Commit{ID: commit}
	if m.Base != head.Commit && len(m.Stages) == 0 {
		tip, err = c.CommitMerge(ctx, repo.Commit{Parent: head.Commit, Tree: m.Tree, Message: message + "\n"}, commit)
		if err != nil {
			return nil, err
		}
	}
	err = c.whileSwitching(ctx, branch, m.Tree, byProducts, func(w checkout.Switcher, s checkout.Switch) error {
		_, _ = c.ChangingIndex().Run(ctx, "update-index", "-q", "--refresh") // it fails on a changed file, which Write checks for
		if err := w.Write(ctx, c.ChangingIndex().WithoutHooks(), s); err != nil {
			return err
		}
		if len(m.Stages) == 0 {
			quiet := c.Repo
			quiet.Git = c.Git.WithoutHooks()
			return quiet.SetBranch(ctx, branch, head.Commit, tip.ID)
		}
		if err := stopAtConflicts(ctx, c.Repo, m.Stages, commit, message); err != nil {
			return err
		}
		c.AsMerged = nil
		conflicts, err = c.noteConflicts(ctx)
		return err
	})
	return conflicts, err
}

// stopAtConflicts leaves the index and the git directory as git merge would, so that a person can go on with git's own commands.
func stopAtConflicts(ctx context.Context, r git.Repo, stages []string, commit, message string) error {
	prog, conflicts := r.ChangingIndex(), git.UnmergedPaths(stages)
	index, err := r.UnusualEntries(ctx)
	if err != nil {
		return err
	}
	for _, entry := range index {
		if entry.Skipped && slices.Contains(conflicts, entry.Path) && !git.Exists(filepath.Join(r.Dir, entry.Path)) {
			// A sparse checkout has left the file out. It is written now, so that someone can resolve it.
			if err := git.UpdateIndex(ctx, prog, []string{entry.Path}, "--no-skip-worktree"); err != nil {
				return err
			}
			if _, err := prog.Run(ctx, "checkout-index", "--", entry.Path); err != nil {
				return err
			}
		}
	}
	var info strings.Builder
	for _, name := range conflicts {
		info.WriteString("0 " + commit + "\t" + name + "\x00") // mode 0 removes the entry, whatever the id
	}
	info.WriteString(strings.Join(stages, "\x00") + "\x00")
	if _, err := prog.WithStdin(info.String()).Run(ctx, "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(r.GitDir, "MERGE_MSG"), []byte(message+"\n"), 0o644); err != nil {
		return err
	}
	return r.ReplaceLikeGit(ctx, filepath.Join(r.GitDir, "MERGE_HEAD"), func() ([]byte, error) { return []byte(commit + "\n"), nil })
}

// whileSwitching runs write, which must change the files from HEAD to the given tree. Meanwhile it keeps a note from
// which [openWorktree.recoverSync] can put them back.
func (c *openWorktree) whileSwitching(ctx context.Context, branch, to string, byProducts []repo.File,
	write func(checkout.Switcher, checkout.Switch) error,
) error {
	head, err := c.Head(ctx)
	if err != nil {
		return err
	}
	w := checkout.Of(c.Repo).Switcher(checkout.ForSync)
	s, err := w.Begin(ctx, checkout.Switch{Head: head.Commit, From: head.Commit, To: to}, byProducts)
	if err != nil {
		return err
	}
	if err := write(w, s); err != nil {
		_ = c.recoverSync(context.WithoutCancel(ctx), branch) // if this fails too, the note stays for the next call
		return err
	}
	return w.Finish()
}

// recoverSync undoes a merge or a restart that was cut off before it moved the branch.
func (c *openWorktree) recoverSync(ctx context.Context, branch string) error {
	return checkout.Of(c.Repo).Switcher(checkout.ForSync).Recover(ctx, func(checkout.Switch, repo.Head) error {
		_, err := c.ChangingCheckout(branch).Run(ctx, "reset", "--quiet") // which also ends the merge
		return err
	})
}

// MergeIntoTask merges a subtask's branch into the task's checkout, which must be at onto. The branch must already
// contain that commit.
//
// The files change before the task's branch does. After a crash between the two, the work is uncommitted in the task's
// checkout, where merging it again changes nothing.
func (w *Worktree) MergeIntoTask(ctx context.Context, onto repo.Head, byProducts []repo.File, message string) error {
	tip, err := w.main.Tip(ctx, w.branch)
	if err != nil || tip == onto.Commit {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if err := w.main.CheckIdle(ctx); err != nil {
		return err
	}
	merge, err := w.main.CommitMerge(ctx, repo.Commit{Parent: onto.Commit, Tree: tip + "^{tree}", Message: message}, tip)
	if err != nil {
		return err
	}
	files := checkout.Of(w.main)
	if err := files.CheckSubmodulesFollow(ctx, onto.Commit, merge.ID); err != nil {
		return err
	}
	s := checkout.Switch{Head: onto.Commit, From: onto.Commit, To: merge.ID}
	if err := files.Switcher(checkout.ForMerge).Run(ctx, s, byProducts); err != nil {
		return err
	}
	if err := w.main.SetBranch(ctx, onto.Branch, onto.Commit, merge.ID); err != nil {
		return err
	}
	return w.main.ResetIndex(ctx)
}

// Combine stores a merge of two commits without changing any file, and returns it with the files that conflict.
func (w *Worktree) Combine(ctx context.Context, ours, theirs string) (string, []string, error) {
	c, err := w.open(ctx)
	if err := cmp.Or(err, git.CheckIDs(ours, theirs)); err != nil {
		return "", nil, err
	}
	tree, conflicts, err := c.MergeTree(ctx, ours, theirs)
	if err != nil {
		return "", nil, err
	}
	commit, err := c.CommitMerge(ctx, repo.Commit{Parent: ours, Tree: tree, Message: "Merge " + w.owner.BaseBranch + "\n"}, theirs)
	if err != nil {
		return "", nil, err
	}
	c.Conflicts = git.Union(c.Conflicts, conflicts) // the conflicts of a merge that was made by hand are not in the notes yet
	if err := w.owner.keep(ctx, c.Repo, commit.ID); err != nil {
		return "", nil, err
	}
	return commit.ID, conflicts, c.save(ctx)
}

// noteConflicts remembers the unmerged files, because git forgets them once they
// are added. It returns those that nobody has touched since the merge.
func (c *openWorktree) noteConflicts(ctx context.Context) (untouched []string, err error) {
	untouched, err = c.readConflicts(ctx)
	if err != nil {
		return nil, err
	}
	return untouched, c.save(ctx)
}

// readConflicts is like noteConflicts, but does not save the notes. A binary or deleted file has no markers, so being
// untouched is the only sign that its conflict is still open.
func (c *openWorktree) readConflicts(ctx context.Context) (untouched []string, err error) {
	out, err := c.Git.Run(ctx, "ls-files", "--unmerged", "-z")
	if err != nil {
		return nil, err
	}
	if c.AsMerged == nil {
		c.AsMerged = map[string]string{}
	}
	unmerged := git.UnmergedPaths(git.Records(out))
	for _, path := range unmerged {
		data, _ := os.ReadFile(filepath.Join(c.Dir, path)) // it may be one that a side deleted
		sum := sha256.Sum256(data)
		if digest := hex.EncodeToString(sum[:]); c.AsMerged[path] == "" || c.AsMerged[path] == digest {
			c.AsMerged[path], untouched = digest, append(untouched, path)
		}
	}
	c.Conflicts = git.Union(c.Conflicts, unmerged)
	return untouched, nil
}

// inheritConflicts finds the conflict markers on a branch whose earlier worktree, and with it the notes, is gone.
func (c *openWorktree) inheritConflicts(ctx context.Context, from, tip string) error {
	changed, err := c.ChangedSinceFork(ctx, from, tip)
	if err == nil {
		c.Conflicts, err = c.markersIn(ctx, tip, changed)
	}
	return err
}

// forgetResolved drops the files whose conflicts are resolved from the notes, so that text in them which looks like a
// marker is allowed again.
func (c *openWorktree) forgetResolved(ctx context.Context) error {
	if len(c.Conflicts) == 0 {
		return nil
	}
	merging, err := c.MergeHead(ctx)
	if err != nil || merging != "" {
		return err
	}
	c.Conflicts, err = c.markersIn(ctx, "", c.Conflicts)
	c.AsMerged = nil
	if err != nil {
		return err
	}
	return c.save(ctx)
}

// markersIn returns those of paths that have conflict markers in a tree. If tree is "", it looks on the disk.
func (c *openWorktree) markersIn(ctx context.Context, tree string, paths []string) (files []string, err error) {
	const batch = 200 // keeps a command line short
	// Without --text, an attribute could pass a file off as binary.
	grep := []string{"grep", "-l", "-z", "--text", "-E", "--no-color", "--no-recurse-submodules", "-e", `^(<{7,}|>{7,})( |$)`}
	for some := range slices.Chunk(paths, batch) {
		args := slices.Concat(grep, strings.Fields(tree), []string{"--"}, some)
		out, err := c.Git.WithEnv("GIT_LITERAL_PATHSPECS=1").Run(ctx, args...)
		if err != nil && !git.IsExitOne(err) {
			return nil, err
		}
		for _, match := range git.Records(out) {
			files = append(files, strings.TrimPrefix(match, tree+":"))
		}
	}
	return files, nil
}
