package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/evidence"
	"github.com/longhaul/longhaul/task/repo"
)

// A Repo is a repository that is worked on with the git program. Its methods do not validate their arguments, so pass
// ids that come from stored state through [CheckIDs] first.
type Repo struct {
	Layout
	Git     Program
	poolDir string
}

// At returns the location of another repository, to be opened with the same pool and git.
func (r Repo) At(dir string) Location { return Pool{Dir: r.poolDir, Git: r.Git}.At(dir) }

// HeadsPrefix starts the ref of every branch.
const HeadsPrefix = "refs/heads/"

// RefsPrefix starts the refs that are Longhaul's own.
const RefsPrefix = "refs/longhaul/"

// CheckIDs refuses anything but full object ids, so that text from a state file cannot become an option of git's.
func CheckIDs(ids ...string) error {
	for _, id := range ids {
		if len(id) != 40 && len(id) != 64 || strings.Trim(id, "0123456789abcdef") != "" {
			return task.Errorf(task.ErrNotFound, "%q is not a git object id", id)
		}
	}
	return nil
}

// CheckBranch refuses a name that a branch cannot have.
func CheckBranch(branch string) error {
	if plumbing.NewBranchReferenceName(branch).Validate() != nil {
		return task.Errorf(task.ErrInvalid, "%q is not a branch name", branch)
	}
	return nil
}

// Head returns what is checked out. If there is no commit yet, the error matches [task.ErrNotFound].
func (r Repo) Head(ctx context.Context) (repo.Head, error) {
	out, err := r.Git.Run(ctx, "rev-parse", "HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD", "--")
	lines := strings.Split(out, "\n")
	if err != nil || len(lines) < 3 {
		if _, unborn := r.Git.Run(ctx, "rev-parse", "--quiet", "--verify", "HEAD"); IsExitOne(unborn) {
			return repo.Head{}, ErrNoCommit(r.Dir)
		}
		return repo.Head{}, task.Errorf(task.ErrFailed, "reading HEAD in %s: %w", r.Dir, err)
	}
	head := repo.Head{Commit: lines[0], Tree: lines[1]}
	if branch, attached := strings.CutPrefix(lines[2], HeadsPrefix); attached {
		head.Branch = branch
	}
	return head, nil
}

// ErrNoCommit returns the error for a repository whose HEAD has no commit yet.
func ErrNoCommit(dir string) error {
	return task.Errorf(task.ErrNotFound, "the repository in %s has no commit", dir)
}

// ErrNoSuchCommit returns the error for a commit that the repository lacks.
func ErrNoSuchCommit(id string) error {
	return task.Errorf(task.ErrNotFound, "the repository has no commit %s", id)
}

// Tip returns the commit of a branch, or "" if there is no such branch.
func (r Repo) Tip(ctx context.Context, branch string) (string, error) {
	return r.Resolve(ctx, HeadsPrefix+branch)
}

// Resolve returns what a ref points at, or "" if there is no such ref.
func (r Repo) Resolve(ctx context.Context, ref string) (string, error) {
	id, err := r.Git.Run(ctx, "rev-parse", "--quiet", "--verify", ref)
	if IsExitOne(err) {
		return "", nil
	}
	return id, err
}

// MergeHead returns the commit that is being merged, or "" if no merge is in progress. MERGE_HEAD is a file even in a
// reftable repository.
func (r Repo) MergeHead(ctx context.Context) (string, error) {
	if !Exists(filepath.Join(r.GitDir, "MERGE_HEAD")) {
		return "", nil
	}
	return r.Resolve(ctx, "MERGE_HEAD")
}

// Log returns up to limit commits, starting at from and following first parents.
func (r Repo) Log(ctx context.Context, from string, limit int) (log []repo.Commit, err error) {
	commits, err := r.Commits(ctx, "--first-parent", "--max-count="+strconv.Itoa(limit), from)
	if err != nil {
		if _, missing := r.Git.Run(ctx, "cat-file", "-e", from); IsExitOne(missing) {
			return nil, ErrNoSuchCommit(from)
		}
	}
	for _, commit := range commits {
		log = append(log, repo.Commit{ID: commit.ID, Tree: commit.Tree, Parent: append(commit.Parents, "")[0], Message: commit.Message})
	}
	return log, err
}

// Contains reports whether commit is tip or one of its ancestors.
func (r Repo) Contains(ctx context.Context, tip, commit string) (bool, error) {
	_, err := r.Git.Run(ctx, "merge-base", "--is-ancestor", commit, tip)
	if IsExitOne(err) {
		return false, nil
	}
	return err == nil, err
}

// SetBranch moves a branch, provided that it is at from. An empty from means that the branch must not exist.
func (r Repo) SetBranch(ctx context.Context, branch, from, to string) error {
	_, err := r.ChangingRefs(HeadsPrefix+branch).Run(ctx, "update-ref", "-m", "longhaul", HeadsPrefix+branch, to, from)
	return err
}

// DeleteBranch deletes a branch, wherever it is.
func (r Repo) DeleteBranch(ctx context.Context, branch string) error {
	_, err := r.ChangingRefs(HeadsPrefix+branch, "packed-refs").Run(ctx, "update-ref", "-d", HeadsPrefix+branch)
	return err
}

// SetHead points HEAD at a branch, and changes no file.
func (r Repo) SetHead(ctx context.Context, branch string) error {
	_, err := r.ChangingRefs().Run(ctx, "symbolic-ref", "-m", "longhaul: moving to "+branch, "HEAD", HeadsPrefix+branch)
	return err
}

// ResetIndex makes the index match HEAD, and changes no file.
func (r Repo) ResetIndex(ctx context.Context) error {
	if err := r.CheckIdle(ctx); err != nil {
		return err
	}
	_, err := r.ChangingIndex().Run(ctx, "reset", "--quiet", "--", ".")
	return err
}

// Export checks out a commit or tree in the empty directory dir. It makes a clone that shares the objects, so that checks can
// use git there without touching this repository.
func (r Repo) Export(ctx context.Context, content, dir string) error {
	prog := r.Git.In(dir).WithoutHooks().withoutSync()
	// The clone checks the ownership of this repository again, under other paths,
	// and ignores any safe.directory that came from the environment.
	trusting := prog.WithConfig("safe.directory="+r.GitDir, "safe.directory="+r.CommonDir, "safe.directory="+filepath.Join(r.Dir, ".git"))
	uploadPack := "--upload-pack=" + text.ShellLine(r.Git.Path, "-c", "safe.directory=*", "upload-pack")
	_, err := trusting.Run(ctx, "clone", "--quiet", "--shared", "--no-checkout", "--config=remote.origin.pushurl="+os.DevNull,
		uploadPack, "--", r.Dir, ".")
	if err != nil {
		return err
	}
	// The clone of a shallow repository borrows nothing, so it would lack content that is on no branch.
	if alternates := filepath.Join(dir, ".git", "objects", "info", "alternates"); !Exists(alternates) {
		if err := os.WriteFile(alternates, []byte(filepath.Join(r.CommonDir, "objects")+"\n"), 0o644); err != nil {
			return err
		}
	}
	commit, err := r.CommitFor(ctx, prog, content)
	if err != nil {
		return err
	}
	// A machine that has only fetched a task does not have its Git LFS files yet, so LFS must ask the remote.
	if origin, _ := r.Git.Run(ctx, "config", "remote.origin.url"); r.own && origin != "" {
		prog = prog.WithConfig("remote.lfsdefault=published", "remote.published.url="+origin)
	}
	if _, err := prog.Run(ctx, "checkout", "--quiet", "--detach", commit, "--"); err != nil {
		return err
	}
	return r.exportSubmodules(ctx, content, dir)
}

// CommitFor returns a commit that has exactly content, which is a commit or a tree. For a tree that HEAD does not have,
// it makes a commit on top of HEAD. That is stored in the repository where borrower runs, which must borrow this one's
// objects.
func (r Repo) CommitFor(ctx context.Context, borrower Program, content string) (string, error) {
	kind, err := r.Git.Run(ctx, "cat-file", "-t", content)
	if err != nil || kind != "tree" {
		return content, err
	}
	head, err := r.Head(ctx)
	if err != nil || head.Tree == content {
		return head.Commit, err
	}
	return Settings{}.Committer(borrower).Run(ctx, "commit-tree", "--no-gpg-sign", "-p", head.Commit, "-m", "Uncommitted work", content)
}

// exportSubmodules exports the submodules that are checked out here. It copies them from this checkout, so nothing is
// fetched.
func (r Repo) exportSubmodules(ctx context.Context, content, dir string) error {
	submodules, err := r.SubmodulesIn(ctx, content)
	for _, sub := range r.CheckedOut(submodules) {
		if r.SubmoduleHead(ctx, sub.Path) == "" { // a nested repository with no commit has nothing to export
			continue
		}
		source, err := r.At(filepath.Join(r.Dir, sub.Path)).Open()
		if err == nil {
			err = source.Export(ctx, sub.Commit, filepath.Join(dir, sub.Path))
		}
		if err != nil {
			return fmt.Errorf("submodule %s: %w", sub.Path, err)
		}
	}
	return err
}

// Commits returns the commits that git rev-list finds with the given arguments.
func (r Repo) Commits(ctx context.Context, args ...string) (commits []evidence.Commit, err error) {
	out, err := r.Git.Run(ctx, slices.Concat([]string{"rev-list", "--encoding=UTF-8", "--format=%x00%H %T %P%n%B%x00"}, args,
		[]string{"--"})...)
	// rev-list prints a "commit <id>" line before each record, which is skipped.
	for parts := strings.Split(out, "\x00"); len(parts) > 2; parts = parts[2:] {
		header, message, _ := strings.Cut(parts[1], "\n")
		ids := strings.Fields(header)
		commits = append(commits, evidence.Commit{ID: ids[0], Tree: ids[1], Parents: ids[2:], Message: message})
	}
	return commits, err
}

// WithScratchObjects calls fn with a Repo that reads this one's objects, but writes new ones to a temporary directory.
func (r Repo) WithScratchObjects(fn func(Repo) error) error {
	temp, err := os.MkdirTemp("", "longhaul-objects-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	if err := os.Mkdir(filepath.Join(temp, "info"), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(temp, "info", "alternates"), []byte(filepath.Join(r.CommonDir, "objects")+"\n"),
		0o600); err != nil {
		return err
	}
	r.Git = r.Git.withoutSync().WithEnv("GIT_OBJECT_DIRECTORY=" + temp).WithConfig("lfs.storage=" + filepath.Join(temp, "lfs"))
	return fn(r)
}

// A ListedWorktree is one of the checkouts of a repository. Branch is empty if its HEAD is detached.
type ListedWorktree struct{ Dir, Branch string }

// ListWorktrees returns the repository's checkouts, except those whose directory is gone.
func (r Repo) ListWorktrees(ctx context.Context) (trees []ListedWorktree, err error) {
	var out string
	err = r.WhileSharing(ctx, "worktrees", func() (err error) {
		out, err = r.Git.Run(ctx, "worktree", "list", "--porcelain", "-z")
		return err
	})
	for entry := range strings.SplitSeq(out, "\x00\x00") {
		var tree ListedWorktree
		for _, line := range Records(entry) {
			if dir, ok := strings.CutPrefix(line, "worktree "); ok {
				tree.Dir = fspath.Resolve(dir)
			} else if branch, ok := strings.CutPrefix(line, "branch "+HeadsPrefix); ok {
				tree.Branch = branch
			}
		}
		// For a submodule, or a repository with a separate git directory, git lists the git directory.
		if SameDir(tree.Dir, r.GitDir) {
			tree.Dir = r.Dir
		}
		if tree.Dir != "" && Exists(filepath.Join(tree.Dir, ".git")) {
			trees = append(trees, tree)
		}
	}
	return trees, err
}
