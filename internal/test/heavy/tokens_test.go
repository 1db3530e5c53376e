package heavy

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tiktoken-go/tokenizer/codec"

	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/plugin"
)

// OpenAI's strict mode spells out every optional field, and does not fit.
func TestLeanSetFitsItsTokenBudget(t *testing.T) {
	host, err := local.Open(t.TempDir(), &local.Options{Plugin: plugin.Options{Lean: true}})
	require.NoError(t, err)
	o200k := codec.NewO200kBase()
	for _, dialect := range []plugin.Dialect{plugin.Anthropic, plugin.MCP, plugin.Gemini} {
		tools, err := host.Tools(dialect)
		require.NoError(t, err)
		encoded, err := json.Marshal(tools)
		require.NoError(t, err)
		tokens, err := o200k.Count(string(encoded))
		require.NoError(t, err)
		t.Logf("%s: %d bytes, %d tokens", dialect, len(encoded), tokens)
		assert.LessOrEqual(t, tokens, 1400, dialect)
	}
}
