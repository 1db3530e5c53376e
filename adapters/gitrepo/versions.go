package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/longhaul/longhaul/task"
)

// List implements [task.Repo].
func (r *repo) List(ctx context.Context, id string) ([]task.File, error) {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(id)); err != nil {
		return nil, err
	}
	return e.files(ctx, id)
}

func (c cli) files(ctx context.Context, id string) ([]task.File, error) {
	return c.listTree(ctx, id, "--full-tree")
}

func (p pure) files(_ context.Context, id string) (files []task.File, err error) {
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
			files = append(files, task.File{Path: name, ID: entryID(entry)})
		}
	}
}

// Introduced implements [task.Repo].
func (r *repo) Introduced(ctx context.Context, tips, known []string) ([]task.File, error) {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(tips...), checkIDs(known...)); err != nil {
		return nil, err
	}
	files, err := e.introduced(ctx, tips, known)
	slices.SortFunc(files, func(a, b task.File) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.ID, b.ID)) })
	return slices.Compact(files), err
}

func (c cli) introduced(ctx context.Context, tips, known []string) (files []task.File, err error) {
	args := slices.Concat([]string{"rev-list"}, tips, []string{"--ignore-missing", "--not", "--remotes"}, known, []string{"--"})
	commits, err := c.git.run(ctx, args...)
	if err != nil || commits == "" {
		return nil, err
	}
	git := c.git.withEnv("GIT_INDEX_FILE=" + filepath.Join(c.gitDir, "longhaul-no-index")).withStdin(commits + "\n")
	out, err := git.run(ctx, "diff-tree", "--stdin", "--no-commit-id", "--root", "-r", "-c", "--raw", "-z", "--no-renames", "--no-abbrev")
	// Each file has two records. The first has a colon for each parent, then the modes and then the ids, the commit's own last.
	for fields := records(out); len(fields) >= 2; fields = fields[2:] {
		parents, raw := strings.Count(fields[0], ":"), strings.Fields(fields[0])
		if parents == 0 || len(raw) < 2*parents+2 {
			return nil, task.Errorf(task.ErrFailed, "git diff-tree printed %q in place of a change", fields[0])
		}
		if mode := raw[parents]; mode != "000000" {
			files = append(files, task.File{Path: fields[1], ID: fileID(mode, raw[2*parents+1])})
		}
	}
	return files, err
}

func (p pure) introduced(ctx context.Context, tips, known []string) (files []task.File, err error) {
	seen := map[plumbing.Hash]bool{}
	walk := func(from string, visit func(*object.Commit) error) error {
		tip, err := p.git.CommitObject(plumbing.NewHash(from))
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
func (p pure) addedBy(ctx context.Context, c *object.Commit) ([]task.File, error) {
	files, err := p.files(ctx, c.Hash.String())
	for _, parent := range c.ParentHashes {
		inherited, parentErr := p.files(ctx, parent.String())
		old := fileSet(inherited)
		files, err = slices.DeleteFunc(files, func(f task.File) bool { return old[f] }), errors.Join(err, parentErr)
	}
	return files, err
}

// Fold implements [task.Repo].
func (r *repo) Fold(ctx context.Context, content, onto string, leaveOut []string) (task.Commit, error) {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(content, onto)); err != nil {
		return task.Commit{}, err
	}
	files, filesErr := e.files(ctx, content)
	old, oldErr := e.files(ctx, onto)
	if err := errors.Join(filesErr, oldErr); err != nil {
		return task.Commit{}, err
	}
	named := func(f task.File) bool { return slices.Contains(leaveOut, f.Path) }
	old = slices.DeleteFunc(old, func(f task.File) bool { return !named(f) })
	tree, err := e.storeFiles(ctx, interleave(slices.DeleteFunc(files, named), old))
	if err != nil {
		return task.Commit{}, err
	}
	return e.commit(ctx, task.Commit{Parent: onto, Tree: tree, Message: "Uncommitted work\n"})
}

func (c cli) storeFiles(ctx context.Context, files []task.File) (string, error) {
	return c.writeTree(ctx, files, c.treesOfHead(ctx))
}

func (p pure) storeFiles(_ context.Context, files []task.File) (string, error) {
	entries := make([]object.TreeEntry, len(files))
	for i, file := range files {
		octal, id, _ := strings.Cut(file.ID, ":")
		mode, err := filemode.New(octal)
		if err != nil {
			return "", err
		}
		entries[i] = object.TreeEntry{Name: file.Path, Mode: mode, Hash: plumbing.NewHash(id)}
	}
	tree, err := p.storeTree(entries)
	return tree.String(), err
}

// screened returns a tree without the files that any of screens names.
func screened(ctx context.Context, e engine, tree string, screens []task.Screen) (string, error) {
	for _, screen := range screens {
		files, err := e.files(ctx, tree)
		if err != nil {
			return "", err
		}
		leaveOut, err := screen(files)
		if err == nil && len(leaveOut) > 0 {
			tree, err = e.storeFiles(ctx, slices.DeleteFunc(files, func(f task.File) bool { return slices.Contains(leaveOut, f.Path) }))
		}
		if err != nil {
			return "", err
		}
	}
	return tree, nil
}
