package gitrepo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/longhaul/longhaul/internal/pure/filename"
)

// looseFiles maps the name of each file within submodules, at any depth, that no repository tracks or ignores, to a digest of it.
type looseFiles map[string]string

// changedFrom names, in order, the files that earlier lacks or has with other content.
func (files looseFiles) changedFrom(earlier looseFiles) (names []string) {
	for name, digest := range files {
		if earlier[name] != digest {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (c cli) allLooseFiles(ctx context.Context) (looseFiles, error) {
	submodules, err := c.submodules(ctx)
	if err != nil {
		return nil, err
	}
	return c.looseFiles(ctx, submodules)
}

func (c cli) looseFiles(ctx context.Context, submodules []submodule) (looseFiles, error) {
	names, err := c.looseNames(ctx, submodules)
	if err != nil {
		return nil, err
	}
	files := looseFiles{}
	for _, name := range names {
		digest, err := digestAll(filepath.Join(c.dir, name))
		if err != nil && !exists(filepath.Join(c.dir, name)) { // it has gone since it was listed
			continue
		}
		if err != nil {
			return nil, err
		}
		files[name] = digest
	}
	return files, nil
}

func (c cli) looseNames(ctx context.Context, submodules []submodule) (names []string, err error) {
	for _, sub := range submodules {
		found, err := c.untrackedIn(ctx, sub)
		if err != nil {
			return nil, err
		}
		names = append(names, slices.DeleteFunc(found, filename.IsLitter)...)
	}
	ignored, err := c.ignoredAmong(ctx, names, "--no-index")
	slices.Sort(ignored)
	return slices.DeleteFunc(names, func(name string) bool {
		_, found := slices.BinarySearch(ignored, name)
		return found
	}), err
}

func (c cli) untrackedIn(ctx context.Context, sub submodule) (names []string, err error) {
	isDir := func(name string) bool {
		info, err := os.Lstat(filepath.Join(c.dir, name))
		return err == nil && info.IsDir()
	}
	if !isDir(sub.path) || c.notADirectoryAbove(sub.path) != "" { // whatever has taken its place is in a snapshot
		return nil, nil
	}
	if !c.hasRepoAt(sub.path) {
		names, err = c.leaves(sub.path)
		return slices.DeleteFunc(names, isDir), err
	}
	inner := c.inside(sub)
	untracked, untrackedErr := inner.git.run(ctx, "ls-files", "--others", "--exclude-standard", "-z")
	deeper, deeperErr := inner.submodules(ctx)
	loose, err := inner.looseNames(ctx, deeper)
	for _, name := range append(records(untracked), loose...) {
		names = append(names, sub.path+"/"+name)
	}
	return names, cmp.Or(untrackedErr, deeperErr, err)
}

// digestAll covers a file, a link, or all that is in a directory: git lists an untracked repository as one name.
func digestAll(root string) (string, error) {
	digest := sha256.New()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target, _ := os.Readlink(path) // most are no links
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
