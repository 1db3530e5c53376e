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

// A view is the file system of a sandbox, which contains only the listed mounts. A deeper mount overrides
// a shallower one, and of two mounts at the same path the later one wins.
type view []mount

// show mounts the host's files at the same paths in the sandbox. It skips those that do not exist.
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

// showOnce makes each path readable, unless the view already has it.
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

// hideSockets covers the Unix sockets that the host listens on, because a socket works even through a
// read-only mount. The kernel lists each socket by the name that it was created with. If any such name no
// longer leads to a socket, the checkout is searched for sockets too.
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
