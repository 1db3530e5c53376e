package gitrepo

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task"
)

// writeTree stores files, which are in order, as a tree. git write-tree would need an index of them
// all, which takes longer to write than a whole status may. So the ids are worked
// out here, and git is given only the directories that are not among those stored.
func (c cli) writeTree(ctx context.Context, files []task.File, stored map[string]bool) (string, error) {
	w := treeWriter{stored: stored}
	if len(files) == 0 {
		return c.git.run(ctx, "mktree")
	}
	want := w.add(files, 0)
	out, err := c.git.withStdin(w.input.String()).run(ctx, "mktree", "-z", "--missing", "--batch")
	if got := out[strings.LastIndexByte(out, '\n')+1:]; err == nil && got != want {
		return "", fmt.Errorf("git stored the work tree as %s, not as %s", got, want)
	}
	return want, err
}

// treesOfHead returns the ids of the directories in HEAD, of which there may be none yet.
func (c cli) treesOfHead(ctx context.Context) map[string]bool {
	entries, _ := c.listTree(ctx, "HEAD", "-d")
	ids := map[string]bool{}
	for _, entry := range entries {
		if id, ok := strings.CutPrefix(entry.ID, "040000:"); ok {
			ids[id] = true
		}
	}
	return ids
}

// listTree returns the entries that git ls-tree -r prints with the given flags.
func (c cli) listTree(ctx context.Context, tree string, flags ...string) (files []task.File, err error) {
	out, err := c.git.run(ctx, slices.Concat([]string{"ls-tree", "-r", "-z"}, flags, []string{tree})...)
	for _, record := range records(out) {
		meta, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(meta) // mode type id
		files = append(files, task.File{Path: name, ID: fileID(fields[0], fields[2])})
	}
	return files, err
}

// interleave merges two lists that are in order.
func interleave(many, few []task.File) []task.File {
	all := make([]task.File, 0, len(many)+len(few))
	for _, file := range few {
		n, _ := slices.BinarySearchFunc(many, file.Path, func(f task.File, path string) int { return strings.Compare(f.Path, path) })
		all, many = append(append(all, many[:n]...), file), many[n:]
	}
	return append(all, many...)
}

type treeWriter struct {
	stored map[string]bool
	// input is for git mktree, and has each directory after those in it.
	input strings.Builder
	// entries is a stack of the directories that are being built, and content is reused for each.
	entries []treeEntry
	content []byte
}

type treeEntry struct{ mode, id, name string }

const treeMode = "40000"

// add returns the id of the directory that holds files, whose names in it start at offset.
func (w *treeWriter) add(files []task.File, offset int) string {
	first := len(w.entries)
	for len(files) > 0 {
		name, _, isDir := strings.Cut(files[0].Path[offset:], "/")
		mode, id, _ := strings.Cut(files[0].ID, ":")
		n := 1
		if isDir {
			for prefix := files[0].Path[:offset+len(name)+1]; n < len(files) && strings.HasPrefix(files[n].Path, prefix); {
				n++
			}
			mode, id = treeMode, w.add(files[:n], offset+len(name)+1)
		}
		w.entries, files = append(w.entries, treeEntry{mode, id, name}), files[n:]
	}
	entries := w.entries[first:]
	w.entries = w.entries[:first]
	id := w.hash(entries)
	if !w.stored[id] || offset == 0 {
		for _, e := range entries {
			kind := cmp.Or(map[string]string{treeMode: "tree", submoduleMode: "commit"}[e.mode], "blob")
			fmt.Fprintf(&w.input, "%s %s %s\t%s\x00", e.mode, kind, e.id, e.name)
		}
		w.input.WriteByte(0)
	}
	return id
}

func (w *treeWriter) hash(entries []treeEntry) string {
	w.content = w.content[:0]
	for _, e := range entries {
		w.content = append(append(append(append(w.content, e.mode...), ' '), e.name...), 0)
		w.content, _ = hex.AppendDecode(w.content, []byte(e.id)) // git wrote it
	}
	return objectID(hashOf(entries[0].id), "tree", w.content)
}
