// Package lines filters and observes streams that have one message on each line.
package lines

import (
	"bufio"
	"bytes"
	"io"
)

// Filter returns a reader of the lines of r that keep accepts. It calls keep for a line only after the previous
// one has been read, so a slow keep slows the writer down.
func Filter(r io.Reader, keep func(line []byte) bool) io.Reader {
	return &filter{source: bufio.NewReader(r), keep: keep}
}

type filter struct {
	source *bufio.Reader
	keep   func([]byte) bool
	rest   []byte
	// inLong is set within a line that is too long to hold. Such a line is passed on without a call of keep.
	inLong bool
	err    error
}

const maxLine = 16 << 20

func (f *filter) Read(p []byte) (int, error) {
	for len(f.rest) == 0 && f.err == nil {
		var line []byte
		for f.err = bufio.ErrBufferFull; f.err == bufio.ErrBufferFull && len(line) < maxLine; { //nolint:errorlint // it is never wrapped
			var part []byte
			part, f.err = f.source.ReadSlice('\n')
			line = append(line, part...)
		}
		wasLong := f.inLong
		f.inLong = f.err == bufio.ErrBufferFull //nolint:errorlint // as above
		if f.inLong {
			f.err = nil
		}
		if wasLong || f.inLong || f.keep(line) {
			f.rest = line
		}
	}
	if len(f.rest) == 0 {
		return 0, f.err
	}
	n := copy(p, f.rest)
	f.rest = f.rest[n:]
	return n, nil
}

// A Writer calls Each with every line that is written, and on Close with an unfinished last line. A line that is
// too long to hold is cut.
type Writer struct {
	Each func(line []byte)
	line []byte
}

func (w *Writer) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		w.line = append(w.line, part[:min(len(part), maxLine-len(w.line))]...)
		if part[len(part)-1] == '\n' {
			_ = w.Close() // it never fails
		}
	}
	return len(p), nil
}

// Close ends the current line.
func (w *Writer) Close() error {
	if len(w.line) > 0 {
		w.Each(w.line)
	}
	w.line = w.line[:0]
	return nil
}
