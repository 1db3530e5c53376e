package gitrepo

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/longhaul/longhaul/task"
)

// largeFile is the size above which it is worth asking git whether a file is kept outside the repository.
const largeFile = 10 << 20

// Read implements [task.Repo]. It takes from the work tree every file that is the same
// there, which needs no process, and then asks git once for all the others.
func (r *repo) Read(ctx context.Context, files []task.File, limit int64, visit func(task.Content)) error {
	l, err := r.locate()
	if err != nil {
		return err
	}
	origins, err := l.readOrigins()
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(r.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	report := func(c task.Content) { visit(origins.describe(c)) }
	var others []task.File
	for _, file := range files {
		if file.ID == "" {
			report(readFromDisk(root, file, limit))
			continue
		}
		mode, object, _ := strings.Cut(file.ID, ":")
		if err := errors.Join(ctx.Err(), checkIDs(object)); err != nil {
			return err
		}
		if !strings.HasPrefix(mode, "100") { // a link or a nested repository
			report(task.Content{File: file})
		} else if c := readFromDisk(root, file, min(limit, largeFile)); c.Data != nil && isBlob(c.Data, object) {
			report(l.withLFSContent(c, limit))
		} else {
			others = append(others, file)
		}
	}
	if len(others) == 0 {
		return nil
	}
	e, err := r.engine()
	if err != nil {
		return err
	}
	missing, err := e.readBlobs(ctx, others, limit, func(c task.Content) { report(l.withLFSContent(c, limit)) })
	if err != nil {
		return err
	}
	// Only a preview has named these, so the work tree is the nearest that there is.
	for _, file := range missing {
		if readFromDisk(root, file, 0).Size > largeFile {
			filtered, err := e.filtered(ctx, file.Path)
			if err != nil {
				return err
			}
			if filtered {
				report(task.Content{File: file})
				continue
			}
		}
		report(readFromDisk(root, file, limit))
	}
	return nil
}

// readFromDisk gives no data for a file that is over the limit, is gone or cannot be read.
func readFromDisk(root *os.Root, file task.File, limit int64) task.Content {
	c := task.Content{File: file}
	info, err := root.Lstat(file.Path)
	if err != nil || !info.Mode().IsRegular() {
		return c
	}
	c.Size = info.Size()
	if c.Size <= limit {
		c.Data, _ = root.ReadFile(file.Path)
	}
	return c
}

func isBlob(data []byte, id string) bool { return objectID(hashOf(id), "blob", data) == id }

var lfsPointer = regexp.MustCompile(`^version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\n`)

// withLFSContent replaces a pointer to a file in Git LFS by that file, which a push would send too, unless it is large.
func (l layout) withLFSContent(c task.Content, limit int64) task.Content {
	match := lfsPointer.FindSubmatch(c.Data)
	if match == nil {
		return c
	}
	id := string(match[1])
	path := filepath.Join(l.commonDir, "lfs", "objects", id[:2], id[2:4], id)
	if info, err := os.Stat(path); err == nil && info.Size() <= min(limit, largeFile) {
		c.Data, _ = os.ReadFile(path) // a push cannot send what cannot be read
	}
	return c
}

func objectOf(file task.File) string {
	_, object, _ := strings.Cut(file.ID, ":")
	return object
}

func (c cli) readBlobs(ctx context.Context, files []task.File, limit int64, visit func(task.Content)) (missing []task.File, err error) {
	var ids strings.Builder
	for _, file := range files {
		ids.WriteString(objectOf(file) + "\n")
	}
	pipe, sink := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := c.git.withStdin(ids.String()).stream(ctx, sink, "cat-file", "--batch", "--buffer")
		sink.CloseWithError(err)
		ended <- err
	}()
	missing, err = parseBatch(bufio.NewReader(pipe), files, limit, visit)
	pipe.CloseWithError(err)
	return missing, errors.Join(err, <-ended)
}

// parseBatch reads the output of git cat-file --batch: for each file "id missing", or "id blob size" and the content.
func parseBatch(out *bufio.Reader, files []task.File, limit int64, visit func(task.Content)) (missing []task.File, err error) {
	for _, file := range files {
		header, err := out.ReadString('\n')
		if err != nil {
			return nil, err
		}
		fields := strings.Fields(header)
		if len(fields) != 3 {
			missing = append(missing, file)
			continue
		}
		size, err := strconv.ParseInt(fields[2], 10, 64)
		if err != nil {
			return nil, fmt.Errorf("git cat-file printed %q: %w", header, err)
		}
		var data bytes.Buffer
		var sink io.Writer = &data
		if size > limit {
			sink = io.Discard
		}
		if _, err := io.CopyN(sink, out, size); err != nil {
			return nil, err
		}
		if _, err := out.Discard(len("\n")); err != nil {
			return nil, err
		}
		visit(task.Content{File: file, Size: size, Data: data.Bytes()})
	}
	return missing, nil
}

func (p pure) readBlobs(_ context.Context, files []task.File, limit int64, visit func(task.Content)) (missing []task.File, err error) {
	for _, file := range files {
		blob, err := p.git.BlobObject(plumbing.NewHash(objectOf(file)))
		if errors.Is(err, plumbing.ErrObjectNotFound) {
			missing = append(missing, file)
			continue
		}
		if err != nil {
			return nil, err
		}
		c := task.Content{File: file, Size: blob.Size}
		if c.Size <= limit {
			reader, err := blob.Reader()
			if err != nil {
				return nil, err
			}
			c.Data, err = io.ReadAll(reader)
			if err := errors.Join(err, reader.Close()); err != nil {
				return nil, err
			}
		}
		visit(c)
	}
	return missing, nil
}

// objectID returns the id that git gives an object in a repository with the named hash function.
func objectID(hashName, kind string, content []byte) string {
	hash := sha1.New()
	if hashName == "sha256" {
		hash = sha256.New()
	}
	fmt.Fprintf(hash, "%s %d\x00", kind, len(content))
	hash.Write(content)
	return hex.EncodeToString(hash.Sum(nil))
}
