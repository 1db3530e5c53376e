// Package clip keeps the start and the end of a stream in bounded memory.
package clip

import (
	"fmt"
	"strings"
)

// A Buffer is an [io.Writer] that remembers the first and the last bytes
// written to it. It is not safe for concurrent use.
type Buffer struct {
	headSize, tailSize int
	head, tail         []byte
	total              int64
}

// New returns a Buffer that keeps head bytes of the start and tail of the end.
func New(head, tail int) *Buffer { return &Buffer{headSize: head, tailSize: tail} }

// Write never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	written := len(p)
	b.total += int64(written)
	n := min(b.headSize-len(b.head), len(p))
	b.head, p = append(b.head, p[:n]...), p[n:]
	if len(p) >= b.tailSize {
		b.tail, p = b.tail[:0], p[len(p)-b.tailSize:]
	}
	b.tail = append(b.tail, p...)
	if len(b.tail) > 2*b.tailSize {
		b.tail = b.tail[:copy(b.tail, b.tail[len(b.tail)-b.tailSize:])]
	}
	return written, nil
}

// Start returns the first bytes, as they were written.
func (b *Buffer) Start() []byte { return b.head }

// String returns what was kept as valid UTF-8, with a line in the middle that
// counts the bytes left out.
func (b *Buffer) String() string {
	tail := b.tail[max(0, len(b.tail)-b.tailSize):]
	var gap string
	if lost := b.total - int64(len(b.head)+len(tail)); lost > 0 {
		gap = fmt.Sprintf("\n[… %d bytes left out …]\n", lost)
	}
	return strings.ToValidUTF8(string(b.head)+gap+string(tail), "\uFFFD")
}
