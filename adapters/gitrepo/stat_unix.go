//go:build unix

package gitrepo

import (
	"errors"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"
)

// statEach keeps a directory open while the names stay in it, which spares the kernel most of its work.
func statEach(root string, names []string, stats []fileStat) {
	fd, open := -1, "\x00"
	defer func() { _ = unix.Close(fd) }()
	for i, name := range names {
		dir := name[:strings.LastIndexByte(name, '/')+1]
		if dir != open {
			_ = unix.Close(fd) // it was only read
			fd, _ = unix.Open(root+"/"+dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
			open = dir
		}
		if fd < 0 { // the whole path gives the reason
			stats[i] = statAt(unix.AT_FDCWD, root+"/"+name)
		} else {
			stats[i] = statAt(fd, name[len(dir):])
		}
	}
}

func statAt(dir int, name string) fileStat {
	var st unix.Stat_t
	err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return fileStat{missing: errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR)}
	}
	return fileStat{
		found: true, dir: st.Mode&unix.S_IFMT == unix.S_IFDIR, hardLinked: st.Nlink > 1, inode: st.Ino,
		size: st.Size, modified: st.Mtim.Nano(), changed: st.Ctim.Nano(),
	}
}
