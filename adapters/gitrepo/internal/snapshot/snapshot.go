// Package snapshot records the content of a checkout as a git tree, without touching the index or any file. The tree
// is what git add --all would give if git read every file. The package also reads the files of a snapshot, and says
// where they came from.
//
// Start with [Scanner].
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/filestat"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
	"github.com/longhaul/longhaul/internal/pure/filename"
	"github.com/longhaul/longhaul/internal/pure/lazy"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
)

// A Scanner takes snapshots of a repository's checkout.
type Scanner struct {
	git.Repo
	// Memo may be nil, in which case nothing is remembered between snapshots.
	Memo *Memo
	// leavesCache keeps a snapshot from writing the stat cache.
	leavesCache bool
}

// A Memo remembers the last snapshot of one checkout, so that the next has less to do. The zero Memo is ready to use.
type Memo struct {
	// Locked says that the caller holds the checkout's lock. Only then does a preview update the stat cache,
	// so a caller that merely looks writes nothing.
	Locked atomic.Bool
	last   atomic.Pointer[scan]
}

// Stats returns the files of a tree with their metadata at the time of the last snapshot, if that gave this tree.
func (m *Memo) Stats(tree string) (names []string, stats []filestat.Stat, ok bool) {
	last := m.last.Load()
	if last == nil || last.tree != tree {
		return nil, nil, false
	}
	return last.names, last.stats, true
}

// A scan is what a snapshot found.
type scan struct {
	index []git.IndexEntry
	// indexStat is the metadata of the index file. It is zero if the file was so new that a further change could go unseen.
	indexStat filestat.Stat
	// files is the content of tree, and stats has the metadata of the files in names.
	files []repo.File
	tree  string
	names []string
	stats []filestat.Stat
}

// A Result is a snapshot, together with the submodules that were found in taking it.
type Result struct {
	repo.Snapshot
	// index is the content of the real index.
	index []git.IndexEntry
	// Submodules are those of the tree, whether or not they are checked out.
	Submodules []git.Submodule
}

// Snapshot stores the content of the checkout as a tree. It leaves out the untracked files in omit, unless they have
// changed.
func (sc Scanner) Snapshot(ctx context.Context, omit []repo.File) (repo.Snapshot, error) {
	s, err := sc.Take(ctx, omit)
	return s.Snapshot, err
}

// A changedError reports that reading failed while another process was changing or removing the files.
type changedError struct{ error }

func (e changedError) Unwrap() error { return e.error }

// Take is like [Scanner.Snapshot], but also returns the submodules. If it fails because a file changed under it, it
// tries again.
func (sc Scanner) Take(ctx context.Context, omit []repo.File) (Result, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		result, err := sc.takeOnce(ctx, omit)
		if _, changed := errors.AsType[changedError](err); !changed || attempt == attempts {
			return result, err
		}
	}
}

// takeOnce trusts none of the real index's times or flags: git reads every file that the [statCache] does not know to
// be unchanged.
func (sc Scanner) takeOnce(ctx context.Context, omit []repo.File) (result Result, err error) {
	var untracked string
	var untrackedErr error
	var listing sync.WaitGroup
	defer listing.Wait()
	listing.Go(func() { untracked, untrackedErr = sc.Git.Run(ctx, "ls-files", "--others", "--exclude-standard", "-z") })
	found, err := sc.rescan(ctx)
	storedTrees := sync.OnceValue(func() map[string]bool { return sc.TreesOfHead(ctx) })
	if len(found.index) >= minCachedFiles && found.tree == "" {
		listing.Go(func() { storedTrees() })
	}
	cache := sc.openStatCache(ctx, found.index)
	listing.Wait()
	if err := cmp.Or(err, untrackedErr, cache.err); err != nil {
		return result, err
	}
	s, err := sc.group(ctx, found.index, cache, git.Records(untracked))
	if err != nil {
		return result, err
	}
	result.index, result.Absent = found.index, s.absent
	var read []git.IndexEntry
	err = sc.WithPrivateIndex(func(prog git.Program, _ string) error {
		if err := s.read(ctx, prog); err != nil {
			return fmt.Errorf("the work tree cannot be read: %w; mend or remove what git names, or add it to .gitignore", err)
		}
		if cache.unused() && len(omit) == 0 && !s.hasSubmodules {
			result.Tree, err = prog.Run(ctx, "write-tree")
		} else {
			read, err = git.ListIndex(ctx, prog)
		}
		return err
	})
	if err != nil || result.Tree != "" {
		return result, err
	}
	if !sc.leavesCache {
		cache.update(found.index, read)
	}
	var files []repo.File
	files, result.Omitted = s.content(read, omit)
	result.Submodules = git.SubmodulesAmong(files)
	if sc.Git.RefusesNestedPrograms {
		if err := sc.checkNested(ctx, result.Submodules); err != nil {
			return result, err
		}
	}
	if found.tree == "" || !slices.Equal(files, found.files) {
		found.files = files
		found.tree, err = sc.WriteTree(ctx, files, storedTrees())
	}
	if err == nil && sc.Memo != nil {
		added := slices.Collect(maps.Keys(s.untracked))
		found.names, found.stats = slices.Concat(cache.names, added), slices.Concat(cache.stats, filestat.All(sc.Dir, added))
		sc.Memo.last.Store(&found)
	}
	result.Tree = found.tree
	return result, err
}

// rescan returns the last scan if the index has not changed since. Otherwise it returns a new one that has only the
// index.
func (sc Scanner) rescan(ctx context.Context) (_ scan, err error) {
	now, stat := time.Now(), filestat.All(sc.GitDir, []string{"index"})[0]
	if sc.Memo != nil {
		if last := sc.Memo.last.Swap(nil); last != nil && stat.Found && last.indexStat == stat {
			return *last, nil
		}
	}
	var s scan
	if stat.SettledBy(now) {
		s.indexStat = stat
	}
	s.index, err = git.ListIndex(ctx, sc.Git)
	return s, err
}

// fileGroups holds the files of a checkout, grouped by what a snapshot must do with them.
type fileGroups struct {
	// unchanged are known to match the index.
	unchanged []repo.File
	// seeds are the other tracked files. They are put in the private index first, so they count even if a rule ignores them.
	seeds []repo.File
	// absent names the files that a sparse checkout leaves out, and toRead names all that git must read.
	absent, toRead []string
	untracked      map[string]bool
	hasSubmodules  bool
}

// group decides what to do with each tracked and untracked file.
func (sc Scanner) group(ctx context.Context, index []git.IndexEntry, cache *statCache, untracked []string) (s fileGroups, err error) {
	var spelled Spellings
	if sc.IgnoresCase() {
		var present []string
		for i, entry := range index {
			if cache.onDisk(i) {
				present = append(present, entry.Path)
			}
		}
		spelled, err = SpellingsOf(sc.Layout, present)
		if err != nil {
			return s, err
		}
	}
	s = fileGroups{unchanged: make([]repo.File, 0, len(index)), untracked: map[string]bool{}}
	// Outside a sparse checkout, skip-worktree would only hide a deletion.
	sparse := sync.OnceValue(func() bool {
		setting, _ := sc.Git.Run(ctx, "config", "core.sparseCheckout")
		return git.IsTrue(setting)
	})
	for i, entry := range index {
		_, wasRepo := git.AsSubmodule(entry.File)
		isRepo := cache.onDisk(i) && !cache.stats[i].IsFile() && sc.HasRepoAt(entry.Path)
		s.hasSubmodules = s.hasSubmodules || wasRepo || isRepo
		newPath, renamed := spelled.Renamed[entry.Path]
		if renamed {
			entry.Path = newPath
		}
		switch {
		case sc.Untracks(entry.Path):
		case cache.knowsUnchanged(i) && !renamed:
			s.unchanged = append(s.unchanged, entry.File)
		case git.BelongsToPool(entry.Path), filename.IsLitter(entry.Path) && cache.stats[i].IsFile():
			s.seeds = append(s.seeds, entry.File)
		case isRepo && !wasRepo: // a repository has replaced the file, and with a seed git would only record the removal
			s.toRead = append(s.toRead, entry.Path)
		case cache.onDisk(i):
			s.seeds, s.toRead = append(s.seeds, entry.File), append(s.toRead, entry.Path)
		case entry.Skipped && sparse():
			s.seeds, s.absent = append(s.seeds, entry.File), append(s.absent, entry.Path)
		}
	}
	for _, name := range untracked {
		name, isRepo := strings.CutSuffix(name, "/") // the slash marks a repository
		if !git.BelongsToPool(name) && !filename.IsLitter(name) && !spelled.Taken[name] {
			s.toRead, s.untracked[name] = append(s.toRead, name), true
			s.hasSubmodules = s.hasSubmodules || isRepo
			if isRepo && sc.SubmoduleHead(ctx, name) == "" {
				standIn, err := sc.UnbornSubmodule(ctx, name)
				if err != nil {
					return s, err
				}
				s.seeds = append(s.seeds, standIn)
			}
		}
	}
	s.toRead = slices.Compact(s.toRead) // a conflict has several entries
	return s, nil
}

// read fills prog's empty index with every file that is not known to be unchanged.
func (s fileGroups) read(ctx context.Context, prog git.Program) error {
	if err := git.SeedIndex(ctx, prog, s.seeds); err != nil {
		return err
	}
	before := filestat.All(prog.Dir, s.toRead)
	prog = prog.WithConfig("core.safecrlf=false", "core.sparseCheckout=false")
	err := git.UpdateIndex(ctx, prog, s.toRead, "--add", "--remove", "--replace")
	if err == nil {
		return nil
	}
	after := filestat.All(prog.Dir, s.toRead)
	if !slices.Equal(before, after) || slices.ContainsFunc(after, func(stat filestat.Stat) bool { return stat.Missing }) {
		return changedError{err}
	}
	return err
}

// content combines the files that git has read with the unchanged ones, sorted by path. Untracked files that are in
// omit are returned separately, and removed from s.untracked.
func (s fileGroups) content(read []git.IndexEntry, omit []repo.File) (files, omitted []repo.File) {
	unwanted := git.FileSet(omit)
	for _, entry := range read {
		if unwanted[entry.File] && s.untracked[entry.Path] {
			omitted = append(omitted, entry.File)
			delete(s.untracked, entry.Path)
		} else {
			files = append(files, entry.File)
		}
	}
	return git.Interleave(s.unchanged, files), omitted
}

// runsProgram matches the settings that would make git start a program during one of Longhaul's commands.
var runsProgram = lazy.Regexp(`(?i)^(filter\..*\.(clean|smudge|process)|hook\..*\.command|protocol\..*|credential\..*helper|` +
	`core\.(sshcommand|gitproxy|askpass|alternaterefscommand)|remote\..*\.(uploadpack|vcs)|` +
	`submodule\..*\.update\n!|lfs\.(extension|customtransfer)\..*)`)

// checkNested refuses nested repositories whose own settings would make git run a program.
// A check can write those settings, and git looks into them from outside the sandbox.
func (sc Scanner) checkNested(ctx context.Context, submodules []git.Submodule) error {
	for _, sub := range sc.CheckedOut(submodules) {
		nested := Scanner{Repo: sc.Inside(sub)}
		listed, _ := nested.Git.Run(ctx, "config", "--list", "--show-scope", "-z") // if this fails, git cannot work there at all
		for fields := git.Records(listed); len(fields) >= 2; fields = fields[2:] {
			key, value, _ := strings.Cut(fields[1], "\n")
			isLFS := slices.Contains([]string{"git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"}, value)
			if (fields[0] == "local" || fields[0] == "worktree") && runsProgram().MatchString(fields[1]) && !isLFS {
				return task.Errorf(task.ErrForbidden, "the nested repository %s sets %s, which would run a program outside the "+
					"sandbox; remove that setting or the repository, or move the setting to your global git configuration",
					nested.Dir, text.Brief(key, 80))
			}
		}
		index, _ := git.ListIndex(ctx, nested.Git) // a repository that git cannot read runs nothing
		if err := nested.checkNested(ctx, git.SubmodulesAmong(git.FilesOf(index))); err != nil {
			return err
		}
	}
	return nil
}
