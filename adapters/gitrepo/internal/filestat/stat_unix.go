//go:build unix

package filestat

import (
	"errors"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"
)

// statEach fills stats. It keeps a directory open for as long as the names stay in it, so the kernel need not resolve
// each whole path.
func statEach(root string, names []string, stats []Stat) {
	fd, open := -1, "\x00"
	defer func() { _ = unix.Close(fd) }()
	for i, name := range names {
		dir := name[:strings.LastIndexByte(name, '/')+1]
		if dir != open {
			_ = unix.Close(fd) // it was only read
			fd, _ = unix.Open(root+"/"+dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
			open = dir
		}
		if fd < 0 { // asking for the whole path gives the right error
			stats[i] = statAt(unix.AT_FDCWD, root+"/"+name)
		} else {
			stats[i] = statAt(fd, name[len(dir):])
		}
	}
}

func statAt(dir int, name string) Stat {
	var st unix.Stat_t
	err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return Stat{Missing: errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)}
	}
	return Stat{
		Found: true, dir: st.Mode&unix.S_IFMT == unix.S_IFDIR, HardLinked: st.Nlink > 1, Inode: st.Ino,
		size: st.Size, Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano(),
	}
}
