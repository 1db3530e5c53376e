package snapshot

import (
	"context"
	"encoding/binary"
	"hash/fnv"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/filestat"
	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
)

// A statCache remembers which files of a checkout were found to match its index, so that a snapshot need not read them
// again.
//
// Git's own index can be fooled by an edit that keeps the size and the modification time, since it compares change
// times only to the second, or not at all. This cache compares them exactly, and accepts a file only once the clock
// has moved on from its last change. Each entry is a hash of everything that it depends on, so an outdated entry
// simply stops matching.
type statCache struct {
	// file is the path of the cache. It is empty if the checkout is too small to gain from one.
	file  string
	known map[uint64]struct{}
	// began is a moment before stats was filled. The lists have an element for each entry of the index.
	began time.Time
	names []string
	stats []filestat.Stat
	keys  []uint64
	err   error
}

const (
	statCacheName  = "longhaul-stat-cache"
	minCachedFiles = 200
)

// openStatCache loads the cache, and reads the metadata of every file in the index.
func (sc Scanner) openStatCache(ctx context.Context, index []git.IndexEntry) *statCache {
	s := &statCache{began: time.Now()}
	var settings []byte
	var loading sync.WaitGroup
	if len(index) >= minCachedFiles {
		s.file = filepath.Join(sc.GitDir, statCacheName)
		loading.Go(func() {
			s.load()
			settings, s.err = sc.conversionSettings(ctx)
		})
	}
	s.names = make([]string, len(index))
	for i, entry := range index {
		s.names[i] = entry.Path
	}
	var dirs map[string]directory
	loading.Go(func() { dirs = inspectDirectories(sc.Dir, s.names) })
	s.stats = filestat.All(sc.Dir, s.names)
	loading.Wait()
	salt := sum(settings)
	s.keys = make([]uint64, len(index))
	for i, entry := range index {
		dir := dirs[git.ParentOf(entry.Path)]
		if !dir.real { // the file was reached through a link
			s.stats[i] = filestat.Stat{Missing: true}
		}
		if s.file != "" && s.stats[i].IsFile() && !entry.Unmerged {
			key := s.stats[i].AppendTo(binary.LittleEndian.AppendUint64(nil, dir.attributes^salt))
			s.keys[i] = sum(append(key, entry.ID+entry.Path...))
		}
	}
	return s
}

func sum(data []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(data) // it never fails
	return h.Sum64()
}

// conversionSettings returns the settings and attributes, outside the checkout, that decide which blob and mode git
// makes of a file.
func (sc Scanner) conversionSettings(ctx context.Context) ([]byte, error) {
	out, err := sc.Git.Run(ctx, "config", "--get-regexp", `^(core\.(autocrlf|eol|filemode|symlinks|attributesfile)|attr\..*|filter\..*)$`)
	if git.IsExitOne(err) {
		err = nil
	}
	global := filepath.Join(filepath.Dir(git.DefaultGlobalIgnore()), "attributes")
	if err == nil && strings.Contains(out, "core.attributesfile") {
		global, err = sc.Git.Run(ctx, "config", "--path", "core.attributesFile")
	}
	settings := []byte(out)
	for _, file := range []string{global, filepath.Join(sc.CommonDir, "info", "attributes")} {
		rules, _ := os.ReadFile(file) // git too takes a file that it cannot read for an empty one
		settings = append(append(settings, 0), rules...)
	}
	return settings, err
}

type directory struct {
	// real is set if it and all the directories above it are directories, and not links or files.
	real bool
	// attributes is a hash of the .gitattributes files that apply in it.
	attributes uint64
}

// inspectDirectories describes every directory that lies above one of files.
func inspectDirectories(root string, files []string) map[string]directory {
	dirs := map[string]directory{".": {real: true}}
	names := []string{"."} // each comes after its parent
	var add func(name string)
	add = func(name string) {
		if _, known := dirs[name]; !known {
			add(git.ParentOf(name))
			dirs[name], names = directory{}, append(names, name)
		}
	}
	for _, file := range files {
		add(git.ParentOf(file))
	}
	for i, s := range filestat.All(root, names) {
		dir := dirs[git.ParentOf(names[i])]
		dir.real = dir.real && !s.Missing && !s.IsFile()
		if rules, err := os.ReadFile(root + "/" + names[i] + "/.gitattributes"); err == nil {
			dir.attributes = sum(binary.LittleEndian.AppendUint64(rules, dir.attributes))
		}
		dirs[names[i]] = dir
	}
	return dirs
}

func (s *statCache) unused() bool { return s.file == "" }

func (s *statCache) onDisk(i int) bool { return !s.stats[i].Missing }

func (s *statCache) knowsUnchanged(i int) bool {
	_, ok := s.known[s.keys[i]]
	return ok && s.keys[i] != 0
}

func (s *statCache) load() {
	data, _ := os.ReadFile(s.file) // without it, every file is read
	s.known = make(map[uint64]struct{}, len(data)/8)
	for ; len(data) >= 8; data = data[8:] {
		s.known[binary.LittleEndian.Uint64(data)] = struct{}{}
	}
}

// update adds the files that git has just read and found to match the index, and saves the cache.
func (s *statCache) update(index, read []git.IndexEntry) {
	found := make(map[string]string, len(read))
	for _, entry := range read {
		found[entry.Path] = entry.ID
	}
	var fresh []int
	for i, entry := range index {
		if s.keys[i] != 0 && found[entry.Path] == entry.ID && s.stats[i].SettledBy(s.began) && !git.BelongsToPool(entry.Path) {
			fresh = append(fresh, i)
		}
	}
	if len(fresh) == 0 {
		return
	}
	var data []byte
	for i, key := range s.keys {
		if s.knowsUnchanged(i) {
			data = binary.LittleEndian.AppendUint64(data, key)
		}
	}
	for _, i := range fresh {
		data = binary.LittleEndian.AppendUint64(data, s.keys[i])
	}
	_ = os.WriteFile(s.file, data, 0o644) // a damaged cache only makes the next snapshot slower
}

// PrimeStatCache records that every file matches the index. Call it only for a checkout that git has just written, and
// that nobody else knows of yet.
func (sc Scanner) PrimeStatCache(ctx context.Context) {
	if index, err := git.ListIndex(ctx, sc.Git); err == nil {
		sc.openStatCache(ctx, index).update(index, index)
	}
}
