package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/filestat"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/generated"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/snapshot"
	"github.com/longhaul/longhaul/adapters/policyfile"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

func (r *repository) Snapshot(ctx context.Context, omit []repo.File) (repo.Snapshot, error) {
	e, err := r.engine()
	if err != nil {
		return repo.Snapshot{}, err
	}
	return e.Snapshot(ctx, omit)
}

func (r *repository) Preview(ctx context.Context, base string, omit []repo.File) (repo.Preview, error) {
	e, err := r.engine()
	if err := errors.Join(err, git.CheckIDs(base)); err != nil {
		return repo.Preview{}, err
	}
	return e.Preview(ctx, base, omit)
}

func (r *repository) Diff(ctx context.Context, from, to string) ([]repo.Change, error) {
	e, err := r.engine()
	if err := errors.Join(err, git.CheckIDs(from, to)); err != nil || from == to {
		return nil, err
	}
	return e.Diff(ctx, from, to)
}

// Patch needs the git program.
func (r *repository) Patch(ctx context.Context, from, to string, omit []repo.File, w io.Writer) error {
	sc, err := r.scanner()
	if err := errors.Join(err, git.CheckIDs(from, to)); err != nil {
		return err
	}
	return sc.PatchTo(ctx, from, to, omit, w)
}

func (r *repository) Paths(ctx context.Context, id string) ([]string, error) {
	e, err := r.engine()
	if err := errors.Join(err, git.CheckIDs(id)); err != nil {
		return nil, err
	}
	names, err := e.Paths(ctx, id)
	slices.Sort(names)
	return names, err
}

func (r *repository) List(ctx context.Context, id string) ([]repo.File, error) {
	e, err := r.engine()
	if err := errors.Join(err, git.CheckIDs(id)); err != nil {
		return nil, err
	}
	return e.Files(ctx, id)
}

func (r *repository) Introduced(ctx context.Context, tips, known []string) ([]repo.File, error) {
	e, err := r.engine()
	if err := errors.Join(err, git.CheckIDs(tips...), git.CheckIDs(known...)); err != nil {
		return nil, err
	}
	files, err := e.Introduced(ctx, tips, known)
	slices.SortFunc(files, func(a, b repo.File) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.ID, b.ID)) })
	return slices.Compact(files), err
}

// open returns both the layout of the repository and its engine.
func (r *repository) open() (git.Layout, engine, error) {
	l, err := r.at.Locate()
	if err != nil {
		return l, nil, err
	}
	e, err := r.engine()
	return l, e, err
}

func (r *repository) Read(ctx context.Context, files []repo.File, limit int64, visit func(repo.Content)) error {
	l, e, err := r.open()
	if err != nil {
		return err
	}
	return snapshot.Read(ctx, l, e, files, limit, visit)
}

func (r *repository) IgnoreRules(ctx context.Context) (string, error) {
	l, e, err := r.open()
	if err != nil {
		return "", err
	}
	return snapshot.DigestRules(ctx, l, e)
}

func (r *repository) NoteIgnored(ctx context.Context) error {
	l, e, err := r.open()
	if err != nil {
		return err
	}
	names, err := e.IgnoredFiles(ctx)
	if err != nil {
		return err
	}
	return snapshot.NoteIgnored(ctx, l, names)
}

func (r *repository) Watch(ctx context.Context, tree string) func() []string {
	names, before, remembered := r.memo.Stats(tree)
	if !remembered {
		names, _ = r.Paths(ctx, tree) // without them, only a warning is lost
		before = filestat.All(r.at.Dir, names)
	}
	done := generated.Watch(ctx, r.at.Dir, r.at.Pool.Git.Log)
	return func() (written []string) {
		done()
		for i, now := range filestat.All(r.at.Dir, names) {
			if was := before[i]; was.IsFile() && (now.Inode != was.Inode || now.Modified != was.Modified || now.Changed != was.Changed) {
				written = append(written, names[i])
			}
		}
		return git.Union(written, nil)
	}
}

func (r *repository) Policy(ctx context.Context, commit string) (*task.Policy, error) {
	e, err := r.engine()
	if err := errors.Join(err, git.CheckIDs(commit)); err != nil {
		return nil, err
	}
	data, mode, err := e.ReadFile(ctx, commit, task.PolicyFile, policyfile.MaxSize+1)
	switch {
	case err != nil || mode == "":
		return nil, err
	case !strings.HasPrefix(mode, "100"):
		return nil, task.Errorf(task.ErrInvalid, "%s is a link or a directory, whose content could change unseen; "+
			"commit it as a plain file", task.PolicyFile)
	}
	file, err := policyfile.Parse(data)
	if err != nil {
		return nil, task.Errorf(task.ErrInvalid, "%w; correct that in %s, and commit it", err, r.at.Dir)
	}
	return &file.Policy, nil
}

func (r *repository) Scratch(ctx context.Context, commit string) (string, func(), error) {
	e, err := r.engine()
	if err := errors.Join(err, git.CheckIDs(commit)); err != nil {
		return "", nil, err
	}
	dir, err := os.MkdirTemp("", "longhaul-scratch-")
	if err != nil {
		return "", nil, err
	}
	remove := func() {
		if err := os.RemoveAll(dir); err != nil {
			r.at.Pool.Git.Log.Warn("left a scratch tree behind", zap.Error(err))
		}
	}
	if err := exportWhole(ctx, e, commit, dir); err != nil {
		remove()
		return "", nil, err
	}
	return dir, remove, nil
}

// exportWhole fills dir with a commit's files, unless one of them would overwrite another there.
func exportWhole(ctx context.Context, e engine, commit, dir string) error {
	if fspath.IgnoresCase(dir) {
		names, err := e.Paths(ctx, commit)
		if err != nil {
			return err
		}
		if err := git.CheckDistinct(filepath.Dir(dir), names); err != nil {
			return err
		}
	}
	return e.Export(ctx, commit, dir)
}
