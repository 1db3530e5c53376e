package sessionwatch

import (
	"bytes"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/bridge"
)

func FuzzSessionLog(f *testing.F) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	require.NoError(f, err)
	const log = `{"type":"turn/start"}` + "\n" + `{"seq":1,"type":"approval/asked"}` + "\n"
	f.Add([]byte(log))
	f.Add(encoder.EncodeAll([]byte(log), nil))
	f.Fuzz(func(t *testing.T, start []byte) {
		// Whatever comes before it, the last record tells.
		const end = "\n" + `{"type":"turn/end"}` + "\n"
		var plain, framed replay
		plain.read(bytes.NewReader(append(bytes.Clone(start), end...)))
		require.NoError(t, framed.readFrames(encoder.EncodeAll([]byte(end), bytes.Clone(start))))
		assert.Equal(t, []bridge.State{bridge.Finished, bridge.Finished}, []bridge.State{plain.state, framed.state})
	})
}
