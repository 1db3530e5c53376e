// Package filestat reads the metadata of many files quickly, so that a caller can tell whether they have changed
// without reading them. Start with [All].
package filestat

import (
	"encoding/binary"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"
)

// A Stat is the metadata of a path. A link is not followed.
type Stat struct {
	// Neither Found nor Missing is set if the system gave some other error.
	Found, Missing, dir bool
	HardLinked          bool
	Inode               uint64
	size                int64
	// Modified is the modification time, which any program can set. Changed is the inode's change time, which none can.
	Modified, Changed int64
}

// IsFile reports whether the path exists and is not a directory.
func (s Stat) IsFile() bool { return s.Found && !s.dir }

// AppendTo appends the fields that show a change, for use in a hash. Stored digests depend on this encoding.
func (s Stat) AppendTo(b []byte) []byte {
	for _, n := range [...]uint64{s.Inode, uint64(s.size), uint64(s.Modified), uint64(s.Changed)} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return b
}

// SettledBy reports whether the last change was so long before moment that any later edit gets another change time.
func (s Stat) SettledBy(moment time.Time) bool {
	tick := 50 * time.Millisecond
	if s.Changed%int64(time.Second) == 0 { // this file system keeps whole seconds, or even pairs of them
		tick = 2 * time.Second
	}
	return s.Changed != 0 && s.Changed < moment.Add(-tick).UnixNano()
}

// All returns the metadata of each named file below dir, in the order of names. It is fastest if the files of a
// directory come together.
func All(dir string, names []string) []Stat {
	stats := make([]Stat, len(names))
	share := max(500, len(names)/min(runtime.GOMAXPROCS(0), 8)+1)
	var workers sync.WaitGroup
	for start := 0; start < len(names); start += share {
		end := min(start+share, len(names))
		workers.Go(func() { statEach(dir, names[start:end], stats[start:end]) })
	}
	workers.Wait()
	return stats
}

// FilesBelow names the files and links in a folder of a checkout, at any depth, without the checkout's own .git. A
// folder that cannot be read counts as one file. The files of each folder come together, which suits [All].
func FilesBelow(root, folder string) (names []string) {
	entries, err := os.ReadDir(filepath.Join(root, folder))
	if err != nil && folder != "" {
		return []string{folder}
	}
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return folder == "" && entry.Name() == ".git" })
	for _, entry := range entries {
		if entry.Type()&^os.ModeSymlink == 0 {
			names = append(names, path.Join(folder, entry.Name()))
		}
	}
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, FilesBelow(root, path.Join(folder, entry.Name()))...)
		}
	}
	return names
}
