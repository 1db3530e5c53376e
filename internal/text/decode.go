package text

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
)

// Decode returns the content of a text file as UTF-8 without a byte order
// mark. It recognises UTF-16 by its mark, or by a first character in ASCII.
// Anything else is returned as it is.
func Decode(data []byte) []byte {
	order, mark := Encoding(data)
	data = data[mark:]
	if order == nil {
		return data
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return []byte(string(utf16.Decode(units)))
}

// Encoding looks at the start of a file. It returns the byte order if the
// file is UTF-16, else nil, and the length of its byte order mark.
func Encoding(start []byte) (order binary.ByteOrder, mark int) {
	switch {
	case bytes.HasPrefix(start, []byte("\xEF\xBB\xBF")):
		return nil, 3
	case bytes.HasPrefix(start, []byte("\xFF\xFE")):
		return binary.LittleEndian, 2
	case bytes.HasPrefix(start, []byte("\xFE\xFF")):
		return binary.BigEndian, 2
	case len(start) < 2:
		return nil, 0
	case start[0] != 0 && start[1] == 0:
		return binary.LittleEndian, 0
	case start[0] == 0 && start[1] != 0:
		return binary.BigEndian, 0
	}
	return nil, 0
}
