package gitrepo

import (
	"encoding/binary"
	"runtime"
	"sync"
	"time"
)

// A fileStat is what the file system says of a path, without following a link.
type fileStat struct {
	// Neither found nor missing is set if it would not say.
	found, missing, dir bool
	hardLinked          bool
	inode               uint64
	size                int64
	// modified can be set by any program. changed is the inode's change time, which none can set.
	modified, changed int64
}

func (s fileStat) isFile() bool { return s.found && !s.dir }

func (s fileStat) appendTo(b []byte) []byte {
	for _, n := range [...]uint64{s.inode, uint64(s.size), uint64(s.modified), uint64(s.changed)} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return b
}

// settledBy reports whether any edit after the given moment must have another change time.
func (s fileStat) settledBy(moment time.Time) bool {
	tick := 50 * time.Millisecond
	if s.changed%int64(time.Second) == 0 { // this file system keeps whole seconds, or even pairs of them
		tick = 2 * time.Second
	}
	return s.changed != 0 && s.changed < moment.Add(-tick).UnixNano()
}

// statAll looks at files below dir, on as many threads as help.
func statAll(dir string, names []string) []fileStat {
	stats := make([]fileStat, len(names))
	share := max(500, len(names)/min(runtime.GOMAXPROCS(0), 8)+1)
	var workers sync.WaitGroup
	for start := 0; start < len(names); start += share {
		end := min(start+share, len(names))
		workers.Go(func() { statEach(dir, names[start:end], stats[start:end]) })
	}
	workers.Wait()
	return stats
}
