// Package gogit works on a repository with go-git alone, for hosts that lack the git program. What go-git would get
// wrong is refused with [task.ErrUnsupported]. Start with [Open].
package gogit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/task/repo"
)

// A Repo is a repository that is worked on with go-git. Its methods have the contracts of their namesakes in the
// packages git and snapshot. It does not use go-git's Worktree, whose checkout and reset delete ignored files.
type Repo struct {
	git.Layout
	objects *gogit.Repository
}

// Open opens a repository.
func Open(l git.Layout) (Repo, error) {
	repository, err := gogit.PlainOpenWithOptions(l.Dir, &gogit.PlainOpenOptions{EnableDotGitCommonDir: true})
	if err != nil {
		return Repo{}, git.ErrNeedsProgram("opening %s (%v)", l.Dir, err)
	}
	return Repo{l, repository}, nil
}

// Init makes an empty repository in dir.
func Init(dir string) error {
	_, err := gogit.PlainInit(dir, false)
	return err
}

// Head returns what is checked out.
func (p Repo) Head(context.Context) (repo.Head, error) {
	ref, err := p.objects.Head()
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return repo.Head{}, git.ErrNoCommit(p.Dir)
	}
	var commit *object.Commit
	if err == nil {
		commit, err = p.objects.CommitObject(ref.Hash())
	}
	if err != nil {
		return repo.Head{}, fmt.Errorf("reading HEAD in %s: %w", p.Dir, err)
	}
	head := repo.Head{Commit: commit.Hash.String(), Tree: commit.TreeHash.String()}
	if ref.Name().IsBranch() {
		head.Branch = ref.Name().Short()
	}
	return head, nil
}

// Tip returns the commit of a branch, or "" if there is no such branch.
func (p Repo) Tip(_ context.Context, branch string) (string, error) {
	ref, err := p.objects.Reference(plumbing.NewBranchReferenceName(branch), true)
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return ref.Hash().String(), nil
}

// Log returns up to limit commits, starting at from and following first parents.
func (p Repo) Log(_ context.Context, from string, limit int) ([]repo.Commit, error) {
	var commits []repo.Commit
	for next := from; next != "" && len(commits) < limit; next = commits[len(commits)-1].Parent {
		c, err := p.objects.CommitObject(plumbing.NewHash(next))
		switch {
		case errors.Is(err, plumbing.ErrObjectNotFound) && next == from:
			return nil, git.ErrNoSuchCommit(from)
		case errors.Is(err, plumbing.ErrObjectNotFound):
			return commits, nil // a shallow clone ends here
		case err != nil:
			return nil, err
		}
		commit := repo.Commit{ID: next, Tree: c.TreeHash.String(), Message: c.Message}
		if len(c.ParentHashes) > 0 {
			commit.Parent = c.ParentHashes[0].String()
		}
		commits = append(commits, commit)
	}
	return commits, nil
}

// Contains reports whether commit is tip or one of its ancestors.
func (p Repo) Contains(_ context.Context, tip, commit string) (bool, error) {
	ancestor, err1 := p.objects.CommitObject(plumbing.NewHash(commit))
	descendant, err2 := p.objects.CommitObject(plumbing.NewHash(tip))
	if err := errors.Join(err1, err2); err != nil {
		return false, err
	}
	return ancestor.IsAncestor(descendant)
}

// tree returns the tree with the given id, or the tree of the commit with that id.
func (p Repo) tree(id string) (*object.Tree, error) {
	if commit, err := p.objects.CommitObject(plumbing.NewHash(id)); err == nil {
		return commit.Tree()
	}
	return p.objects.TreeObject(plumbing.NewHash(id))
}

// Diff returns the changes between two commits or trees, sorted by path.
func (p Repo) Diff(ctx context.Context, from, to string) ([]repo.Change, error) {
	before, err1 := p.tree(from)
	after, err2 := p.tree(to)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	diff, err := object.DiffTreeContext(ctx, before, after)
	if err != nil {
		return nil, err
	}
	var changes []repo.Change
	for _, d := range diff {
		change := repo.Change{File: repo.File{Path: d.To.Name, ID: entryID(d.To.TreeEntry)}, Kind: repo.Modified}
		switch {
		case d.From.Name == "":
			change.Kind = repo.Added
		case d.To.Name == "":
			change = repo.Change{File: repo.File{Path: d.From.Name}, Kind: repo.Deleted}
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
	slices.SortFunc(changes, func(a, b repo.Change) int { return cmp.Compare(a.Path, b.Path) })
	return changes, nil
}

func entryID(e object.TreeEntry) string {
	return git.FileID(fmt.Sprintf("%06o", uint32(e.Mode)), e.Hash.String())
}

// Export writes the files of a commit to the empty directory dir, which gets no .git.
func (p Repo) Export(_ context.Context, commit, dir string) error {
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

// Paths returns the paths of all the files of a commit or tree.
func (p Repo) Paths(_ context.Context, id string) (names []string, err error) {
	tree, err := p.tree(id)
	if err != nil {
		return nil, err
	}
	err = tree.Files().ForEach(func(f *object.File) error {
		names = append(names, f.Name)
		return nil
	})
	return names, err
}

// Files returns all the files of a commit or tree.
func (p Repo) Files(_ context.Context, id string) (files []repo.File, err error) {
	tree, err := p.tree(id)
	if err != nil {
		return nil, err
	}
	walker := object.NewTreeWalker(tree, true, nil)
	defer walker.Close()
	for {
		name, entry, err := walker.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		if entry.Mode != filemode.Dir {
			files = append(files, repo.File{Path: name, ID: entryID(entry)})
		}
	}
}

// ReadFile returns up to limit bytes of a file in a commit's root, and its mode. The mode is "" if there is no such
// file.
func (p Repo) ReadFile(_ context.Context, commit, name string, limit int) (data []byte, mode string, err error) {
	tree, err := p.tree(commit)
	if err != nil {
		return nil, "", err
	}
	i := slices.IndexFunc(tree.Entries, func(e object.TreeEntry) bool { return e.Name == name })
	if i < 0 {
		return nil, "", nil
	}
	mode = strings.TrimPrefix(tree.Entries[i].Mode.String(), "0")
	if !tree.Entries[i].Mode.IsFile() {
		return nil, mode, nil
	}
	file, err := tree.TreeEntryFile(&tree.Entries[i])
	if err != nil {
		return nil, "", err
	}
	content, err := file.Reader()
	if err != nil {
		return nil, "", err
	}
	defer content.Close()
	data, err = io.ReadAll(io.LimitReader(content, int64(limit)))
	return data, mode, err
}

// ReadBlobs visits each of files that the repository has stored, and returns the others.
func (p Repo) ReadBlobs(_ context.Context, files []repo.File, limit int64, visit func(repo.Content)) (missing []repo.File, err error) {
	for _, file := range files {
		blob, err := p.objects.BlobObject(plumbing.NewHash(git.ObjectOf(file)))
		if errors.Is(err, plumbing.ErrObjectNotFound) {
			missing = append(missing, file)
			continue
		}
		if err != nil {
			return nil, err
		}
		c := repo.Content{File: file, Size: blob.Size}
		if c.Size <= limit {
			reader, err := blob.Reader()
			if err != nil {
				return nil, err
			}
			c.Data, err = io.ReadAll(reader)
			if err := errors.Join(err, reader.Close()); err != nil {
				return nil, err
			}
		}
		visit(c)
	}
	return missing, nil
}

// Introduced returns the versions of files that the history of tips has added, passing over the history of known.
func (p Repo) Introduced(ctx context.Context, tips, known []string) (files []repo.File, err error) {
	seen := map[plumbing.Hash]bool{}
	walk := func(from string, visit func(*object.Commit) error) error {
		tip, err := p.objects.CommitObject(plumbing.NewHash(from))
		if err != nil {
			return err
		}
		return object.NewCommitPreorderIter(tip, seen, nil).ForEach(func(c *object.Commit) error {
			seen[c.Hash] = true
			return visit(c)
		})
	}
	for _, id := range known {
		if err := walk(id, func(*object.Commit) error { return ctx.Err() }); err != nil && !errors.Is(err, plumbing.ErrObjectNotFound) {
			return nil, err
		}
	}
	for _, id := range tips {
		err := walk(id, func(c *object.Commit) error {
			added, err := p.addedBy(ctx, c)
			files = append(files, added...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// addedBy returns the files of a commit that none of its parents has.
func (p Repo) addedBy(ctx context.Context, c *object.Commit) ([]repo.File, error) {
	files, err := p.Files(ctx, c.Hash.String())
	for _, parent := range c.ParentHashes {
		inherited, parentErr := p.Files(ctx, parent.String())
		old := git.FileSet(inherited)
		files, err = slices.DeleteFunc(files, func(f repo.File) bool { return old[f] }), errors.Join(err, parentErr)
	}
	return files, err
}
