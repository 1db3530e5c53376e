package cleantree

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/generated"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/system/fspath"
	"github.com/longhaul/longhaul/task/repo"
)

// Checkout makes the tree hold exactly content, with its submodules, the included files and what setup made.
func (t *Tree) Checkout(ctx context.Context, content string) error {
	t.parts = nil
	if err := git.CheckIDs(content); err != nil {
		return err
	}
	source, err := t.project.Work.Open()
	if err != nil { // a branch task's worktree may be gone, and its objects are the project's anyway
		source, err = t.project.Home.Open()
	}
	if err != nil {
		return err
	}
	parts, err := t.plan(ctx, source, "", content)
	if err != nil {
		return err
	}
	if err := t.fill(ctx, parts); err != nil {
		t.record = readRecord(t.slot)
		return fmt.Errorf("checking out the clean tree %s: %w", t.dir, err)
	}
	t.parts = parts
	return nil
}

func (t *Tree) fill(ctx context.Context, parts []part) error {
	ids := fileIDs(parts)
	names := slices.Sorted(maps.Keys(ids))
	if fspath.IgnoresCase(t.slot + "/tree") {
		if err := git.CheckDistinct(t.slot, names); err != nil {
			return err
		}
	}
	wanted := set{}.add(names...)
	kept, damaged := t.sortKept(wanted)

	stay := set{}.add(names...).add(t.currentIncluded()...)
	if attributes := digestAttributes(names, ids); attributes != t.record.Attributes {
		t.record.Attributes, stay = attributes, set{}
	}
	for _, name := range t.notIntact(slices.Concat(names, t.record.Included)) {
		delete(stay, name)
	}
	if err := t.clearAllBut(stay.add(kept...).add(damaged...)); err != nil {
		return err
	}
	if err := t.writeContent(ctx, parts, names, ids); err != nil {
		return err
	}
	if err := t.makeRepositories(ctx, parts); err != nil {
		return err
	}
	intact := generated.Files{}
	if err := t.include(ctx, wanted, parts[0].source.Layout, intact); err != nil {
		return err
	}
	// Git has deleted any kept file whose name belongs to this content or to the last one.
	included, gone := set{}.add(t.record.Included...), set{}.add(t.notIntact(kept)...)
	t.record.Kept = slices.DeleteFunc(t.record.Kept, func(name string) bool { return included[name] })
	restored, err := t.restoreKept()
	if err != nil {
		return err
	}
	kept = slices.DeleteFunc(kept, func(name string) bool { return gone[name] })
	latest := t.vouchFor(intact, slices.Concat(names, t.record.Included, kept, restored))
	t.record.Intact = intact
	return t.save(ctx, latest)
}

// fileIDs returns the ID of each file of the parts, by its name in the tree.
func fileIDs(parts []part) map[string]string {
	ids := map[string]string{}
	for _, p := range parts {
		for _, file := range p.files {
			if !git.IsSubmodule(file) {
				ids[path.Join(p.folder, file.Path)] = file.ID
			}
		}
	}
	return ids
}

func digestAttributes(names []string, ids map[string]string) string {
	digest := sha256.New()
	for _, name := range names {
		if path.Base(name) == ".gitattributes" {
			fmt.Fprintf(digest, "%q %s\n", name, ids[name])
		}
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// clearAllBut deletes everything in the tree but the named files. It also deletes whatever a command has put beside
// the tree, where tools that search upwards would find it.
func (t *Tree) clearAllBut(stay set) error {
	parent, base := path.Split(t.dir)
	below := make(set, len(stay))
	for name := range stay {
		below.add(base + "/" + name)
	}
	if _, err := sweep(parent, "", below); err != nil {
		return err
	}
	return os.MkdirAll(t.dir, 0o755)
}

// writeContent writes the files that are missing or different.
//
// Some caches, such as Python's, know a file only by its size and the second in which it was written. So if that would
// confuse a file with an earlier version, it is written again in the next second. A time in the future is no
// alternative, because it upsets make and other build tools.
func (t *Tree) writeContent(ctx context.Context, parts []part, names []string, ids map[string]string) error {
	for {
		for _, p := range parts {
			if err := t.writeFiles(ctx, p); err != nil {
				return err
			}
		}
		confusable := t.noteVersions(t.notIntact(names), ids)
		if len(confusable) == 0 {
			return nil
		}
		const clockLag = 20 * time.Millisecond // the file system's clock runs a little behind
		time.Sleep(min(time.Until(time.Unix(t.record.RecentAt+1, 0)), time.Second) + clockLag)
		t.record.Recent = nil
		for _, name := range confusable {
			if err := os.Remove(t.path(name)); err != nil {
				return err
			}
		}
	}
}

// noteVersions records the files that have just been written. It returns those that had other content of the same
// size earlier in the same second.
func (t *Tree) noteVersions(written []string, ids map[string]string) (confusable []string) {
	earlier, earlierAt := t.record.Recent, t.record.RecentAt
	for _, name := range written {
		info, err := os.Lstat(t.path(name))
		if err != nil {
			continue
		}
		v, second := version{name, info.Size()}, info.ModTime().Unix()
		if id, seen := earlier[v]; seen && second == earlierAt && id != ids[name] {
			confusable = append(confusable, name)
		}
		if second > t.record.RecentAt || t.record.Recent == nil {
			t.record.Recent, t.record.RecentAt = map[version]string{}, second
		}
		if second == t.record.RecentAt {
			t.record.Recent[v] = ids[name]
		}
	}
	return confusable
}

func (t *Tree) makeRepositories(ctx context.Context, parts []part) error {
	for i, p := range parts {
		lenders := parts[i : i+1]
		if i == 0 {
			// A sandbox shows the objects that the outermost repository borrows, so that one names those of all.
			lenders = parts
		}
		if err := t.makeRepository(ctx, p, lenders); err != nil {
			return err
		}
		if err := t.fetchAbsent(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

// Changed returns the files of the content that have been changed or removed since Checkout.
func (t *Tree) Changed(ctx context.Context) (changed []string, err error) {
	if t.parts == nil {
		return nil, errNoCheckout
	}
	for _, p := range t.parts {
		ids := fileIDs([]part{p})
		written := t.notIntact(slices.Sorted(maps.Keys(ids)))
		if len(written) == 0 {
			continue
		}
		if !git.Exists(t.path(p.folder)) {
			changed = append(changed, written...)
			continue
		}
		differing, err := t.compare(ctx, p, written, ids)
		if err != nil {
			return nil, err
		}
		changed = append(changed, differing...)
	}
	return git.Union(changed, nil), nil
}

// compare returns those of a part's files whose content or mode differs from the given IDs. It uses an index without
// times, so git has to read each of them.
func (t *Tree) compare(ctx context.Context, p part, names []string, ids map[string]string) (differing []string, err error) {
	index := t.indexOf(p) + ".compare"
	defer os.Remove(index)
	if err := errors.Join(os.RemoveAll(index), os.RemoveAll(index+".lock")); err != nil {
		return nil, err
	}
	var files []repo.File
	for _, name := range names {
		files = append(files, repo.File{Path: strings.TrimPrefix(name[len(p.folder):], "/"), ID: ids[name]})
	}
	prog := t.writer(p).WithEnv("GIT_INDEX_FILE=" + index)
	if err := git.SeedIndex(ctx, prog, files); err != nil {
		return nil, err
	}
	if _, err := prog.Run(ctx, "update-index", "-q", "--refresh"); err != nil {
		return nil, err
	}
	out, err := prog.Run(ctx, "diff-files", "--name-only", "-z")
	for _, name := range git.Records(out) {
		differing = append(differing, path.Join(p.folder, name))
	}
	return differing, err
}
