package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/longhaul/longhaul/task"
)

// pure is the engine that uses go-git alone. It stays away from go-git's
// Worktree, whose checkout and reset delete ignored files.
type pure struct {
	layout
	git *git.Repository
}

func openPure(l layout) (pure, error) {
	repository, err := git.PlainOpenWithOptions(l.dir, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
	if err != nil {
		return pure{}, needsGit("opening %s (%v)", l.dir, err)
	}
	return pure{l, repository}, nil
}

func needsGit(format string, args ...any) error {
	return task.Errorf(task.ErrUnsupported, "%s needs the git program; install git and put it on PATH", fmt.Sprintf(format, args...))
}

func (p pure) Head(context.Context) (task.Head, error) {
	ref, err := p.git.Head()
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return task.Head{}, noCommit(p.dir)
	}
	var commit *object.Commit
	if err == nil {
		commit, err = p.git.CommitObject(ref.Hash())
	}
	if err != nil {
		return task.Head{}, fmt.Errorf("reading HEAD in %s: %w", p.dir, err)
	}
	head := task.Head{Commit: commit.Hash.String(), Tree: commit.TreeHash.String()}
	if ref.Name().IsBranch() {
		head.Branch = ref.Name().Short()
	}
	return head, nil
}

func (p pure) Tip(_ context.Context, branch string) (string, error) {
	ref, err := p.git.Reference(plumbing.NewBranchReferenceName(branch), true)
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return ref.Hash().String(), nil
}

func (p pure) Log(_ context.Context, from string, limit int) ([]task.Commit, error) {
	var commits []task.Commit
	for next := from; next != "" && len(commits) < limit; next = commits[len(commits)-1].Parent {
		c, err := p.git.CommitObject(plumbing.NewHash(next))
		switch {
		case errors.Is(err, plumbing.ErrObjectNotFound) && next == from:
			return nil, noSuchCommit(from)
		case errors.Is(err, plumbing.ErrObjectNotFound):
			return commits, nil // a shallow clone ends here
		case err != nil:
			return nil, err
		}
		commit := task.Commit{ID: next, Tree: c.TreeHash.String(), Message: c.Message}
		if len(c.ParentHashes) > 0 {
			commit.Parent = c.ParentHashes[0].String()
		}
		commits = append(commits, commit)
	}
	return commits, nil
}

func (p pure) Contains(_ context.Context, tip, commit string) (bool, error) {
	ancestor, err1 := p.git.CommitObject(plumbing.NewHash(commit))
	descendant, err2 := p.git.CommitObject(plumbing.NewHash(tip))
	if err := errors.Join(err1, err2); err != nil {
		return false, err
	}
	return ancestor.IsAncestor(descendant)
}

// tree returns the tree with the given id, or that of the commit with it.
func (p pure) tree(id string) (*object.Tree, error) {
	if commit, err := p.git.CommitObject(plumbing.NewHash(id)); err == nil {
		return commit.Tree()
	}
	return p.git.TreeObject(plumbing.NewHash(id))
}

func (p pure) Diff(ctx context.Context, from, to string) ([]task.Change, error) {
	before, err1 := p.tree(from)
	after, err2 := p.tree(to)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	diff, err := object.DiffTreeContext(ctx, before, after)
	if err != nil {
		return nil, err
	}
	var changes []task.Change
	for _, d := range diff {
		change := task.Change{File: task.File{Path: d.To.Name, ID: entryID(d.To.TreeEntry)}, Kind: task.Modified}
		switch {
		case d.From.Name == "":
			change.Kind = task.Added
		case d.To.Name == "":
			change = task.Change{File: task.File{Path: d.From.Name}, Kind: task.Deleted}
		}
		patch, err := d.PatchContext(ctx)
		if err != nil {
			return nil, err
		}
		for _, stat := range patch.Stats() {
			change.Insertions, change.Deletions = stat.Addition, stat.Deletion
		}
		changes = append(changes, change)
	}
	slices.SortFunc(changes, func(a, b task.Change) int { return cmp.Compare(a.Path, b.Path) })
	return changes, nil
}

func entryID(e object.TreeEntry) string {
	return fileID(fmt.Sprintf("%06o", uint32(e.Mode)), e.Hash.String())
}

func (p pure) export(_ context.Context, commit, dir string) error {
	tree, err := p.tree(commit)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return tree.Files().ForEach(func(f *object.File) error {
		if err := root.MkdirAll(path.Dir(f.Name), 0o755); err != nil {
			return err
		}
		return writeFile(root, f)
	})
}

func writeFile(root *os.Root, f *object.File) error {
	if f.Mode == filemode.Symlink {
		target, err := f.Contents()
		if err != nil {
			return err
		}
		return root.Symlink(target, f.Name)
	}
	content, err := f.Reader()
	if err != nil {
		return err
	}
	defer content.Close()
	out, err := root.OpenFile(f.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, os.FileMode(f.Mode)&os.ModePerm)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Close())
}
