package worktree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// fillSubmodules checks out each submodule at the commit that the index names, unless someone has moved it themselves.
// It tries once for each commit, and returns a warning if that fails.
func (c *openWorktree) fillSubmodules(ctx context.Context, project string) (warnings []string, err error) {
	wanted, err := c.ListSubmodules(ctx)
	changed := false
	for _, sub := range wanted {
		was := c.Submodules[sub.Path]
		if was == sub.Commit {
			continue
		}
		if at := c.SubmoduleHead(ctx, sub.Path); at == "" || at == was {
			if err := fillSubmodule(ctx, c.Repo, sub, project); err != nil {
				warnings = append(warnings, fmt.Sprintf("the submodule %s could not be filled (%v); "+
					"run git submodule update --init there", filepath.Join(c.Dir, sub.Path), err))
			}
		}
		if c.Submodules == nil {
			c.Submodules = map[string]string{}
		}
		c.Submodules[sub.Path], changed = sub.Commit, true
	}
	if err := cmp.Or(err, ctx.Err()); err != nil || !changed {
		return warnings, err
	}
	return warnings, c.save(ctx)
}

// fillSubmodule checks out one submodule. It prefers the project's own copy, which needs no network and no password.
func fillSubmodule(ctx context.Context, r git.Repo, sub git.Submodule, project string) error {
	source, dir := filepath.Join(project, sub.Path), filepath.Join(r.Dir, sub.Path)
	if git.Exists(filepath.Join(source, ".git")) && cloneSubmodule(ctx, r, source, dir, sub.Commit) == nil {
		inner := r.Inside(sub)
		nested, err := inner.ListSubmodules(ctx)
		for _, sub := range nested {
			err = errors.Join(err, fillSubmodule(ctx, inner, sub, source))
		}
		return err
	}
	// submodule.active does the job of --init without changing the configuration, which the user's checkout shares.
	prog := r.Git.WithoutHooks().WithConfig("submodule.active=.").WithEnv("GIT_LITERAL_PATHSPECS=1")
	out, err := prog.Supervise(ctx, git.TransferTimeout, "submodule", "update", "--quiet", "--checkout", "--recursive", "--", sub.Path)
	if err != nil {
		return errors.New(text.Brief(text.Redact(cmp.Or(out, err.Error())), 300))
	}
	return nil
}

func cloneSubmodule(ctx context.Context, r git.Repo, source, dir, commit string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	prog := r.Git.In(dir).WithoutHooks()
	if !git.Exists(filepath.Join(dir, ".git")) {
		if _, err := prog.Run(ctx, "clone", "--quiet", "--no-checkout", "--", source, "."); err != nil {
			return err
		}
		if origin, _ := r.Git.In(source).Run(ctx, "config", "remote.origin.url"); origin != "" {
			_, _ = prog.Run(ctx, "remote", "set-url", "--", "origin", origin) // otherwise it fetches through the project
		}
	} else {
		_, _ = prog.Run(ctx, "fetch", "--quiet", "--no-tags", "--", source, commit) // if the commit is missing, checkout says so
	}
	_, err := prog.Run(ctx, "checkout", "--quiet", "--no-overwrite-ignore", "--detach", commit, "--")
	return err
}

// checkNestedWork refuses any change that a subtask has made to its submodules. No commit of the worktree holds what
// lies within them, so the change would not be merged and would be deleted with the worktree.
func (w *Worktree) checkNestedWork(ctx context.Context, c *openWorktree, submodules []git.Submodule) error {
	if w.lasting {
		return nil
	}
	fork := sync.OnceValues(func() (string, error) { return w.main.Git.Run(ctx, "merge-base", "HEAD", git.HeadsPrefix+w.branch) })
	for _, sub := range c.CheckedOut(submodules) {
		base, err := fork()
		if err != nil {
			return err
		}
		known, _ := c.Git.Run(ctx, "rev-parse", "--verify", "--quiet", base+":"+sub.Path) // it fails for a new submodule
		if known != sub.Commit && c.Submodules[sub.Path] != sub.Commit {
			return task.Errorf(task.ErrConflict, "%s is a repository of its own, whose commits cannot be merged; "+
				"remove its .git to make it ordinary files, or move it out of the worktree",
				filepath.Join(c.Dir, sub.Path))
		}
	}
	return c.checkNestedFiles(ctx, submodules)
}

// checkNestedFiles refuses edits within submodules, and new files there that are not by-products.
func (c *openWorktree) checkNestedFiles(ctx context.Context, submodules []git.Submodule) error {
	for _, sub := range c.CheckedOut(submodules) {
		inner := c.Inside(sub)
		edits, err := inner.Git.Run(ctx, "status", "--porcelain", "--untracked-files=no")
		if err != nil {
			return err
		}
		if edits != "" {
			return task.Errorf(task.ErrConflict, "the submodule %s has edits, which cannot be merged; undo them, "+
				"and make them in the project's own checkout", inner.Dir)
		}
	}
	loose, err := looseFilesIn(ctx, c.Repo, submodules)
	if work := loose.changedFrom(c.LooseByProducts); len(work) > 0 {
		return task.Errorf(task.ErrConflict, "git commits no file within a submodule, such as %s in %s; move or remove each. "+
			"If .gitmodules does not list the directory, git rm --cached --force makes it an ordinary one", text.List(work, 5), c.Dir)
	}
	return err
}

// checkNestedCommits refuses if a submodule has a commit or a stash that neither its remotes nor the project's copy has.
func (c *openWorktree) checkNestedCommits(ctx context.Context, submodules []git.Submodule, project string) error {
	for _, sub := range c.CheckedOut(submodules) {
		if err := checkAllElsewhere(ctx, c.Inside(sub), c.Submodules[sub.Path], filepath.Join(project, sub.Path)); err != nil {
			return err
		}
	}
	return nil
}

// checkAllElsewhere is checkNestedCommits for one submodule and those within it. filled is the commit that it was
// checked out at, if any, and source is the project's copy of it.
func checkAllElsewhere(ctx context.Context, r git.Repo, filled, source string) error {
	own, err := ownCommits(ctx, r, filled)
	if err != nil {
		return err
	}
	if len(own) > 0 {
		found, err := r.Git.In(source).WithStdin(strings.Join(own, "\n")+"\n").Run(ctx, "cat-file", "--batch-check")
		if err != nil || strings.Contains(found, " missing") {
			return task.Errorf(task.ErrConflict, "the submodule %s has work that is nowhere else; push it, or delete its branch, "+
				"tag or stash", r.Dir)
		}
	}
	deeper, err := r.ListSubmodules(ctx)
	for _, sub := range r.CheckedOut(deeper) {
		if err := checkAllElsewhere(ctx, r.Inside(sub), sub.Commit, filepath.Join(source, sub.Path)); err != nil {
			return err
		}
	}
	return err
}

// ownCommits lists the commits of a submodule's refs that are neither on its remotes nor in the history of filled.
func ownCommits(ctx context.Context, r git.Repo, filled string) ([]string, error) {
	heldBy := func(refs ...string) ([]string, error) {
		args := slices.Concat([]string{"rev-list", "--ignore-missing"}, refs, []string{"--not", "--remotes"}, strings.Fields(filled))
		out, err := r.Git.Run(ctx, append(args, "--")...)
		return strings.Fields(out), err
	}
	own, err := heldBy("--exclude=refs/tags/*", "--all")
	if err != nil {
		return nil, err
	}
	tagged, err := heldBy("--tags")
	if err != nil || len(tagged) == 0 {
		return own, err
	}
	// Git does not note which tags a remote has. A commit that was made here is in a reflog, and one that was fetched is not.
	logged, err := heldBy("--reflog")
	return append(own, slices.DeleteFunc(logged, func(commit string) bool { return !slices.Contains(tagged, commit) })...), err
}

// looseFiles holds a digest, by name, of each file within submodules that no repository tracks or ignores.
type looseFiles map[string]string

// changedFrom returns the sorted names of the files that earlier lacks or has with other content.
func (files looseFiles) changedFrom(earlier looseFiles) (names []string) {
	for name, digest := range files {
		if earlier[name] != digest {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func allLooseFiles(ctx context.Context, r git.Repo) (looseFiles, error) {
	submodules, err := r.ListSubmodules(ctx)
	if err != nil {
		return nil, err
	}
	return looseFilesIn(ctx, r, submodules)
}

func looseFilesIn(ctx context.Context, r git.Repo, submodules []git.Submodule) (looseFiles, error) {
	names, err := looseNames(ctx, r, submodules)
	if err != nil {
		return nil, err
	}
	files := looseFiles{}
	for _, name := range names {
		digest, err := digestAll(filepath.Join(r.Dir, name))
		if err != nil && !git.Exists(filepath.Join(r.Dir, name)) { // it has gone since it was listed
			continue
		}
		if err != nil {
			return nil, err
		}
		files[name] = digest
	}
	return files, nil
}

func looseNames(ctx context.Context, r git.Repo, submodules []git.Submodule) (names []string, err error) {
	for _, sub := range submodules {
		found, err := untrackedIn(ctx, r, sub)
		if err != nil {
			return nil, err
		}
		names = append(names, slices.DeleteFunc(found, filename.IsLitter)...)
	}
	ignored, err := r.IgnoredAmong(ctx, names, "--no-index")
	slices.Sort(ignored)
	return slices.DeleteFunc(names, func(name string) bool {
		_, found := slices.BinarySearch(ignored, name)
		return found
	}), err
}

func untrackedIn(ctx context.Context, r git.Repo, sub git.Submodule) (names []string, err error) {
	isDir := func(name string) bool {
		info, err := os.Lstat(filepath.Join(r.Dir, name))
		return err == nil && info.IsDir()
	}
	if !isDir(sub.Path) || r.NotADirectoryAbove(sub.Path) != "" { // whatever has taken its place is in a snapshot
		return nil, nil
	}
	if !r.HasRepoAt(sub.Path) {
		names, err = r.Leaves(sub.Path)
		return slices.DeleteFunc(names, isDir), err
	}
	inner := r.Inside(sub)
	untracked, err := inner.Git.Run(ctx, "ls-files", "--others", "--exclude-standard", "-z")
	if err != nil {
		return nil, err
	}
	deeper, err := inner.ListSubmodules(ctx)
	if err != nil {
		return nil, err
	}
	loose, err := looseNames(ctx, inner, deeper)
	for _, name := range append(git.Records(untracked), loose...) {
		names = append(names, sub.Path+"/"+name)
	}
	return names, err
}

// digestAll returns a digest of a file, a link, or everything in a directory. Git lists an untracked repository as one
// directory.
func digestAll(root string) (string, error) {
	digest := sha256.New()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target, _ := os.Readlink(path) // most files are not links
		fmt.Fprintf(digest, "%q %q\n", path[len(root):], target)
		if !entry.Type().IsRegular() {
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(digest, file)
		return err
	})
	return fmt.Sprintf("%x", digest.Sum(nil)), err
}
