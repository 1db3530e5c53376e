package gitrepo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/internal/pure/readonly"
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
	return fn(git.withoutIndexSync(), temp)
}

// withIndexOf is withPrivateIndex with the files of a commit or tree in it. It starts
// from the real index, so that git need not read the files that it knows are unchanged.
func (c cli) withIndexOf(ctx context.Context, tree string, fn func(git program, temp string) error) error {
	return c.withPrivateIndex(func(git program, temp string) error {
		if err := copyIndex(c.indexFile(), filepath.Join(temp, "index")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if _, err := git.run(ctx, "read-tree", "--reset", tree); err != nil {
			return err
		}
		_, _ = git.run(ctx, "update-index", "-q", "--refresh") // it fails if a file differs, which is for fn to judge
		return fn(git, temp)
	})
}

func (l layout) indexFile() string { return filepath.Join(l.gitDir, "index") }

// copyIndex keeps the modification time, by which git tells which entries it may trust.
func copyIndex(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return cmp.Or(os.WriteFile(to, data, info.Mode()), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

// An indexEntry is a line of git ls-files --stage -v.
type indexEntry struct {
	task.File
	skipped  bool // marked skip-worktree, as outside a sparse checkout
	assumed  bool // marked assume-unchanged
	unmerged bool
}

func listIndex(ctx context.Context, git program) ([]indexEntry, error) {
	var out bytes.Buffer
	if err := git.stream(ctx, &out, "ls-files", "--stage", "-v", "-z"); err != nil {
		return nil, err
	}
	// Each record is "tag mode id stage\tpath". With a colon after the mode, a file's ID needs no memory of its own.
	const idStart, afterMode = len("H "), len("H 100644")
	count := 0
	for rest := out.Bytes(); len(rest) > afterMode; rest = rest[bytes.IndexByte(rest, 0)+1:] {
		rest[afterMode], count = ':', count+1
	}
	entries := make([]indexEntry, 0, count)
	for record := range strings.SplitSeq(out.String(), "\x00") {
		if meta, name, ok := strings.Cut(record, "\t"); ok {
			tag, stage := meta[0], meta[len(meta)-1]
			entries = append(entries, indexEntry{
				File:    task.File{Path: name, ID: meta[idStart : len(meta)-2]},
				skipped: tag == 'S' || tag == 's', assumed: tag >= 'a', unmerged: stage != '0',
			})
		}
	}
	return entries, nil
}

func (c cli) Snapshot(ctx context.Context, omit []task.File) (task.Snapshot, error) {
	s, err := c.snapshot(ctx, omit)
	return s.Snapshot, err
}

// A cliSnapshot is a snapshot, with what else was learned in taking it.
type cliSnapshot struct {
	task.Snapshot
	// index is the real one.
	index []indexEntry
	// submodules are those of the tree, whether or not they are checked out.
	submodules []submodule
}

// A scan is what a snapshot found.
type scan struct {
	index []indexEntry
	// indexStat is that of the index's file, unless a change to it could have gone unseen.
	indexStat fileStat
	// files is the content of tree, and stats the state of the files in names.
	files []task.File
	tree  string
	names []string
	stats []fileStat
}

// rescan returns the last scan, or a new one with only the index filled in if that has changed.
func (c cli) rescan(ctx context.Context) (_ scan, err error) {
	now, stat := time.Now(), statAll(c.gitDir, []string{"index"})[0]
	if c.last != nil {
		if last := c.last.Swap(nil); last != nil && stat.found && last.indexStat == stat {
			return *last, nil
		}
	}
	var s scan
	if stat.settledBy(now) {
		s.indexStat = stat
	}
	s.index, err = listIndex(ctx, c.git)
	return s, err
}

// snapshot trusts none of the real index's times or flags: git reads every file
// that the [statCache] does not vouch for.
func (c cli) snapshot(ctx context.Context, omit []task.File) (snapshot cliSnapshot, err error) {
	var untracked string
	var untrackedErr error
	var listing sync.WaitGroup
	defer listing.Wait()
	listing.Go(func() { untracked, untrackedErr = c.git.run(ctx, "ls-files", "--others", "--exclude-standard", "-z") })
	found, err := c.rescan(ctx)
	storedTrees := sync.OnceValue(func() map[string]bool { return c.treesOfHead(ctx) })
	if len(found.index) >= minCachedFiles && found.tree == "" {
		listing.Go(func() { storedTrees() })
	}
	cache := c.openStatCache(ctx, found.index)
	listing.Wait()
	if err := cmp.Or(err, untrackedErr, cache.err); err != nil {
		return snapshot, err
	}
	s, err := c.sort(ctx, found.index, cache, records(untracked))
	if err != nil {
		return snapshot, err
	}
	snapshot.index, snapshot.Absent = found.index, s.absent
	var read []indexEntry
	err = c.withPrivateIndex(func(git program, _ string) error {
		if err := s.read(ctx, git); err != nil {
			return fmt.Errorf("the work tree cannot be read: %w; mend or remove what git names, or add it to .gitignore", err)
		}
		if cache.unused() && len(omit) == 0 && !s.hasSubmodules {
			snapshot.Tree, err = git.run(ctx, "write-tree")
		} else {
			read, err = listIndex(ctx, git)
		}
		return err
	})
	if err != nil || snapshot.Tree != "" {
		return snapshot, err
	}
	if !readonly.Is(ctx) {
		cache.update(found.index, read)
	}
	var files []task.File
	files, snapshot.Omitted = s.content(read, omit)
	snapshot.submodules = submodulesAmong(files)
	if c.git.refusesNestedPrograms {
		if err := c.checkNested(ctx, snapshot.submodules); err != nil {
			return snapshot, err
		}
	}
	if found.tree == "" || !slices.Equal(files, found.files) {
		found.files = files
		found.tree, err = c.writeTree(ctx, files, storedTrees())
	}
	if err == nil && c.last != nil {
		added := slices.Collect(maps.Keys(s.untracked))
		found.names, found.stats = slices.Concat(cache.names, added), slices.Concat(cache.stats, statAll(c.dir, added))
		c.last.Store(&found)
	}
	snapshot.Tree = found.tree
	return snapshot, err
}

// content returns all the files in order, given those that git has read, less the untracked
// ones of omit, which it forgets.
func (s sorted) content(read []indexEntry, omit []task.File) (files, omitted []task.File) {
	unwanted := fileSet(omit)
	for _, entry := range read {
		if unwanted[entry.File] && s.untracked[entry.Path] {
			omitted = append(omitted, entry.File)
			delete(s.untracked, entry.Path)
		} else {
			files = append(files, entry.File)
		}
	}
	return interleave(s.unchanged, files), omitted
}

// sorted is the files of a work tree, by what a snapshot must do with them.
type sorted struct {
	// unchanged are known to be as the index has them.
	unchanged []task.File
	// seeds are the other tracked files. They count even if a rule ignores them.
	seeds []task.File
	// absent names those that a sparse checkout leaves out, and toRead all that git must look at.
	absent, toRead []string
	untracked      map[string]bool
	hasSubmodules  bool
}

func (c cli) sort(ctx context.Context, index []indexEntry, cache *statCache, untracked []string) (s sorted, err error) {
	var spelled spellings
	if c.ignoresCase() {
		var present []string
		for i, entry := range index {
			if cache.onDisk(i) {
				present = append(present, entry.Path)
			}
		}
		spelled, err = c.spellingsOf(present)
		if err != nil {
			return s, err
		}
	}
	s = sorted{unchanged: make([]task.File, 0, len(index)), untracked: map[string]bool{}}
	// Outside a sparse checkout, skip-worktree would only hide a deletion.
	sparse := sync.OnceValue(func() bool {
		setting, _ := c.git.run(ctx, "config", "core.sparseCheckout")
		return isTrue(setting)
	})
	for i, entry := range index {
		_, wasRepo := asSubmodule(entry.File)
		isRepo := cache.onDisk(i) && !cache.stats[i].isFile() && c.hasRepoAt(entry.Path)
		s.hasSubmodules = s.hasSubmodules || wasRepo || isRepo
		newPath, renamed := spelled.renamed[entry.Path]
		if renamed {
			entry.Path = newPath
		}
		switch {
		case c.untracks(entry.Path):
		case cache.vouchesFor(i) && !renamed:
			s.unchanged = append(s.unchanged, entry.File)
		case belongsToPool(entry.Path), filename.IsLitter(entry.Path) && cache.stats[i].isFile():
			s.seeds = append(s.seeds, entry.File)
		case isRepo && !wasRepo: // git lists it nowhere, and with a seed would only remove the file that it replaced
			s.toRead = append(s.toRead, entry.Path)
		case cache.onDisk(i):
			s.seeds, s.toRead = append(s.seeds, entry.File), append(s.toRead, entry.Path)
		case entry.skipped && sparse():
			s.seeds, s.absent = append(s.seeds, entry.File), append(s.absent, entry.Path)
		}
	}
	for _, name := range untracked {
		name, isRepo := strings.CutSuffix(name, "/") // the slash marks a repository
		if !belongsToPool(name) && !filename.IsLitter(name) && !spelled.taken[name] {
			s.toRead, s.untracked[name] = append(s.toRead, name), true
			s.hasSubmodules = s.hasSubmodules || isRepo
		}
	}
	s.toRead = slices.Compact(s.toRead) // a conflict has several entries
	return s, nil
}

// read fills an empty index with all that is not unchanged.
func (s sorted) read(ctx context.Context, git program) error {
	if err := seedIndex(ctx, git, s.seeds); err != nil {
		return err
	}
	return updateIndex(ctx, git.withConfig("core.safecrlf=false", "core.sparseCheckout=false"), s.toRead, "--add", "--remove", "--replace")
}

// seedIndex adds entries with no times or sizes, so that git has to read their files to compare them.
func seedIndex(ctx context.Context, git program, files []task.File) error {
	if len(files) == 0 {
		return nil
	}
	var info strings.Builder
	for _, f := range files {
		info.WriteString(strings.Replace(f.ID, ":", " ", 1) + "\t" + f.Path + "\x00")
	}
	_, err := git.withStdin(info.String()).run(ctx, "update-index", "-z", "--index-info")
	return err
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
