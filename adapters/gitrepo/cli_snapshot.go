package gitrepo

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/task"
)

// withPrivateIndex calls fn with a git that uses a new, empty index in the
// directory temp. The real index, and so what the user has staged, is untouched.
func (c cli) withPrivateIndex(fn func(git program, temp string) error) error {
	temp, err := os.MkdirTemp("", "longhaul-index-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	git := c.git.withEnv("GIT_INDEX_FILE="+filepath.Join(temp, "index")).withConfig(
		"core.splitIndex=false", "core.fsmonitor=false", "core.untrackedCache=false", "core.ignoreStat=false", "index.sparse=false")
	return fn(git, temp)
}

// An indexEntry is a line of git ls-files --stage -v.
type indexEntry struct {
	task.File
	skipped  bool // marked skip-worktree, as outside a sparse checkout
	assumed  bool // marked assume-unchanged
	unmerged bool
}

func listIndex(ctx context.Context, git program) ([]indexEntry, error) {
	out, err := git.run(ctx, "ls-files", "--stage", "-v", "-z")
	entries := make([]indexEntry, 0, strings.Count(out, "\x00"))
	for _, record := range records(out) {
		meta, name, _ := strings.Cut(record, "\t") // tag mode id stage
		tag, stage := meta[0], meta[len(meta)-1]
		mode, id, _ := strings.Cut(meta[2:len(meta)-2], " ")
		entries = append(entries, indexEntry{
			File:    task.File{Path: name, ID: fileID(mode, id)},
			skipped: tag == 'S' || tag == 's', assumed: tag >= 'a', unmerged: stage != '0',
		})
	}
	return entries, err
}

func (c cli) Snapshot(ctx context.Context, omit []task.File) (task.Snapshot, error) {
	tracked, err := listIndex(ctx, c.git)
	if err != nil {
		return task.Snapshot{}, err
	}
	return c.snapshot(ctx, tracked, omit)
}

func (c cli) snapshot(ctx context.Context, tracked []indexEntry, omit []task.File) (snapshot task.Snapshot, err error) {
	err = c.withPrivateIndex(func(git program, _ string) error {
		var err error
		snapshot.Absent, err = c.seed(ctx, git, tracked)
		if err != nil {
			return err
		}
		// The leading backslash makes it a pattern: git add fails on a plain
		// path that is ignored, even if it is only there to be excluded.
		add := []string{"add", "--all", "--", ".", `:(exclude,top)\` + poolPrefix + "*"}
		if _, err := git.withConfig("core.safecrlf=false", "core.sparseCheckout=false").run(ctx, add...); err != nil {
			return fmt.Errorf("the work tree cannot be read: %w; mend or remove what git names, or add it to .gitignore", err)
		}
		snapshot.Omitted, err = omitFiles(ctx, git, omit, tracked)
		if err != nil {
			return err
		}
		snapshot.Tree, err = git.run(ctx, "write-tree")
		return err
	})
	return snapshot, err
}

// seed tells the private index which files are tracked, since those count even
// if a rule ignores them. It passes on no times or sizes, so git has to read
// every file, and an edit cannot hide behind an old timestamp or a flag. It
// returns the files that a sparse checkout leaves out.
func (c cli) seed(ctx context.Context, git program, tracked []indexEntry) (absent []string, err error) {
	var info strings.Builder
	for _, entry := range tracked {
		if c.untracks(entry.Path) {
			continue
		}
		info.WriteString(strings.Replace(entry.ID, ":", " ", 1) + "\t" + entry.Path + "\x00")
		if entry.skipped && !exists(filepath.Join(c.dir, entry.Path)) {
			absent = append(absent, entry.Path)
		}
	}
	if _, err := git.withStdin(info.String()).run(ctx, "update-index", "-z", "--index-info"); err != nil {
		return nil, err
	}
	if len(absent) > 0 {
		// Outside a sparse checkout the flag would only hide a deletion.
		if sparse, _ := c.git.run(ctx, "config", "core.sparseCheckout"); !isTrue(sparse) {
			return nil, nil
		}
	}
	return absent, updateIndex(ctx, git, absent, "--skip-worktree")
}

func omitFiles(ctx context.Context, git program, omit []task.File, tracked []indexEntry) ([]task.File, error) {
	if len(omit) == 0 {
		return nil, nil
	}
	entries, err := listIndex(ctx, git)
	if err != nil {
		return nil, err
	}
	unwanted, isTracked := fileSet(omit), make(map[string]bool, len(tracked))
	for _, entry := range tracked {
		isTracked[entry.Path] = true
	}
	var omitted []task.File
	var names []string
	for _, entry := range entries {
		if unwanted[entry.File] && !isTracked[entry.Path] {
			omitted, names = append(omitted, entry.File), append(names, entry.Path)
		}
	}
	return omitted, updateIndex(ctx, git, names, "--force-remove")
}

func fileSet(files []task.File) map[task.File]bool {
	set := make(map[task.File]bool, len(files))
	for _, file := range files {
		set[file] = true
	}
	return set
}

func updateIndex(ctx context.Context, git program, names []string, flags ...string) error {
	if len(names) == 0 {
		return nil
	}
	_, err := git.withStdin(strings.Join(names, "\x00")+"\x00").run(ctx, slices.Concat([]string{"update-index"}, flags, []string{"-z", "--stdin"})...)
	return err
}

func (c cli) hiddenIgnoreFiles(ctx context.Context) (global string, local []string, err error) {
	global, err = c.git.run(ctx, "config", "--path", "core.excludesFile")
	if isExitOne(err) {
		global = defaultGlobalIgnore()
	} else if err != nil {
		return "", nil, err
	}
	out, err := c.git.run(ctx, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z")
	whollyIgnored := "\x00"
	for _, name := range records(out) {
		switch {
		case strings.HasPrefix(name, whollyIgnored):
		case strings.HasSuffix(name, "/"):
			whollyIgnored = name
		case path.Base(name) == ".gitignore":
			local = append(local, name)
		}
	}
	return global, local, err
}

func defaultGlobalIgnore() string {
	if config := os.Getenv("XDG_CONFIG_HOME"); config != "" {
		return filepath.Join(config, "git", "ignore")
	}
	home, _ := os.UserHomeDir() // without one there is no such file either
	return filepath.Join(home, ".config", "git", "ignore")
}
