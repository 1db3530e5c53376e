package gitrepo

import (
	"context"
	"encoding/binary"
	"hash/fnv"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// A statCache remembers which files of a work tree were found to be as its index
// has them, so that a snapshot need not read them again.
//
// Git's own index can be fooled by an edit that keeps the size and the modification
// time, since it compares change times only to the second, or not at all. This cache
// compares them exactly, and takes in a file only once the clock has moved on from its
// last change. Each entry is a hash of all that it depends on, so none is ever wrong:
// it just stops matching.
type statCache struct {
	// file is empty in a work tree that is too small to gain from one.
	file  string
	known map[uint64]struct{}
	// began is before any of stats was taken. The lists have an element for each entry of the index.
	began time.Time
	names []string
	stats []fileStat
	keys  []uint64
	err   error
}

const (
	statCacheName  = "longhaul-stat-cache"
	minCachedFiles = 200
)

// openStatCache looks at every file of the index.
func (c cli) openStatCache(ctx context.Context, index []indexEntry) *statCache {
	s := &statCache{began: time.Now()}
	var settings []byte
	var loading sync.WaitGroup
	if len(index) >= minCachedFiles {
		s.file = filepath.Join(c.gitDir, statCacheName)
		loading.Go(func() {
			s.load()
			settings, s.err = c.conversionSettings(ctx)
		})
	}
	s.names = make([]string, len(index))
	for i, entry := range index {
		s.names[i] = entry.Path
	}
	var dirs map[string]directory
	loading.Go(func() { dirs = surveyDirectories(c.dir, s.names) })
	s.stats = statAll(c.dir, s.names)
	loading.Wait()

	salt := sum(settings)
	s.keys = make([]uint64, len(index))
	var key []byte
	for i, entry := range index {
		dir := dirs[parentOf(entry.Path)]
		if !dir.real { // the file was reached through a link
			s.stats[i] = fileStat{missing: true}
		}
		if s.file != "" && s.stats[i].isFile() && !entry.unmerged {
			key = binary.LittleEndian.AppendUint64(key[:0], dir.attributes^salt)
			key = append(append(s.stats[i].appendTo(key), entry.ID...), entry.Path...)
			s.keys[i] = sum(key)
		}
	}
	return s
}

func sum(data []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(data) // it never fails
	return h.Sum64()
}

// conversionSettings returns all outside the work tree that decides which blob and mode git makes of a file.
func (c cli) conversionSettings(ctx context.Context) ([]byte, error) {
	out, err := c.git.run(ctx, "config", "--get-regexp", `^(core\.(autocrlf|eol|filemode|symlinks|attributesfile)|attr\..*|filter\..*)$`)
	if isExitOne(err) {
		err = nil
	}
	global := filepath.Join(filepath.Dir(defaultGlobalIgnore()), "attributes")
	if err == nil && strings.Contains(out, "core.attributesfile") {
		global, err = c.git.run(ctx, "config", "--path", "core.attributesFile")
	}
	settings := []byte(out)
	for _, file := range []string{global, filepath.Join(c.commonDir, "info", "attributes")} {
		rules, _ := os.ReadFile(file) // git too takes a file that it cannot read for an empty one
		settings = append(append(settings, 0), rules...)
	}
	return settings, err
}

type directory struct {
	// real is set if neither it nor one above it is a link or a file.
	real bool
	// attributes changes with any .gitattributes that applies in it.
	attributes uint64
}

func parentOf(name string) string {
	if i := strings.LastIndexByte(name, '/'); i >= 0 {
		return name[:i]
	}
	return "."
}

// surveyDirectories looks at all that lie above the given files.
func surveyDirectories(root string, files []string) map[string]directory {
	dirs := map[string]directory{".": {real: true}}
	names := []string{"."} // each comes after its parent
	var add func(name string)
	add = func(name string) {
		if _, known := dirs[name]; !known {
			add(parentOf(name))
			dirs[name], names = directory{}, append(names, name)
		}
	}
	for _, file := range files {
		add(parentOf(file))
	}
	for i, s := range statAll(root, names) {
		dir := dirs[parentOf(names[i])]
		dir.real = dir.real && !s.missing && !s.isFile()
		if rules, err := os.ReadFile(root + "/" + names[i] + "/.gitattributes"); err == nil {
			dir.attributes = sum(binary.LittleEndian.AppendUint64(rules, dir.attributes))
		}
		dirs[names[i]] = dir
	}
	return dirs
}

func (s *statCache) unused() bool { return s.file == "" }

func (s *statCache) onDisk(i int) bool { return !s.stats[i].missing }

func (s *statCache) vouchesFor(i int) bool {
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

// update takes in the files that git has just read and found to be as the index has them.
func (s *statCache) update(index, read []indexEntry) {
	found := make(map[string]string, len(read))
	for _, entry := range read {
		found[entry.Path] = entry.ID
	}
	var fresh []int
	for i, entry := range index {
		if s.keys[i] != 0 && found[entry.Path] == entry.ID && s.stats[i].settledBy(s.began) && !belongsToPool(entry.Path) {
			fresh = append(fresh, i)
		}
	}
	if len(fresh) == 0 {
		return
	}
	data := make([]byte, 0, 8*len(index))
	for i, key := range s.keys {
		if s.vouchesFor(i) {
			data = binary.LittleEndian.AppendUint64(data, key)
		}
	}
	for _, i := range fresh {
		data = binary.LittleEndian.AppendUint64(data, s.keys[i])
	}
	_ = os.WriteFile(s.file, data, 0o644) // whatever a failure or a race leaves, it only costs time
}

// primeStatCache vouches for a work tree that git has just written, and nobody else knows of yet.
func (c cli) primeStatCache(ctx context.Context) {
	if index, err := listIndex(ctx, c.git); err == nil {
		c.openStatCache(ctx, index).update(index, index)
	}
}
