package gogit

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/memory"
	"github.com/go-git/go-git/v5/storage/transactional"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/snapshot"
	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/task/repo"
)

// Snapshot stores the content of the checkout as a tree. It leaves out the untracked files in omit, unless they have
// changed.
func (p Repo) Snapshot(ctx context.Context, omit []repo.File) (result repo.Snapshot, err error) {
	tracked, err := p.candidates(ctx)
	if err != nil {
		return result, err
	}
	trustModes := git.IsTrue(cmp.Or(p.setting("core", "filemode"), "true")) && filepath.Separator == '/'
	unwanted := git.FileSet(omit)
	var entries []object.TreeEntry
	for _, name := range slices.Sorted(maps.Keys(tracked)) {
		entry, err := p.storeFile(ctx, name, tracked[name], trustModes)
		switch file := (repo.File{Path: name, ID: entryID(entry)}); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return result, err
		case unwanted[file] && tracked[name] == nil:
			result.Omitted = append(result.Omitted, file)
		default:
			entries = append(entries, entry)
		}
	}
	tree, err := p.storeTree(ctx, entries)
	result.Tree = tree.String()
	return result, err
}

// converting matches attributes under which git stores a file differently from how it is on disk.
var converting = regexp.MustCompile(`(?m)^[^#\n]*\s(filter=|text\b|eol=|ident\b|working-tree-encoding=)`)

// candidates returns every path that may belong in a snapshot, with its entry
// in the index if it has one. It refuses what only git can store correctly.
func (p Repo) candidates(ctx context.Context) (map[string]*index.Entry, error) {
	if autocrlf := p.setting("core", "autocrlf"); git.IsTrue(autocrlf) || autocrlf == "input" {
		return nil, git.ErrNeedsProgram("converting line endings (core.autocrlf)")
	}
	if slices.ContainsFunc(p.configs(),
		func(c *config.Config) bool { return c.Raw.HasSection("include") || c.Raw.HasSection("includeIf") }) {
		return nil, git.ErrNeedsProgram("a git configuration that includes other files")
	}
	idx, err := p.objects.Storer.Index()
	if err != nil {
		return nil, git.ErrNeedsProgram("reading this index (%v)", err)
	}
	s, err := p.list(ctx)
	if err != nil {
		return nil, err
	}
	if len(s.nested) > 0 {
		return nil, git.ErrNeedsProgram("the nested repository %s", s.nested[0])
	}
	paths := map[string]*index.Entry{}
	attributes := []string{filepath.Join(p.CommonDir, "info", "attributes")}
	for _, name := range s.files {
		paths[name] = nil
		if path.Base(name) == ".gitattributes" {
			attributes = append(attributes, filepath.Join(p.Dir, name))
		}
	}
	for _, file := range attributes {
		if content, _ := os.ReadFile(file); converting.Match(content) {
			return nil, git.ErrNeedsProgram("applying the attributes in %s", file)
		}
	}
	spelled, err := p.spellingsOfIndex(idx)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(paths, func(name string, _ *index.Entry) bool { return spelled.Taken[name] || filename.IsLitter(name) })
	for _, entry := range idx.Entries {
		if entry.Stage != 0 || entry.SkipWorktree || entry.Mode == filemode.Submodule {
			return nil, git.ErrNeedsProgram("the conflict, submodule or sparse checkout at %s", entry.Name)
		}
		if !p.Untracks(entry.Name) {
			paths[cmp.Or(spelled.Renamed[entry.Name], entry.Name)] = entry
		}
	}
	return paths, nil
}

func (p Repo) spellingsOfIndex(idx *index.Index) (snapshot.Spellings, error) {
	if !p.IgnoresCase() {
		return snapshot.Spellings{}, nil
	}
	var present []string
	for _, entry := range idx.Entries {
		if git.Exists(filepath.Join(p.Dir, entry.Name)) {
			present = append(present, entry.Name)
		}
	}
	return snapshot.SpellingsOf(p.Layout, present)
}

// storeFile stores a file of the checkout, and returns an entry whose name is the whole path. If there is no longer a
// file or link at that path, the error is [fs.ErrNotExist].
func (p Repo) storeFile(ctx context.Context, name string, tracked *index.Entry, trustModes bool) (object.TreeEntry, error) {
	entry := object.TreeEntry{Name: name, Mode: filemode.Regular}
	file := filepath.Join(p.Dir, name)
	info, err := os.Lstat(file)
	if git.BelongsToPool(name) || filename.IsLitter(name) && err == nil && !info.IsDir() {
		return object.TreeEntry{Name: name, Mode: tracked.Mode, Hash: tracked.Hash}, nil
	}
	var content []byte
	switch {
	case errors.Is(err, fs.ErrPermission):
		return entry, err
	case err != nil || p.NotADirectoryAbove(name) != "":
		return entry, fs.ErrNotExist
	case info.Mode()&fs.ModeSymlink != 0:
		var target string
		target, err = os.Readlink(file)
		entry.Mode, content = filemode.Symlink, []byte(filepath.ToSlash(target))
	case info.Mode().IsRegular():
		content, err = os.ReadFile(file)
		if trustModes && info.Mode()&0o100 != 0 || !trustModes && tracked != nil && tracked.Mode == filemode.Executable {
			entry.Mode = filemode.Executable
		}
	default:
		return entry, fs.ErrNotExist
	}
	if err != nil {
		return entry, err
	}
	entry.Hash, err = p.store(ctx, func(blob plumbing.EncodedObject) error {
		blob.SetType(plumbing.BlobObject)
		w, err := blob.Writer()
		if err != nil {
			return err
		}
		_, err = w.Write(content)
		return errors.Join(err, w.Close())
	})
	return entry, err
}

// storeTree stores files as a tree. They must be sorted by the bytes of their paths, which is also git's order.
func (p Repo) storeTree(ctx context.Context, files []object.TreeEntry) (plumbing.Hash, error) {
	var tree object.Tree
	for len(files) > 0 {
		dir, _, nested := strings.Cut(files[0].Name, "/")
		if !nested {
			tree.Entries, files = append(tree.Entries, files[0]), files[1:]
			continue
		}
		var below []object.TreeEntry
		for ; len(files) > 0 && strings.HasPrefix(files[0].Name, dir+"/"); files = files[1:] {
			below = append(below, object.TreeEntry{Name: files[0].Name[len(dir)+1:], Mode: files[0].Mode, Hash: files[0].Hash})
		}
		hash, err := p.storeTree(ctx, below)
		if err != nil {
			return hash, err
		}
		tree.Entries = append(tree.Entries, object.TreeEntry{Name: dir, Mode: filemode.Dir, Hash: hash})
	}
	return p.store(ctx, tree.Encode)
}

// Preview takes a snapshot and compares it with base, without storing any object.
func (p Repo) Preview(ctx context.Context, base string, omit []repo.File) (preview repo.Preview, err error) {
	scratch := *p.objects
	scratch.Storer = scratchStorage{p.objects.Storer, transactional.NewObjectStorage(p.objects.Storer, memory.NewStorage())}
	p.objects = &scratch
	preview.Snapshot, err = p.Snapshot(ctx, omit)
	if err != nil {
		return preview, err
	}
	preview.Changes, err = p.Diff(ctx, base, preview.Tree)
	return preview, err
}

// A scratchStorage keeps new objects in memory. go-git's transactional storage will not do, because it starts with an
// empty index.
type scratchStorage struct {
	storage.Storer
	objects *transactional.ObjectStorage
}

// SetEncodedObject stores an object in memory.
func (s scratchStorage) SetEncodedObject(o plumbing.EncodedObject) (plumbing.Hash, error) {
	return s.objects.SetEncodedObject(o)
}

// EncodedObject finds an object in memory or in the repository.
func (s scratchStorage) EncodedObject(t plumbing.ObjectType, id plumbing.Hash) (plumbing.EncodedObject, error) {
	return s.objects.EncodedObject(t, id)
}

// Filtered returns false, since [Repo.Snapshot] refuses filters.
func (Repo) Filtered(context.Context, string) (bool, error) { return false, nil }

// Filters returns "", since [Repo.Snapshot] refuses filters.
func (Repo) Filters(context.Context) (string, error) { return "", nil }
