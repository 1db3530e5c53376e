// Package lines looks into streams that have one message on each line.
package lines

import (
	"bufio"
	"bytes"
	"io"
)

// Filter returns r without the lines that keep refuses. A line is judged when
// the one before it has been read, so a slow keep slows the writer down.
func Filter(r io.Reader, keep func(line []byte) bool) io.Reader {
	return &filter{source: bufio.NewReader(r), keep: keep}
}

type filter struct {
	source *bufio.Reader
	keep   func([]byte) bool
	rest   []byte
	// inLong is set within a line that is too long to hold, and so passes unjudged.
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
		if f.inLong = f.err == bufio.ErrBufferFull; f.inLong { //nolint:errorlint // as above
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

// A Writer calls its function with each line that is written, and at Close with an unfinished one.
// Of a line that is too long to hold, it passes on the start.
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
