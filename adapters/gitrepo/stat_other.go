//go:build !unix

package gitrepo

import (
	"errors"
	"io/fs"
	"os"
)

// statEach has no change time to give here, so the [statCache] vouches for nothing.
func statEach(root string, names []string, stats []fileStat) {
	for i, name := range names {
		info, err := os.Lstat(root + "/" + name)
		stats[i].missing = errors.Is(err, fs.ErrNotExist)
		if err == nil {
			stats[i] = fileStat{found: true, dir: info.IsDir(), size: info.Size(), modified: info.ModTime().UnixNano()}
		}
	}
}
