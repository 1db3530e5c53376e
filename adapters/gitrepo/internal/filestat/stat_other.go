//go:build !unix

package filestat

import (
	"errors"
	"io/fs"
	"os"
)

// statEach fills stats. This system reports no change time, so no file ever counts as settled.
func statEach(root string, names []string, stats []Stat) {
	for i, name := range names {
		info, err := os.Lstat(root + "/" + name)
		stats[i].Missing = errors.Is(err, fs.ErrNotExist)
		if err == nil {
			stats[i] = Stat{Found: true, dir: info.IsDir(), size: info.Size(), Modified: info.ModTime().UnixNano()}
		}
	}
}
