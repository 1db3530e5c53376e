package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/memory"
	"github.com/go-git/go-git/v5/storage/transactional"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// Preview implements [task.Repo].
func (r *repo) Preview(ctx context.Context, base string, omit []task.File) (task.Preview, error) {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(base)); err != nil {
		return task.Preview{}, err
	}
	return retryVanished(func() (task.Preview, error) { return e.preview(ctx, base, omit) })
}

func (c cli) preview(ctx context.Context, base string, omit []task.File) (p task.Preview, err error) {
	err = c.withScratchObjects(func(c cli) error {
		s, err := c.snapshot(ctx, omit)
		if err != nil {
			return err
		}
		p.Snapshot = s.Snapshot
		p.Changes, err = c.Diff(ctx, base, p.Tree)
		if err != nil {
			return err
		}
		hidden, hiddenErr := c.hiddenEdits(ctx, s.index, p.Tree)
		stale, staleErr := c.unnormalized(ctx, s.index, p.Changes)
		p.Surprises = slices.Concat(hidden, stale)
		return errors.Join(hiddenErr, staleErr)
	})
	return p, err
}

// withScratchObjects calls fn with an engine that reads the repository's
// objects, and writes new ones to a directory that is then removed.
func (c cli) withScratchObjects(fn func(cli) error) error {
	temp, err := os.MkdirTemp("", "longhaul-objects-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	if err := os.Mkdir(filepath.Join(temp, "info"), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(temp, "info", "alternates"), []byte(filepath.Join(c.commonDir, "objects")+"\n"), 0o600); err != nil {
		return err
	}
	c.last = nil // its tree would not last
	c.git = c.git.withoutSync().withEnv("GIT_OBJECT_DIRECTORY=" + temp).withConfig("lfs.storage=" + filepath.Join(temp, "lfs"))
	return fn(c)
}

// unnormalized explains changes that nobody has made: the file has the bytes
// that were committed, and its attributes now turn those into others.
func (c cli) unnormalized(ctx context.Context, index []indexEntry, changes []task.Change) ([]string, error) {
	const sample = 20
	var modified []task.File
	args := []string{"hash-object", "--no-filters", "--"}
	for _, change := range changes {
		if len(modified) == sample {
			break
		}
		if change.Kind == task.Modified && strings.HasPrefix(change.ID, "100") { // a regular file
			modified, args = append(modified, change.File), append(args, change.Path)
		}
	}
	if len(modified) == 0 {
		return nil, nil
	}
	out, err := c.git.run(ctx, args...)
	var names []string
	for i, raw := range strings.Fields(out) {
		mode, _, _ := strings.Cut(modified[i].ID, ":")
		onDisk := task.File{Path: modified[i].Path, ID: fileID(mode, raw)}
		if onDisk != modified[i] && slices.ContainsFunc(index, func(e indexEntry) bool { return e.File == onDisk }) {
			names = append(names, onDisk.Path)
		}
	}
	if len(names) == 0 {
		return nil, err
	}
	return []string{fmt.Sprintf(
		"nobody has edited %s, but git's attributes now ask for other line endings or filters than at the last commit; run git add --renormalize . and commit that",
		text.List(names, 5))}, nil
}

func (p pure) preview(ctx context.Context, base string, omit []task.File) (preview task.Preview, err error) {
	scratch := *p.git
	scratch.Storer = scratchStorage{p.git.Storer, transactional.NewObjectStorage(p.git.Storer, memory.NewStorage())}
	p.git = &scratch
	preview.Snapshot, err = p.Snapshot(ctx, omit)
	if err != nil {
		return preview, err
	}
	preview.Changes, err = p.Diff(ctx, base, preview.Tree)
	return preview, err
}

// A scratchStorage keeps new objects in memory. go-git's own has an empty index.
type scratchStorage struct {
	storage.Storer
	objects *transactional.ObjectStorage
}

func (s scratchStorage) SetEncodedObject(o plumbing.EncodedObject) (plumbing.Hash, error) {
	return s.objects.SetEncodedObject(o)
}

func (s scratchStorage) EncodedObject(t plumbing.ObjectType, id plumbing.Hash) (plumbing.EncodedObject, error) {
	return s.objects.EncodedObject(t, id)
}

// Paths implements [task.Repo].
func (r *repo) Paths(ctx context.Context, id string) ([]string, error) {
	e, err := r.engine()
	if err := errors.Join(err, checkIDs(id)); err != nil {
		return nil, err
	}
	names, err := e.paths(ctx, id)
	slices.Sort(names)
	return names, err
}

func (c cli) paths(ctx context.Context, id string) ([]string, error) {
	out, err := c.git.run(ctx, "ls-tree", "-r", "-z", "--name-only", id)
	return records(out), err
}

func (p pure) paths(_ context.Context, id string) (names []string, err error) {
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

// Watch implements [task.Repo].
func (r *repo) Watch(ctx context.Context, tree string) func() []string {
	var names []string
	var before []fileStat
	if last := r.last.Load(); last != nil && last.tree == tree {
		names, before = last.names, last.stats
	} else {
		names, _ = r.Paths(ctx, tree) // without them, only a warning is lost
		before = statAll(r.dir, names)
	}
	done := watchGenerated(r.dir, r.workspace.git.log)
	return func() (written []string) {
		done()
		for i, now := range statAll(r.dir, names) {
			if was := before[i]; was.isFile() && (now.inode != was.inode || now.modified != was.modified || now.changed != was.changed) {
				written = append(written, names[i])
			}
		}
		return union(written, nil)
	}
}

func (c cli) filtered(ctx context.Context, name string) (bool, error) {
	out, err := c.git.run(ctx, "check-attr", "-z", "filter", "--", name)
	answer := records(out) // path, attribute, value
	return len(answer) == 3 && (answer[2] == "lfs" || answer[2] == "annex"), err
}

// filtered is never true, since a snapshot by go-git refuses filters.
func (pure) filtered(context.Context, string) (bool, error) { return false, nil }

func (c cli) filters(ctx context.Context) (string, error) {
	out, err := c.git.run(ctx, "config", "--get-regexp", `^filter\..*\.(clean|process)$`)
	if isExitOne(err) {
		return "", nil
	}
	isLFS := func(line string) bool {
		return strings.HasPrefix(line, "filter.lfs.clean git-lfs ") || strings.HasPrefix(line, "filter.lfs.process git-lfs ")
	}
	return strings.Join(slices.DeleteFunc(strings.Split(out, "\n"), isLFS), "\n"), err
}

func (pure) filters(context.Context) (string, error) { return "", nil }
