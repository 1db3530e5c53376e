package nocase

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/hanwen/go-fuse/v2/fuse/nodefs"
	"github.com/hanwen/go-fuse/v2/fuse/pathfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/norm"

	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

const (
	serveVar = "NOCASE_SERVE"
	refused  = "this machine does not allow a FUSE mount"
)

func TestMain(m *testing.M) {
	if os.Getenv(serveVar) == "" {
		testenv.Main(m)
	}
	if err := serve(os.Args[1], os.Args[2]); err != nil {
		fmt.Println(strings.Join(strings.Fields(err.Error()), " "))
		os.Exit(1)
	}
}

// mount returns an empty directory that ignores case. Another process serves it,
// since one that forks into its own mount can deadlock.
func mount(t *testing.T) testenv.Dir {
	testenv.NeedsPrograms(t, "fusermount3")
	backing, dir := testenv.NewDir(t), testenv.NewDir(t)
	server := testenv.Self(t, serveVar+"=1", backing.Path, dir.Path)
	stdin, err := server.StdinPipe()
	require.NoError(t, err)
	stdout, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	answer, _ := bufio.NewReader(stdout).ReadString('\n')
	if answer != "mounted\n" {
		_ = server.Wait()
		require.Contains(t, answer, refused)
		t.Skip(answer) // even .ci/run cannot give a container FUSE
	}
	t.Cleanup(func() {
		require.NoError(t, stdin.Close())
		require.NoError(t, server.Wait())
	})
	return dir
}

// serve mounts backing at dir until its input ends.
func serve(backing, dir string) error {
	root := pathfs.NewPathNodeFs(folding{pathfs.NewLoopbackFileSystem(backing), backing}, nil).Root()
	server, _, err := nodefs.MountRoot(dir, root, &nodefs.Options{}) // the kernel caches nothing, as a file has many names
	if err != nil {
		return fmt.Errorf("%s: %w", refused, err)
	}
	go server.Serve()
	if err := server.WaitMount(); err != nil {
		return err
	}
	fmt.Println("mounted")
	_, _ = io.Copy(io.Discard, os.Stdin)
	return server.Unmount()
}

// folding stores each name as it was first given, and finds it by any spelling.
type folding struct {
	pathfs.FileSystem
	backing string
}

func (f folding) find(name string) string {
	if _, err := os.Lstat(filepath.Join(f.backing, name)); err == nil {
		return name
	}
	dir := f.find(path.Dir(name))
	entries, _ := os.ReadDir(filepath.Join(f.backing, dir))
	for _, entry := range entries {
		if strings.EqualFold(norm.NFC.String(entry.Name()), norm.NFC.String(path.Base(name))) {
			return path.Join(dir, entry.Name())
		}
	}
	return path.Join(dir, path.Base(name))
}

func (f folding) Rename(from, to string, c *fuse.Context) fuse.Status {
	from, target := f.find(from), f.find(to)
	if target == from { // only the spelling changes
		target = path.Join(path.Dir(from), path.Base(to))
	}
	return f.FileSystem.Rename(from, target, c)
}

func (f folding) Link(from, to string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Link(f.find(from), f.find(to), c)
}

func (f folding) Symlink(target, name string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Symlink(target, f.find(name), c)
}

func (f folding) GetAttr(name string, c *fuse.Context) (*fuse.Attr, fuse.Status) {
	return f.FileSystem.GetAttr(f.find(name), c)
}

func (f folding) OpenDir(name string, c *fuse.Context) ([]fuse.DirEntry, fuse.Status) {
	return f.FileSystem.OpenDir(f.find(name), c)
}

func (f folding) Open(name string, flags uint32, c *fuse.Context) (nodefs.File, fuse.Status) {
	return f.FileSystem.Open(f.find(name), flags, c)
}

func (f folding) Create(name string, flags, mode uint32, c *fuse.Context) (nodefs.File, fuse.Status) {
	return f.FileSystem.Create(f.find(name), flags, mode, c)
}

func (f folding) Readlink(name string, c *fuse.Context) (string, fuse.Status) {
	return f.FileSystem.Readlink(f.find(name), c)
}

func (f folding) Access(name string, mode uint32, c *fuse.Context) fuse.Status {
	return f.FileSystem.Access(f.find(name), mode, c)
}

func (f folding) Chmod(name string, mode uint32, c *fuse.Context) fuse.Status {
	return f.FileSystem.Chmod(f.find(name), mode, c)
}

func (f folding) Truncate(name string, size uint64, c *fuse.Context) fuse.Status {
	return f.FileSystem.Truncate(f.find(name), size, c)
}

func (f folding) Utimens(name string, accessed, modified *time.Time, c *fuse.Context) fuse.Status {
	return f.FileSystem.Utimens(f.find(name), accessed, modified, c)
}

func (f folding) Mkdir(name string, mode uint32, c *fuse.Context) fuse.Status {
	return f.FileSystem.Mkdir(f.find(name), mode, c)
}

func (f folding) Rmdir(name string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Rmdir(f.find(name), c)
}

func (f folding) Unlink(name string, c *fuse.Context) fuse.Status {
	return f.FileSystem.Unlink(f.find(name), c)
}
