package gitrepo

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/longhaul/longhaul/internal/system/durable"
	"github.com/longhaul/longhaul/task"
)

// These files, in a task's git directory, say which files came from outside its work. Each holds entries that end in a NUL.
const (
	// includedName has the path of each file that .worktreeinclude listed, and a [contentEntry] for it.
	includedName = "longhaul-included"
	// ignoredName has the paths that were ignored when the step began.
	ignoredName = "longhaul-ignored"
)

// origins holds the entries of those files.
type origins struct{ included, ignored map[string]bool }

func (l layout) readOrigins() (o origins, err error) {
	o.included, err = readEntries(filepath.Join(l.gitDir, includedName))
	if err != nil {
		return o, err
	}
	o.ignored, err = readEntries(filepath.Join(l.gitDir, ignoredName))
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

func (o origins) describe(c task.Content) task.Content {
	c.Included, c.WasIgnored = o.included[c.Path], o.ignored[c.Path]
	c.SameAsIncluded = len(o.included) > 0 && c.Data != nil && o.included[contentEntry(c.Data)]
	c.Included = c.Included || o.quotesIncluded(c.Data)
	return c
}

// quotesIncluded reports whether data has, on lines of their own, all that a small included file has.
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

// A quotation is looked for in files of up to maxQuoting bytes. Less than minQuoted bytes could be there by chance.
const maxQuoting, maxQuotedLines, minQuoted = 1 << 20, 200, 16

func linesOf(data []byte) [][]byte { return bytes.Split(bytes.TrimSpace(data), []byte("\n")) }

func firstLineEntry(line []byte) string { return "/first" + contentEntry(line) }

// contentEntry is a digest that outlasts a change of line endings, or of the space around the content. No path starts as it does.
func contentEntry(data []byte) string {
	return fmt.Sprintf("/%x", sha256.Sum256(bytes.TrimSpace(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")))))
}

// noteIncluded adds the named files of a project to those that are on record.
func (l layout) noteIncluded(project string, names []string) error {
	record := filepath.Join(l.gitDir, includedName)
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

// NoteIgnored implements [task.Repo].
func (r *repo) NoteIgnored(ctx context.Context) error {
	l, _ := r.locate() // engine reports the same error
	e, err := r.engine()
	if err != nil {
		return err
	}
	names, err := e.ignoredFiles(ctx)
	if err != nil || len(names) == 0 && !exists(filepath.Join(l.gitDir, ignoredName)) {
		return err
	}
	dir, err := os.OpenRoot(l.gitDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return durable.Swap(dir, ignoredName, []byte(strings.Join(append(names, ""), "\x00")))
}

func (c cli) ignoredFiles(ctx context.Context) ([]string, error) {
	out, err := c.git.run(ctx, "ls-files", "--others", "--ignored", "--exclude-standard", "-z")
	return records(out), err
}

func (p pure) ignoredFiles(ctx context.Context) (names []string, err error) {
	s, err := p.survey(ctx)
	if err != nil {
		return nil, err
	}
	visible := map[string]bool{}
	for _, name := range s.files {
		visible[name] = true
	}
	err = fs.WalkDir(os.DirFS(p.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir() && entry.Name() == ".git": // git too passes over a directory that it cannot read
			return fs.SkipDir
		case !entry.IsDir() && !visible[name]:
			names = append(names, name)
		}
		return ctx.Err()
	})
	return names, err
}
