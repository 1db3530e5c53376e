package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/system/durable"
	"github.com/longhaul/longhaul/task/repo"
)

// largeFile is the size above which it is worth asking git whether a file is kept outside the repository.
const largeFile = 10 << 20

// Blobs is the part of an engine that reads stored files.
type Blobs interface {
	ReadBlobs(ctx context.Context, files []repo.File, limit int64, visit func(repo.Content)) (missing []repo.File, err error)
	Filtered(ctx context.Context, name string) (bool, error)
}

// Read visits the content of each of files, as [task.Repo] describes. It reads from the checkout every file that is
// unchanged there, which needs no process, and then asks blobs once for all the others.
func Read(ctx context.Context, l git.Layout, blobs Blobs, files []repo.File, limit int64, visit func(repo.Content)) error {
	origins, err := readOrigins(l)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(l.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	report := func(c repo.Content) { visit(origins.describe(c)) }
	var others []repo.File
	for _, file := range files {
		if file.ID == "" {
			report(readFromDisk(root, file, limit))
			continue
		}
		mode, object, _ := strings.Cut(file.ID, ":")
		if err := errors.Join(ctx.Err(), git.CheckIDs(object)); err != nil {
			return err
		}
		if !strings.HasPrefix(mode, "100") { // a link or a nested repository
			report(repo.Content{File: file})
		} else if c := readFromDisk(root, file, min(limit, largeFile)); c.Data != nil && isBlob(c.Data, object) {
			report(withLFSContent(l, c, limit))
		} else {
			others = append(others, file)
		}
	}
	if len(others) == 0 {
		return nil
	}
	missing, err := blobs.ReadBlobs(ctx, others, limit, func(c repo.Content) { report(withLFSContent(l, c, limit)) })
	if err != nil {
		return err
	}
	// These files come from a preview, which stored nothing, so the checkout is the only place to read them.
	for _, file := range missing {
		if readFromDisk(root, file, 0).Size > largeFile {
			filtered, err := blobs.Filtered(ctx, file.Path)
			if err != nil {
				return err
			}
			if filtered {
				report(repo.Content{File: file})
				continue
			}
		}
		report(readFromDisk(root, file, limit))
	}
	return nil
}

// readFromDisk reads a file of the checkout. The result has no data if the file is over the limit, is gone or cannot
// be read.
func readFromDisk(root *os.Root, file repo.File, limit int64) repo.Content {
	c := repo.Content{File: file}
	info, err := root.Lstat(file.Path)
	if err != nil || !info.Mode().IsRegular() {
		return c
	}
	c.Size = info.Size()
	if c.Size <= limit {
		c.Data, _ = root.ReadFile(file.Path)
	}
	return c
}

func isBlob(data []byte, id string) bool { return git.ObjectID(git.HashOf(id), "blob", data) == id }

var lfsPointer = regexp.MustCompile(`^version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\n`)

// withLFSContent replaces a Git LFS pointer with the file that it points to, since a push would send that too. A large
// file is left as a pointer.
func withLFSContent(l git.Layout, c repo.Content, limit int64) repo.Content {
	match := lfsPointer.FindSubmatch(c.Data)
	if match == nil {
		return c
	}
	id := string(match[1])
	path := filepath.Join(l.CommonDir, "lfs", "objects", id[:2], id[2:4], id)
	if info, err := os.Stat(path); err == nil && info.Size() <= min(limit, largeFile) {
		c.Data, _ = os.ReadFile(path) // a push cannot send what cannot be read
	}
	return c
}

// These files, in a task's git directory, say which files came from outside its work. Each holds entries that end in a
// NUL.
const (
	// IncludedFile has the path of each file that .worktreeinclude listed, and a [contentEntry] for it.
	IncludedFile = "longhaul-included"
	// ignoredName has the paths that were ignored when the step began.
	ignoredName = "longhaul-ignored"
)

// origins holds the entries of those files.
type origins struct{ included, ignored map[string]bool }

func readOrigins(l git.Layout) (o origins, err error) {
	o.included, err = readEntries(filepath.Join(l.GitDir, IncludedFile))
	if err != nil {
		return o, err
	}
	o.ignored, err = readEntries(filepath.Join(l.GitDir, ignoredName))
	return o, err
}

func readEntries(path string) (map[string]bool, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	entries := make(map[string]bool, bytes.Count(data, []byte{0}))
	for entry := range strings.SplitSeq(string(data), "\x00") {
		entries[entry] = true
	}
	return entries, err
}

func (o origins) describe(c repo.Content) repo.Content {
	c.Included, c.WasIgnored = o.included[c.Path], o.ignored[c.Path]
	c.SameAsIncluded = len(o.included) > 0 && c.Data != nil && o.included[contentEntry(c.Data)]
	c.Included = c.Included || o.quotesIncluded(c.Data)
	return c
}

// quotesIncluded reports whether data contains the whole of a small included file, as complete lines.
func (o origins) quotesIncluded(data []byte) bool {
	if len(o.included) == 0 || len(data) > maxQuoting {
		return false
	}
	lines := linesOf(data)
	for i, first := range lines {
		if !o.included[firstLineEntry(first)] {
			continue
		}
		for end := i + 1; end <= min(len(lines), i+maxQuotedLines); end++ {
			if o.included[contentEntry(bytes.Join(lines[i:end], []byte("\n")))] {
				return true
			}
		}
	}
	return false
}

const (
	// maxQuoting is the size of the largest file that is searched for a quotation.
	maxQuoting = 1 << 20
	// maxQuotedLines is the length of the longest included file that is searched for.
	maxQuotedLines = 200
	// minQuoted is the size below which an included file's content could appear elsewhere by chance.
	minQuoted = 16
)

func linesOf(data []byte) [][]byte { return bytes.Split(bytes.TrimSpace(data), []byte("\n")) }

func firstLineEntry(line []byte) string { return "/first" + contentEntry(line) }

// contentEntry returns a digest of data that ignores line endings and surrounding space. It starts with a slash, which
// no path does.
func contentEntry(data []byte) string {
	return fmt.Sprintf("/%x", sha256.Sum256(bytes.TrimSpace(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")))))
}

// IncludedAmong returns those of names that [NoteIncluded] has recorded for l.
func IncludedAmong(l git.Layout, names []string) ([]string, error) {
	known, err := readEntries(filepath.Join(l.GitDir, IncludedFile))
	return slices.DeleteFunc(names, func(name string) bool { return !known[name] }), err
}

// NoteIncluded records, in the git directory of l, that the named files of a project were listed by .worktreeinclude.
func NoteIncluded(l git.Layout, project string, names []string) error {
	record := filepath.Join(l.GitDir, IncludedFile)
	known, err := readEntries(record)
	if err != nil {
		return err
	}
	var added strings.Builder
	for _, name := range names {
		entries := []string{name}
		const largest = 100 << 20 // a larger file is risky whatever it holds
		if info, err := os.Stat(filepath.Join(project, name)); err == nil && info.Mode().IsRegular() && info.Size() <= largest {
			if data, err := os.ReadFile(filepath.Join(project, name)); err == nil { // copying reports one that cannot be read
				entries = append(entries, contentEntry(data))
				if lines := linesOf(data); len(lines) <= maxQuotedLines && len(bytes.TrimSpace(data)) >= minQuoted {
					entries = append(entries, firstLineEntry(lines[0]))
				}
			}
		}
		for _, entry := range entries {
			if !known[entry] {
				added.WriteString(entry + "\x00")
			}
		}
	}
	// Appending lets the worktrees of several subtasks be made at once.
	f, err := os.OpenFile(record, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(added.String())
	return errors.Join(err, f.Sync(), f.Close())
}

// NoteIgnored records, in the git directory of l, the files that are ignored now. It replaces the earlier record.
func NoteIgnored(ctx context.Context, l git.Layout, names []string) error {
	if len(names) == 0 && !git.Exists(filepath.Join(l.GitDir, ignoredName)) {
		return nil
	}
	dir, err := os.OpenRoot(l.GitDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return durable.Swap(ctx, dir, ignoredName, []byte(strings.Join(append(names, ""), "\x00")))
}
