package text

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDecodeWholeAndStreamed(t *testing.T) {
	for file, want := range map[string]string{
		"":                              "",
		"a":                             "a",
		"\uFEFFé\xE9":                   "é\xE9",
		"caf\xE9":                       "caf\xE9",
		"\xFF\xFE":                      "",
		"\xFF\xFEa\x00\x3D\xD8\x00\xDE": "a😀",
		"\xFE\xFF\x00a\x4E\x2D":         "a中",
		"a\x00\x2D\x4E":                 "a中",
		"\x00a\x4E\x2D":                 "a中",
		"\xFF\xFEa\x00\n":               "a",
		"a\x00\x3D\xD8b\x00":            "a\uFFFDb",
	} {
		assert.Equal(t, want, string(Decode([]byte(file))), "%q", file)
		streamed, err := io.ReadAll(NewReader(iotest.OneByteReader(strings.NewReader(file))))
		require.NoError(t, err)
		assert.Equal(t, want, string(streamed), "%q as a stream", file)
	}
}

func TestDecodeLine(t *testing.T) {
	assert.Equal(t, "café €", DecodeLine([]byte("café €")))
	assert.Equal(t, "café € “\uFFFD”", DecodeLine([]byte("caf\xE9 \x80 \x93\x81\x94")))
}
