package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/internal/system/fspath"
)

// A kind is a sort of mount. Its value is bubblewrap's flag.
type kind string

const (
	readable kind = "--ro-bind"
	writable kind = "--bind"
	scratch  kind = "--tmpfs" // empty, and gone afterwards
	hidden   kind = "hidden"  // empty and read-only
	link     kind = "--symlink"
	devices  kind = "--dev"
	process  kind = "--proc"
)

type mount struct {
	kind kind
	// source is on the host, and path in the sandbox.
	source, path string
}

// A view is the file system of a sandbox. Only what it lists is there. Of two
// mounts the deeper one holds, and of two at one path the later.
type view []mount

// show puts the host's files at their own paths, and passes over those that are not there.
func (v *view) show(k kind, paths ...string) {
	for _, path := range paths {
		if filepath.IsAbs(path) && exists(path) {
			v.put(k, path, path)
		}
	}
}

func (v *view) put(k kind, source, path string) {
	*v = append(*v, mount{k, source, filepath.Clean(path)})
}

// showOnce makes readable what the view does not have yet.
func (v *view) showOnce(paths ...string) {
	for _, path := range paths {
		if !v.shows(path) {
			v.show(readable, path)
		}
	}
}

// hide covers a file or a directory, if the view has it.
func (v *view) hide(path string) {
	switch info, err := os.Lstat(path); {
	case err != nil || !v.shows(path):
	case info.IsDir():
		v.put(scratch, "", path)
	case info.Mode()&os.ModeSymlink == 0:
		v.put(readable, os.DevNull, path)
	}
}

// shows reports whether the sandbox has the host's file at path.
func (v view) shows(path string) bool {
	var deepest mount
	for _, m := range v {
		if len(m.path) >= len(deepest.path) && strings.HasPrefix(path, m.path) && fspath.Within(m.path, path) {
			deepest = m
		}
	}
	return deepest.kind == link || deepest.source != "" && deepest.source == deepest.path
}

func (v view) args() (args []string) {
	mounts := slices.Clone(v)
	slices.SortStableFunc(mounts, func(a, b mount) int { return len(a.path) - len(b.path) })
	var last []string // a mount turns read-only once the mount points within it are made
	for i, m := range mounts {
		switch {
		case slices.ContainsFunc(mounts[i+1:], func(later mount) bool { return later.path == m.path }):
		case m.kind == hidden:
			args, last = append(args, string(scratch), m.path), append(last, "--remount-ro", m.path)
		case m.source == "":
			args = append(args, string(m.kind), m.path)
		default:
			args = append(args, string(m.kind), m.source, m.path)
		}
	}
	if !v.shows("/") {
		last = append(last, "--remount-ro", "/")
	}
	return append(args, last...)
}

// hideSockets covers those that the host listens on, since a socket works through a read-only mount. The
// kernel lists each by the name that it was given. If that does not lead to one of them, the work tree is searched.
func (v *view) hideSockets(root string) {
	table, _ := os.ReadFile("/proc/net/unix") // bubblewrap itself fails without /proc
	seen, lost := map[string]bool{}, false
	for _, match := range namedSocket.FindAllStringSubmatch(string(table), -1) {
		if name := match[1]; !seen[name] {
			seen[name] = true
			info, err := os.Lstat(name)
			if filepath.IsAbs(name) && err == nil && info.Mode()&os.ModeSocket != 0 {
				v.hide(fspath.Resolve(name))
			} else {
				lost = true
			}
		}
	}
	if lost {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error { // what we cannot read, the command cannot either
			if entry != nil && entry.Type()&os.ModeSocket != 0 {
				v.hide(path)
			}
			return nil
		})
	}
}

// namedSocket matches a line of /proc/net/unix that ends in a path. An abstract name starts with @.
var namedSocket = regexp.MustCompile(`(?m)^\w+:(?: +\w+){6} ([^@\n].*)$`)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
