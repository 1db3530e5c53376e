package lines

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFilterDropsWholeLinesAndPassesOneThatIsTooLong(t *testing.T) {
	long := "drop" + strings.Repeat("x", maxLine) + "drop\n"
	got, err := io.ReadAll(Filter(strings.NewReader("a\ndrop me\n"+long+"b"), func(line []byte) bool {
		return !bytes.Contains(line, []byte("drop"))
	}))
	require.NoError(t, err)
	assert.Zero(t, strings.Compare("a\n"+long+"b", string(got)))
}

func TestWriterJoinsPieces(t *testing.T) {
	var got []string
	w := &Writer{Each: func(line []byte) { got = append(got, string(line)) }}
	_, err := io.Copy(w, iotest.OneByteReader(strings.NewReader("one\ntwo")))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	assert.Equal(t, []string{"one\n", "two"}, got)
}
