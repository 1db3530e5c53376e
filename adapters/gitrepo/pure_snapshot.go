package gitrepo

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

	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/task"
)

func (p pure) Snapshot(ctx context.Context, omit []task.File) (snapshot task.Snapshot, err error) {
	tracked, err := p.candidates(ctx)
	if err != nil {
		return snapshot, err
	}
	trustModes := isTrue(cmp.Or(p.setting("core", "filemode"), "true")) && filepath.Separator == '/'
	unwanted := fileSet(omit)
	var entries []object.TreeEntry
	for _, name := range slices.Sorted(maps.Keys(tracked)) {
		entry, err := p.storeFile(name, tracked[name], trustModes)
		switch file := (task.File{Path: name, ID: entryID(entry)}); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return snapshot, err
		case unwanted[file] && tracked[name] == nil:
			snapshot.Omitted = append(snapshot.Omitted, file)
		default:
			entries = append(entries, entry)
		}
	}
	tree, err := p.storeTree(entries)
	snapshot.Tree = tree.String()
	return snapshot, err
}

// converting matches attributes under which git stores a file differently from how it is on disk.
var converting = regexp.MustCompile(`(?m)^[^#\n]*\s(filter=|text\b|eol=|ident\b|working-tree-encoding=)`)

// candidates returns every path that may belong in a snapshot, with its entry
// in the index if it has one. It refuses what only git can store correctly.
func (p pure) candidates(ctx context.Context) (map[string]*index.Entry, error) {
	if autocrlf := p.setting("core", "autocrlf"); isTrue(autocrlf) || autocrlf == "input" {
		return nil, needsGit("converting line endings (core.autocrlf)")
	}
	if slices.ContainsFunc(p.configs(), func(c *config.Config) bool { return c.Raw.HasSection("include") || c.Raw.HasSection("includeIf") }) {
		return nil, needsGit("a git configuration that includes other files")
	}
	idx, err := p.git.Storer.Index()
	if err != nil {
		return nil, needsGit("reading this index (%v)", err)
	}
	s, err := p.survey(ctx)
	if err != nil {
		return nil, err
	}
	if len(s.nested) > 0 {
		return nil, needsGit("the nested repository %s", s.nested[0])
	}
	paths := map[string]*index.Entry{}
	attributes := []string{filepath.Join(p.commonDir, "info", "attributes")}
	for _, name := range s.files {
		paths[name] = nil
		if path.Base(name) == ".gitattributes" {
			attributes = append(attributes, filepath.Join(p.dir, name))
		}
	}
	for _, file := range attributes {
		if content, _ := os.ReadFile(file); converting.Match(content) {
			return nil, needsGit("applying the attributes in %s", file)
		}
	}
	spelled, err := p.spellingsOfIndex(idx)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(paths, func(name string, _ *index.Entry) bool { return spelled.taken[name] || filename.IsLitter(name) })
	for _, entry := range idx.Entries {
		if entry.Stage != 0 || entry.SkipWorktree || entry.Mode == filemode.Submodule {
			return nil, needsGit("the conflict, submodule or sparse checkout at %s", entry.Name)
		}
		if !p.untracks(entry.Name) {
			paths[cmp.Or(spelled.renamed[entry.Name], entry.Name)] = entry
		}
	}
	return paths, nil
}

func (p pure) spellingsOfIndex(idx *index.Index) (spellings, error) {
	if !p.ignoresCase() {
		return spellings{}, nil
	}
	var present []string
	for _, entry := range idx.Entries {
		if exists(filepath.Join(p.dir, entry.Name)) {
			present = append(present, entry.Name)
		}
	}
	return p.spellingsOf(present)
}

// storeFile returns an entry named by the whole path. What is no longer a file
// or link in the work tree does not exist.
func (p pure) storeFile(name string, tracked *index.Entry, trustModes bool) (object.TreeEntry, error) {
	entry := object.TreeEntry{Name: name, Mode: filemode.Regular}
	file := filepath.Join(p.dir, name)
	info, err := os.Lstat(file)
	if belongsToPool(name) || filename.IsLitter(name) && err == nil && !info.IsDir() {
		return object.TreeEntry{Name: name, Mode: tracked.Mode, Hash: tracked.Hash}, nil
	}
	var content []byte
	switch {
	case errors.Is(err, fs.ErrPermission):
		return entry, err
	case err != nil || p.notADirectoryAbove(name) != "":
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
	entry.Hash, err = p.store(func(blob plumbing.EncodedObject) error {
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

// storeTree takes entries in byte order of path, which is also git's order for trees.
func (p pure) storeTree(files []object.TreeEntry) (plumbing.Hash, error) {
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
		hash, err := p.storeTree(below)
		if err != nil {
			return hash, err
		}
		tree.Entries = append(tree.Entries, object.TreeEntry{Name: dir, Mode: filemode.Dir, Hash: hash})
	}
	return p.store(tree.Encode)
}
