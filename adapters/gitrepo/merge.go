package gitrepo

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task"
)

// A mergeResult is what merging two commits gives.
type mergeResult struct {
	// tree has markers in the files that conflict.
	tree string
	// stages holds each side of each conflict, as git ls-files --unmerged prints it.
	stages []string
	// base is the best common ancestor of the commits.
	base string
}

// unmergedPaths names the files in the records of git ls-files --unmerged.
func unmergedPaths(stages []string) (names []string) {
	for _, stage := range stages {
		_, name, _ := strings.Cut(stage, "\t")
		names = append(names, name)
	}
	return slices.Compact(names)
}

// mergeTree returns the tree that merging two commits gives, with markers in the files that conflict.
func (c cli) mergeTree(ctx context.Context, ours, theirs string) (tree string, conflicts []string, err error) {
	m, err := c.computeMerge(ctx, ours, theirs)
	return m.tree, unmergedPaths(m.stages), err
}

// computeMerge is the source of every merge, so a sync, a landing and an audit on another machine agree.
//
// The only setting that counts is a merge attribute which the common ancestor has committed, such as merge=union for a
// changelog. The work cannot change that commit. A custom driver is never run: its command is in one machine's
// configuration, where an agent can write it and an audit cannot find it. Its files merge as text.
func (c cli) computeMerge(ctx context.Context, ours, theirs string) (m mergeResult, err error) {
	if err := c.objectIDs(ctx, &ours, &theirs); err != nil {
		return m, err
	}
	s, err := c.settings(ctx)
	if err != nil {
		return m, err
	}
	err = c.withNeutralGit(ours, func(git program) error {
		if shared := s["core.sharedrepository"]; shared != "" { // it sets the permissions of new objects
			git = git.withConfig("core.sharedRepository=" + shared)
		}
		out, err := git.run(ctx, "merge-base", "--all", ours, theirs)
		if isExitOne(err) {
			return errors.New("they have no history in common")
		}
		if err != nil {
			return err
		}
		bases := strings.Fields(out)
		m.base = bases[0]
		for _, base := range bases {
			if err := errors.Join(c.fetchDiffering(ctx, base, ours), c.fetchDiffering(ctx, base, theirs)); err != nil {
				return err
			}
		}
		if git.olderThan(2, 38) {
			m.tree, m.stages, err = mergeByIndex(ctx, git, bases, theirs)
			return err
		}
		if err := c.prepareMergeDir(ctx, git.dir, m.base); err != nil {
			return err
		}
		m.tree, m.stages, err = mergeInMemory(ctx, git, theirs)
		return err
	})
	if err != nil {
		return mergeResult{}, task.Errorf(task.ErrFailed, "%.12s and %.12s cannot be merged: %w", ours, theirs, err)
	}
	return m, nil
}

// prepareMergeDir gives a neutral git's work tree the attributes that a commit has. It also links the
// submodules that are checked out, in which git looks whether one side's commit contains the other's.
func (c cli) prepareMergeDir(ctx context.Context, dir, commit string) error {
	files, err := c.listTree(ctx, commit)
	if err != nil {
		return err
	}
	for _, file := range files {
		name, content := file.Path, ""
		switch mode, id, _ := strings.Cut(file.ID, ":"); {
		case isSubmodule(file) && c.hasRepoAt(name):
			name, content = name+"/.git", "gitdir: "+gitDirOf(filepath.Join(c.dir, name))
		case path.Base(name) == ".gitattributes" && strings.HasPrefix(mode, "100"): // a regular file
			content, err = c.git.run(ctx, "cat-file", "blob", id)
			if err != nil {
				return err
			}
		}
		if content == "" || !filepath.IsLocal(name) {
			continue
		}
		if err := os.MkdirAll(filepath.Join(dir, path.Dir(name)), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content+"\n"), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// mergeInMemory merges a commit with a neutral git's HEAD.
func mergeInMemory(ctx context.Context, git program, theirs string) (tree string, stages []string, err error) {
	var out strings.Builder
	err = git.stream(ctx, &out, "merge-tree", "--write-tree", "--no-messages", "-z", "HEAD", theirs)
	fields := records(out.String())
	if err != nil && !isExitOne(err) || len(fields) == 0 {
		return "", nil, err
	}
	return fields[0], fields[1:], nil
}

// mergeByIndex is mergeInMemory for a git that has no merge-tree --write-tree, with which subtasks still work.
func mergeByIndex(ctx context.Context, git program, bases []string, theirs string) (tree string, stages []string, err error) {
	// Git writes the merged files to the work tree, where the work's own attributes must not count.
	if err := os.WriteFile(filepath.Join(git.dir, ".git", "info", "attributes"), []byte(neutralAttributes+"* !merge\n"), 0o600); err != nil {
		return "", nil, err
	}
	if _, err := git.run(ctx, "read-tree", "--reset", "-u", "HEAD"); err != nil {
		return "", nil, err
	}
	args := slices.Concat([]string{"merge-recursive"}, bases, []string{"--", "HEAD", theirs})
	if _, err := git.run(ctx, args...); err != nil && !isExitOne(err) {
		return "", nil, err
	}
	out, err := git.run(ctx, "ls-files", "--unmerged", "-z")
	if err != nil {
		return "", nil, err
	}
	stages = records(out)
	if err := updateIndex(ctx, git, unmergedPaths(stages), "--add", "--remove", "--replace"); err != nil {
		return "", nil, err
	}
	tree, err = git.run(ctx, "write-tree")
	return tree, stages, err
}

// merge does what git merge does to a checkout, with the result of [cli.computeMerge].
// It returns the files that conflict. If there are any, the merge is left in progress.
func (c *checkout) merge(ctx context.Context, branch, commit, message string, byProducts []task.File) (conflicts []string, err error) {
	if err := c.checkIdle(ctx); err != nil {
		if open, _ := c.noteConflicts(ctx); len(open) > 0 { // an earlier merge still waits for these
			return open, nil
		}
		return nil, err
	}
	head, err := c.Head(ctx)
	if err != nil {
		return nil, err
	}
	m, err := c.computeMerge(ctx, head.Commit, commit)
	if err != nil || m.base == commit {
		return nil, err
	}
	tip := task.Commit{ID: commit}
	if m.base != head.Commit && len(m.stages) == 0 {
		tip, err = c.commitMerge(ctx, task.Commit{Parent: head.Commit, Tree: m.tree, Message: message + "\n"}, commit)
		if err != nil {
			return nil, err
		}
	}
	err = c.whileSwitching(ctx, branch, m.tree, byProducts, func(w switcher, s fileSwitch) error {
		_, _ = c.changingIndex().run(ctx, "update-index", "-q", "--refresh") // it fails if a file has changes, which write judges
		if err := w.write(ctx, withoutHooks(c.changingIndex()), s); err != nil {
			return err
		}
		if len(m.stages) == 0 {
			quiet := c.cli
			quiet.git = withoutHooks(c.git)
			return quiet.setBranch(ctx, branch, head.Commit, tip.ID)
		}
		if err := c.stopAtConflicts(ctx, m.stages, commit, message); err != nil {
			return err
		}
		c.AsMerged = nil
		conflicts, err = c.noteConflicts(ctx)
		return err
	})
	return conflicts, err
}

// stopAtConflicts leaves the index and the git directory as git merge would, so that a person can go on with git's own commands.
func (c cli) stopAtConflicts(ctx context.Context, stages []string, commit, message string) error {
	git, conflicts := c.changingIndex(), unmergedPaths(stages)
	index, err := c.unusualEntries(ctx)
	if err != nil {
		return err
	}
	for _, entry := range index {
		if entry.skipped && slices.Contains(conflicts, entry.Path) && !exists(filepath.Join(c.dir, entry.Path)) {
			// A sparse checkout has left the file out, and nobody could resolve it.
			if err := updateIndex(ctx, git, []string{entry.Path}, "--no-skip-worktree"); err != nil {
				return err
			}
			if _, err := git.run(ctx, "checkout-index", "--", entry.Path); err != nil {
				return err
			}
		}
	}
	var info strings.Builder
	for _, name := range conflicts {
		info.WriteString("0 " + commit + "\t" + name + "\x00") // mode 0 removes the entry, whatever the id
	}
	info.WriteString(strings.Join(stages, "\x00") + "\x00")
	if _, err := git.withStdin(info.String()).run(ctx, "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(c.gitDir, "MERGE_MSG"), []byte(message+"\n"), 0o644); err != nil {
		return err
	}
	return c.replaceLikeGit(filepath.Join(c.gitDir, "MERGE_HEAD"), func() ([]byte, error) { return []byte(commit + "\n"), nil })
}
