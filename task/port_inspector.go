package task

import (
	"context"
	"io"
)

// An Inspector is a [Repo] that can look closer at its work tree. Without it,
// every read stores a snapshot, a diff has no patch, and risky files are known
// only by their names. tasktest.TestRepo tests an implementation.
type Inspector interface {
	Repo

	// Preview is Snapshot, and then Diff from base, except that it stores
	// nothing. So no other method need know the tree that it names. If only the
	// Diff fails, the snapshot is returned with the error.
	Preview(ctx context.Context, base string, omit []File) (Preview, error)

	// Patch writes a unified diff of two commits or trees, and stores nothing. to
	// may be what Preview gave for omit; if the work tree has changed since, the
	// error matches [ErrConflict].
	Patch(ctx context.Context, from, to string, omit []File, w io.Writer) error

	// Paths returns the path of every file in a commit or tree, in byte order.
	Paths(ctx context.Context, id string) ([]string, error)

	// Watch notes the state of the files of the snapshot that has just been taken. The function
	// that it returns names those that have been written since, even if with the same content.
	Watch(ctx context.Context, tree string) (written func() []string)

	// Peek returns the size of a file in the work tree, and up to limit bytes of
	// its start. It may return neither for a file that a commit would not hold
	// as it is, such as a link or one in Git LFS.
	Peek(ctx context.Context, path string, limit int) (size int64, start []byte, err error)
}

// A Preview is how a work tree differs from a commit.
type Preview struct {
	Snapshot
	Changes []Change
	// Surprises explains changes that git status would not show, each in a
	// sentence that gives the cause and the way forward.
	Surprises []string
}
