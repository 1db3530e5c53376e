package workflow

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/longhaul/longhaul/internal/pure/text"
)

// readLines calls yield with each line of a text file, whatever its encoding and
// line endings, cut to limit bytes.
func readLines(ctx context.Context, file io.Reader, limit int, yield func(string)) error {
	in := text.NewReader(file)
	var line []byte
	afterCR, chunk := false, make([]byte, 64<<10)
	for ctx.Err() == nil {
		n, err := in.Read(chunk)
		for rest := chunk[:n]; len(rest) > 0; {
			end := bytes.IndexAny(rest, "\r\n")
			part := rest
			if end >= 0 {
				part = rest[:end]
			}
			line = append(line, part[:min(len(part), limit-len(line))]...)
			afterCR = afterCR && end == 0
			if end < 0 {
				break
			}
			if !afterCR || rest[end] != '\n' {
				yield(text.Printable(text.DecodeLine(line)))
			}
			afterCR, line, rest = rest[end] == '\r', line[:0], rest[end+1:]
		}
		if errors.Is(err, io.EOF) {
			if len(line) > 0 {
				yield(text.Printable(text.DecodeLine(line)))
			}
			return nil
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
