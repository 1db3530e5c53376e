package text

import (
	"bufio"
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the content of a text file as UTF-8 without a byte order
// mark. Anything that is not UTF-16 is otherwise returned as it is.
func Decode(data []byte) []byte {
	if !IsUTF16(data) {
		return bytes.TrimPrefix(data, []byte("\uFEFF"))
	}
	decoded, _, _ := transform.Bytes(decoder(data), data) // it replaces what is invalid
	return decoded
}

// NewReader is [Decode] for a stream.
func NewReader(r io.Reader) io.Reader {
	buffered := bufio.NewReaderSize(r, 64<<10)
	start, _ := buffered.Peek(2) // Read reports the same error
	return transform.NewReader(buffered, decoder(start))
}

// IsUTF16 reports whether a file starts with a byte order mark of UTF-16, or
// with a character of ASCII in that encoding.
func IsUTF16(start []byte) bool {
	return bytes.HasPrefix(start, []byte("\xFF\xFE")) || bytes.HasPrefix(start, []byte("\xFE\xFF")) ||
		len(start) >= 2 && (start[0] == 0) != (start[1] == 0)
}

func decoder(start []byte) transform.Transformer {
	if !IsUTF16(start) {
		return unicode.BOMOverride(transform.Nop)
	}
	order := unicode.LittleEndian
	if start[0] == 0 {
		order = unicode.BigEndian
	}
	return wholeUnits{unicode.UTF16(order, unicode.UseBOM).NewDecoder()}
}

// wholeUnits drops an odd last byte, such as a newline that a shell has added to a file in UTF-16.
type wholeUnits struct{ transform.Transformer }

func (w wholeUnits) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	if !atEOF {
		return w.Transformer.Transform(dst, src, false)
	}
	nDst, nSrc, err = w.Transformer.Transform(dst, src[:len(src)&^1], true)
	if err == nil {
		nSrc = len(src)
	}
	return nDst, nSrc, err
}

// DecodeLine reads a line that is not UTF-8 as Windows-1252, as older Windows editors save.
func DecodeLine(line []byte) string {
	if !utf8.Valid(line) {
		line, _ = charmap.Windows1252.NewDecoder().Bytes(line) // every byte has a character
	}
	return string(line)
}
