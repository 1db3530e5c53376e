package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task/repo"
)

// An IndexEntry is a line of git ls-files --stage -v.
type IndexEntry struct {
	repo.File
	Skipped  bool // marked skip-worktree, as outside a sparse checkout
	Assumed  bool // marked assume-unchanged
	Unmerged bool
}

// ListIndex returns the entries of prog's index.
func ListIndex(ctx context.Context, prog Program) ([]IndexEntry, error) {
	out, err := prog.Run(ctx, "ls-files", "--stage", "-v", "-z")
	if err != nil {
		return nil, err
	}
	lines := Records(out)
	entries := make([]IndexEntry, len(lines))
	for i, line := range lines { // "tag mode id stage\tpath"
		meta, name, _ := strings.Cut(line, "\t")
		fields := strings.Fields(meta)
		tag := fields[0][0]
		entries[i] = IndexEntry{
			File:    repo.File{Path: name, ID: FileID(fields[1], fields[2])},
			Skipped: tag == 'S' || tag == 's', Assumed: tag >= 'a', Unmerged: fields[3] != "0",
		}
	}
	return entries, nil
}

// FilesOf returns the files of index entries.
func FilesOf(index []IndexEntry) []repo.File {
	files := make([]repo.File, len(index))
	for i, entry := range index {
		files[i] = entry.File
	}
	return files
}

// UnusualEntries returns the whole index if any entry is flagged or unmerged. Otherwise it returns nil, which is much
// quicker.
func (r Repo) UnusualEntries(ctx context.Context) ([]IndexEntry, error) {
	tags, err := r.Git.Run(ctx, "ls-files", "-v", "-z")
	if err != nil || strings.Count("\x00"+tags, "\x00H ") == strings.Count(tags, "\x00") {
		return nil, err
	}
	return ListIndex(ctx, r.Git)
}

// WithPrivateIndex calls fn with a git that uses a new, empty index in the directory temp. The real index, with
// whatever the user has staged, is not touched.
func (r Repo) WithPrivateIndex(fn func(prog Program, temp string) error) error {
	temp, err := os.MkdirTemp("", "longhaul-index-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	prog := r.Git.WithEnv("GIT_INDEX_FILE="+filepath.Join(temp, "index")).WithConfig(
		"core.splitIndex=false", "core.fsmonitor=false", "core.untrackedCache=false", "core.ignoreStat=false", "index.sparse=false")
	return fn(prog.withoutIndexSync(), temp)
}

// WithIndexOf is like [Repo.WithPrivateIndex], but the index holds the files of a commit or tree. It starts from a
// copy of the real index, so git need not read the files that it knows are unchanged.
func (r Repo) WithIndexOf(ctx context.Context, tree string, fn func(prog Program, temp string) error) error {
	return r.WithPrivateIndex(func(prog Program, temp string) error {
		if err := CopyIndex(r.IndexFile(), filepath.Join(temp, "index")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if _, err := prog.Run(ctx, "read-tree", "--reset", tree); err != nil {
			return err
		}
		_, _ = prog.Run(ctx, "update-index", "-q", "--refresh") // it fails if a file differs, and fn decides whether that matters
		return fn(prog, temp)
	})
}

// CopyIndex copies an index file. It keeps the modification time, which git uses to tell which entries it may trust.
func CopyIndex(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.WriteFile(to, data, info.Mode()); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}

// SeedIndex adds entries with no times or sizes, so that git has to read their files to compare them.
func SeedIndex(ctx context.Context, prog Program, files []repo.File) error {
	if len(files) == 0 {
		return nil
	}
	var info strings.Builder
	for _, f := range files {
		info.WriteString(strings.Replace(f.ID, ":", " ", 1) + "\t" + f.Path + "\x00")
	}
	_, err := prog.WithStdin(info.String()).Run(ctx, "update-index", "-z", "--index-info")
	return err
}

// UpdateIndex runs git update-index with the given flags on the named files.
func UpdateIndex(ctx context.Context, prog Program, names []string, flags ...string) error {
	if len(names) == 0 {
		return nil
	}
	args := slices.Concat([]string{"update-index"}, flags, []string{"-z", "--stdin"})
	_, err := prog.WithStdin(strings.Join(names, "\x00")+"\x00").Run(ctx, args...)
	return err
}

// IgnoredAmong returns those of names that git ignores. flags are passed to git check-ignore.
func (r Repo) IgnoredAmong(ctx context.Context, names []string, flags ...string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	const here = "./" // so that no name is taken for a pathspec's magic
	args := append([]string{"check-ignore", "-z", "--stdin"}, flags...)
	out, err := r.Git.WithStdin(here+strings.Join(names, "\x00"+here)).Run(ctx, args...)
	if err != nil && !IsExitOne(err) {
		return nil, err
	}
	ignored := Records(out)
	for i, name := range ignored {
		ignored[i] = strings.TrimPrefix(name, here)
	}
	return ignored, nil
}

// DefaultGlobalIgnore returns the path of the user's ignore file when core.excludesFile is not set.
func DefaultGlobalIgnore() string {
	if config := os.Getenv("XDG_CONFIG_HOME"); config != "" {
		return filepath.Join(config, "git", "ignore")
	}
	home, _ := os.UserHomeDir() // without one there is no such file either
	return filepath.Join(home, ".config", "git", "ignore")
}
