package workflow

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/longhaul/longhaul/internal/text"
)

// readLines calls yield with each line of a text file, whatever its encoding and
// line endings, cut to limit bytes.
func readLines(ctx context.Context, file io.Reader, limit int, yield func(string)) error {
	raw := bufio.NewReaderSize(file, 64<<10)
	start, _ := raw.Peek(3) // a shorter file has no mark, and Read reports any other error
	order, mark := text.Encoding(start)
	_, _ = raw.Discard(mark) // it is in the buffer
	var in io.Reader = raw
	if order != nil {
		in = utf16Reader{raw, order}
	}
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
			if afterCR = afterCR && end == 0; end < 0 {
				break
			}
			if !afterCR || rest[end] != '\n' {
				yield(printable(line))
			}
			afterCR, line, rest = rest[end] == '\r', line[:0], rest[end+1:]
		}
		if errors.Is(err, io.EOF) {
			if len(line) > 0 {
				yield(printable(line))
			}
			return nil
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// printable reads a line that is not UTF-8 as Windows-1252, as older Windows editors save.
func printable(line []byte) string {
	if utf8.Valid(line) {
		return text.Printable(string(line))
	}
	beyondLatin1 := []rune("€\uFFFD‚ƒ„…†‡ˆ‰Š‹Œ\uFFFDŽ\uFFFD\uFFFD‘’“”•–—˜™š›œ\uFFFDžŸ")
	runes := make([]rune, len(line))
	for i, b := range line {
		if runes[i] = rune(b); b >= 0x80 && b < 0xA0 {
			runes[i] = beyondLatin1[b-0x80]
		}
	}
	return text.Printable(string(runes))
}

// A utf16Reader gives UTF-8. It must be read with room for a whole character.
type utf16Reader struct {
	in    *bufio.Reader
	order binary.ByteOrder
}

func (r utf16Reader) Read(p []byte) (n int, err error) {
	for n+utf8.UTFMax <= len(p) {
		units, err := r.in.Peek(4)
		if len(units) < 2 {
			return n, err
		}
		char, size := rune(r.order.Uint16(units)), 2
		if utf16.IsSurrogate(char) && len(units) == 4 {
			if pair := utf16.DecodeRune(char, rune(r.order.Uint16(units[2:]))); pair != utf8.RuneError {
				char, size = pair, 4
			}
		}
		_, _ = r.in.Discard(size) // it is in the buffer
		n += utf8.EncodeRune(p[n:], char)
	}
	return n, nil
}
